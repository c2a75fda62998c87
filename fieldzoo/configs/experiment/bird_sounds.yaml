# @package _global_
data: {val_fraction: 0.1}  # with a dozen recordings of a species, each one counts
trainer: {max_steps: 3500}
