# @package _global_
defaults: [bird_sounds, override /compression: paper, _self_]
