# @package _global_
model: {family: image_cnn}
data: {batches_per_epoch: 100}
optimizer: {name: muon, lr: 1e-3}
trainer: {max_steps: 400}
compression: {default_budget: {macs: 0.25}, steps: 500, pruning: {rounds: 4, importance_samples: 128, refit_samples: 256}}
