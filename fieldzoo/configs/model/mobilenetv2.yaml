defaults: [efficientnet_b0, _self_]
backbone: mobilenetv2_100.ra_in1k
window_s: 2.048  # 127 frames
frontend: {sample_rate: 16000, n_fft: 512, hop: 256, mels: 64, f_min: 30, f_max: 8000, floor: 1e-10, dynamic_range_db: 50}
network: {pooling: mean}
