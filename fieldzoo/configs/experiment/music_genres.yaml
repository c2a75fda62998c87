# @package _global_
defaults: [override /model: music_mlp, _self_]
data: {synthetic_background: false}
