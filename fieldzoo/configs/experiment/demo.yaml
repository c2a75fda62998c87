# @package _global_
# Generated calls, so that it needs no data.
defaults: [bird_sounds, _self_]
generated_recordings: 120
model: {pretrained: false}
data: {batch_size: 16, batches_per_epoch: 100, val_fraction: 0.25}
trainer: {max_steps: 300}
compression: {steps: 200}
