# @package _global_
# Each model brings the optimizer, the length and the compression that suit it.
model: {family: spectrogram_cnn}  # its window has 96 frames
optimizer: {name: muon, lr: 2e-3}
trainer: {max_steps: 1400}
