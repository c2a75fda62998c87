# @package _global_
defaults: [override /model: impact_mlp, _self_]
data: {mix: 0.0, synthetic_background: false, batches_per_epoch: 500}
optimizer: {lr: 1e-2}
trainer: {max_steps: 1500}
compression: {default_budget: {macs: 0.5}, steps: 500}
