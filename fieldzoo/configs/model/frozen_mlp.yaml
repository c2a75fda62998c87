# An MLP on a frozen backbone: ImageNet's, or with checkpoint= a sound model of your choice.
defaults: [mlp, _self_]
tasks: [sound]
backbone: efficientnet_b0.ra_in1k
pretrained: true
window_s: 1.156
overlap: 0.0
segmenter: windows
frontend: {kind: log_mel, sample_rate: 32000, n_fft: 512, hop: 384, mels: 96, f_min: 50, f_max: 14000, floor: 1e-6, resolution: 1}
frozen: {kind: cnn, backbone: '${..backbone}', pooling: max, dropout: 0.0}
