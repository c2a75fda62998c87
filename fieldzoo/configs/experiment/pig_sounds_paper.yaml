# @package _global_
defaults: [override /model: mobilenetv2_paper, _self_]
data: {multilabel: false, mix: 0.0, warp: 0.0, mask: 0.0, gain_db: 0, synthetic_background: false}
optimizer: {name: adam, lr: 1e-3, weight_decay: 0.0}
trainer: {max_steps: 500}
compression: {default_budget: {macs: 0.25}}
