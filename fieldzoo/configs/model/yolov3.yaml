tasks: [detection]
backbone: darknet53  # or, with ImageNet weights: mobilenetv2, darknet53_timm
pretrained: true  # where the backbone has weights to download
weights: null  # an original Darknet file
width: 1.0
image_size: 416
reach: 1  # in cells, for a box's centre; at 2, neighbouring cells learn each animal too
network: {kind: yolov3, backbone: '${..backbone}', reach: '${..reach}'}
