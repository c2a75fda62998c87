# @package _global_
defaults: [override /model: yolov3, override /data: images, _self_]
model: {width: 0.125, image_size: 224, reach: 2}
compression: {default_budget: {macs: 0.6}}
