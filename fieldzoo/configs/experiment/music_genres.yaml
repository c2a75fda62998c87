# @package _global_
defaults: [override /model: music_mlp, _self_]
data: {mix: 0.0, synthetic_background: false, batch_size: 128, batches_per_epoch: 100}
search: {method: genetic, evaluations: 12, high: 0.1}
trainer: {max_steps: 400}
compression: {default_budget: {macs: 0.5}, steps: 400}
