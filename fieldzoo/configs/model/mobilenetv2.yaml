# @package _global_
model:
  family: spectrogram_cnn
  backbone: mobilenetv2_100.ra_in1k
  pooling: mean
  window_s: 2.048  # 127 frames
  frontend: {sample_rate: 16000, hop: 256, mels: 64, f_min: 30, f_max: 8000, floor: 1e-10, dynamic_range_db: 50}
optimizer: {name: muon, lr: 2e-3}
trainer: {max_steps: 400}
compression: {default_budget: {macs: 0.1}, steps: 1200, pruning: {rounds: 4}, optimizer: {lr: 3e-3}}
