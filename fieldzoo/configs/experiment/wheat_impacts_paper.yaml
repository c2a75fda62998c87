# @package _global_
defaults: [wheat_impacts, _self_]
data: {multilabel: false, batches_per_epoch: 2000}
loss: squared_tanh
optimizer: {name: adam, lr: 1e-4, weight_decay: 0.0, schedule: constant}
trainer: {max_steps: 10000}
