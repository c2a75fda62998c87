tasks: [sound]
backbone: efficientnet_b0.ra_in1k
pretrained: true
width: 1.0
resolution: 1.0
dropout: 0.2
window_s: 1.156  # 96 frames
overlap: 0.0
segmenter: windows
frontend:
  kind: log_mel
  sample_rate: 32000
  n_fft: 512
  hop: 384
  mels: 96
  f_min: 500
  f_max: 14000
  floor: 1e-6
  dynamic_range_db: null  # how far below the peak of a window the network still hears
  loudness: false  # true lets the network hear how loud a sound is, and so the recorder's gain
  skip_silence: false  # true keeps the padding of a short clip out of the bands' means
  resolution: ${..resolution}
network: {kind: cnn, backbone: '${..backbone}', pooling: max, dropout: '${..dropout}'}
