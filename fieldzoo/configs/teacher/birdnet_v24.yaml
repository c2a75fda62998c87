# @package _global_
teacher:
  label_format: scientific_common
  sample_rate: 48000
  window_s: 3
  embedding: 1024
  licence: BirdNET v2.4, CC BY-NC-SA 4.0 (non-commercial)
# A teacher has more to teach than labels have, so the training is longer.
data: {batches_per_epoch: 2000, background: 0.6}
trainer: {max_steps: 20000}
