# @package _global_
model: {family: mlp}
compression: {steps: 500}
