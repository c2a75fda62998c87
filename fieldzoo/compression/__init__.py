"""Knapsack pruning, least-squares refit and distillation, for any network of convolutions and linear layers."""

from fieldzoo.compression.custom import Compressed, compress, load
from fieldzoo.configs.compression import Pruning
from fieldzoo.training.objectives import Exclusive, Independent, Objective

__all__ = ["Compressed", "Exclusive", "Independent", "Objective", "Pruning", "compress", "load"]
