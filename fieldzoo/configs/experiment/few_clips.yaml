# @package _global_
defaults: [override /model: frozen_mlp, _self_]
data: {mix: 0.0, batches_per_epoch: 150}
trainer: {max_steps: 300}
compression: {default_budget: {macs: 0.5}, steps: 300}
