# @package _global_
model:
  family: spectrogram_cnn
  backbone: mobilenetv2_100.ra_in1k
  pooling: mean
  dropout: 0.5
  window_s: 2.0
  segmenter: endpoints
  frontend: {kind: spectrogram, sample_rate: 16000, n_fft: 256, hop: 128, f_min: 0, f_max: 8000}
optimizer: {name: adam, lr: 1e-3, weight_decay: 0.0}
trainer: {max_steps: 500}
compression: {default_budget: {macs: 0.25}}
