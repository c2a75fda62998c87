tasks: [sound]
pretrained: true
width: 1.0
resolution: 1.0
window_s: 2.0
overlap: 0.0
segmenter: endpoints
frontend:
  kind: spectrogram
  sample_rate: 16000
  n_fft: 256
  hop: 128
  size: 224
  pre_emphasis: 0.97
  f_min: 0
  f_max: 8000
  resolution: ${..resolution}
network: {kind: cnn, backbone: mobilenetv2_100.ra_in1k, pooling: mean, dropout: 0.5}
