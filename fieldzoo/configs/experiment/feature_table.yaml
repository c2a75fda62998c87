# @package _global_
defaults: [override /model: mlp, override /data: table]
