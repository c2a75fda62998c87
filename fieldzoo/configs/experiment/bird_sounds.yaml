# @package _global_
defaults: [override /model: callnet, _self_]
data:
  multilabel: true  # birds sing at once
  val_fraction: 0.1  # with a dozen recordings of a species, each one counts
