# @package _global_
defaults: [bird_sounds_b0, override /compression: paper, _self_]
