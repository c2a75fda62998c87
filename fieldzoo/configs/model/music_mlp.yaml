# @package _global_
model:
  family: sound_mlp
  hidden: [128]
  dropout: 0.3
  window_s: 3.0
  frontend: {sample_rate: 22050, n_fft: 1024, hop: 512, mels: 64, mfccs: 20, f_min: 20, f_max: 11000, lags: [1, 4, 12]}
data: {mix: 0.0, batch_size: 128, batches_per_epoch: 100}
search: {method: genetic, evaluations: 12, high: 0.1}
trainer: {max_steps: 400}
compression: {steps: 400}
