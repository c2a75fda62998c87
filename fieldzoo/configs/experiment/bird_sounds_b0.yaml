# @package _global_
data: {multilabel: true, val_fraction: 0.1}
optimizer: {name: muon, lr: 2e-3}
trainer: {max_steps: 1400}
