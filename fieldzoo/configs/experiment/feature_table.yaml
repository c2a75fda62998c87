# @package _global_
defaults: [override /model: mlp, override /data: table, _self_]
trainer: {max_steps: 1000}
compression: {default_budget: {macs: 0.5}, steps: 500}
