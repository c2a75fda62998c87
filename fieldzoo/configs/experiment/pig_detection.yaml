# @package _global_
defaults: [override /model: yolov3, override /data: images, _self_]
model: {width: null, image_size: 288, reach: 2}
