# @package _global_
defaults: [override /model: mobilenetv2, _self_]
data: {mix: 0.5, mask: 0.2}
