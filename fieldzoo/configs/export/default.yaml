# @package _global_
format: onnx
precision: fp32
max_drop: 0.01  # what int8 may lose on validation data
