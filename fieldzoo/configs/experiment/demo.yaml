# @package _global_
# Generated calls and random first weights, so that it needs no data and no download.
generated_recordings: 120
model: {pretrained: false, resolution: 0.75}
data: {batch_size: 16, batches_per_epoch: 60, val_fraction: 0.25}
trainer: {max_steps: 300}
compression: {steps: 120, pruning: {rounds: 3, importance_samples: 96, refit_samples: 192}}
