# @package _global_
defaults: [override /model: mobilenetv2, _self_]
data: {mix: 0.5, mask: 0.2}
optimizer: {name: muon, lr: 2e-3}
trainer: {max_steps: 400}
compression: {default_budget: {macs: 0.1}, steps: 1200, pruning: {rounds: 4}, optimizer: {lr: 3e-3}}
