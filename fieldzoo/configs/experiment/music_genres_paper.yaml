# @package _global_
defaults: [music_genres, _self_]
model: {hidden: rule, activation: sigmoid, dropout: 0.0, scaling: minmax, features_per_class: 4, frontend: {measures: [energy], lags: [1]}}
optimizer: {name: sgd, weight_decay: 0.0, schedule: constant}
search: {low: 1e-3, high: 10.0}
