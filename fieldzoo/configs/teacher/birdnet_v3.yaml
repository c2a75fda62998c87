# @package _global_
defaults: [birdnet_v24, _self_]
teacher:
  sample_rate: 32000
  scores: probabilities
  embedding: 1280
  licence: BirdNET v3 preview, CC BY-SA 4.0 with the conditions of its terms of use
