defaults: [impact_mlp, _self_]
hidden: [128]
activation: relu
dropout: 0.3
scaling: standard
features_per_class: null
window_s: 3.0
segmenter: windows
frontend: {sample_rate: 22050, n_fft: 1024, hop: 512, mels: 64, mfccs: 20, f_min: 20, f_max: 11000, lags: [1, 4, 12]}
