# @package _global_
# An MLP on a frozen backbone: ImageNet's, or with checkpoint= a sound model of your choice.
model: {family: frozen_mlp, frontend: {f_min: 50}}
data: {mix: 0.0, batches_per_epoch: 150}
trainer: {max_steps: 300}
compression: {steps: 300}
