# @package _global_
defaults: [override /model: mobilenetv2_paper, _self_]
data: {multilabel: false, mix: 0.0, warp: 0.0, mask: 0.0, gain_db: 0, synthetic_background: false}
