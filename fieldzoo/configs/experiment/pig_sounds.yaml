# @package _global_
defaults: [override /model: mobilenetv2, _self_]
data: {mix: 0.5, mask: 0.2}
trainer: {max_steps: 700}
compression: {default_budget: {macs: 0.2}, steps: 700, pruning: {rounds: 4}}
