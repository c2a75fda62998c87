# @package _global_
defaults: [override /model: image_b0, override /data: image_classes]
