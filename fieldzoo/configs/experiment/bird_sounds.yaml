# @package _global_
defaults: [override /model: callnet, _self_]
data:
  multilabel: true  # birds sing at once
  val_fraction: 0.1  # with a dozen recordings of a species, each one counts
  batches_per_epoch: 500
  unmixed: 0.25  # mixtures teach rich features, but single sounds are what the model will hear
optimizer: {name: muon, lr: 8e-3, weight_decay: 0.1}
trainer: {max_steps: 8000}
