# @package _global_
model:
  family: spectrogram_cnn
  backbone: callnet
  pooling: frames
  window_s: 1.542  # 96 frames
  frontend: {sample_rate: 24000, f_max: 11500, skip_silence: true}
data:
  batches_per_epoch: 500
  unmixed: 0.25  # mixtures teach rich features, but single sounds are what the model will hear
optimizer: {name: muon, lr: 8e-3, weight_decay: 0.1}
trainer: {max_steps: 8000}
compression:
  steps: 4000
  pruning: {refit_samples: 2048}  # its last layers have few frames, and rare features
  optimizer: {lr: 1e-2, weight_decay: 0.05}
