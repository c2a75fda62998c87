# @package _global_
defaults: [bird_sounds, override /model: efficientnet_b0, _self_]
