# @package _global_
model:
  family: sound_mlp
  hidden: [20, 10]
  activation: tanh
  dropout: 0.0
  scaling: minmax
  window_s: 0.096
  segmenter: impacts
  frontend: {n_fft: 256, hop: 128, f_min: 100, f_max: 15000}
data: {mix: 0.0, batches_per_epoch: 500}
optimizer: {lr: 1e-2}
trainer: {max_steps: 1500}
compression: {steps: 500}
