# @package _global_
defaults: [override /model: impact_mlp, _self_]
data: {synthetic_background: false}
