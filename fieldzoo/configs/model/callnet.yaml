defaults: [efficientnet_b0, _self_]
backbone: callnet  # it has no pretrained weights
window_s: 1.542  # 96 frames
frontend: {sample_rate: 24000, f_max: 11500, skip_silence: true}
network: {pooling: frames}
