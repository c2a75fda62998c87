# @package _global_
defaults: [override /model: callnet, _self_]
data: {val_fraction: 0.1, batches_per_epoch: 500}  # with a dozen recordings of a species, each one counts
optimizer: {name: muon, lr: 8e-3, weight_decay: 0.1}
trainer: {max_steps: 5000}
