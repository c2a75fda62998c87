# @package _global_
defaults: [override /model: yolov3, override /data: images, _self_]
model: {width: 0.25, image_size: 224, reach: 2}
