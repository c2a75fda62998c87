defaults: [mlp, _self_]
tasks: [sound]
hidden: [20, 10]
activation: tanh
dropout: 0.0
scaling: minmax
window_s: 0.096
overlap: 0.0
segmenter: impacts
frontend:
  kind: statistics
  sample_rate: 32000
  n_fft: 256
  hop: 128
  mels: 24
  mfccs: 16
  f_min: 100
  f_max: 15000
  denoise: 0.5
  lags: [1]  # in frames, over which changes are measured
  measures: [energy, spectral, mfcc]
