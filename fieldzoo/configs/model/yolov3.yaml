# @package _global_
model: {family: detector}
optimizer: {name: muon, lr: 4e-3, weight_decay: 0.05}
trainer: {max_steps: 8000}
compression:
  default_budget: {macs: 0.5, params: 470000}
  steps: 2500
  pruning: {importance_samples: 64, refit_samples: 128, width_step: 16}  # ONNX Runtime pads dense layers to 16
  optimizer: {lr: 3e-3, weight_decay: 0.05}
  weights: {inner: 1.0}
