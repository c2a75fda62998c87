# @package _global_
defaults: [birdnet_v24, _self_]
teacher:
  label_format: plain
  labels_header: true
  sample_rate: 32000
  window_s: 5
  scores: softmax  # as in its training
  embedding: 1536
  licence: Perch v2, Apache-2.0
