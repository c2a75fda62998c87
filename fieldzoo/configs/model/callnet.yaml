defaults: [efficientnet_b0, _self_]
backbone: callnet  # it has no pretrained weights
network: {pooling: frames}
