# @package _global_
trainer: {max_steps: 3500}
