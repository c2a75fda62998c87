# @package _global_
defaults: [override /model: yolov3, override /data: images, _self_]
backbone: darknet53
model: {backbone: '${backbone}', width: 0.25, image_size: 256}
optimizer: {lr: 1.5e-3, weight_decay: 0.05}
trainer: {max_steps: 4500}
compression:
  default_budget: {macs: 0.18, params: 450000}
  steps: 1000
  pruning: {importance_samples: 64, refit_samples: 128}
  optimizer: {lr: 1e-3, weight_decay: 0.05}
  weights: {inner: 1.0}
