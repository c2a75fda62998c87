# @package _global_
defaults: [override /model: frozen_mlp]
