"""Knapsack pruning, least-squares refit and distillation, for any network of convolutions and linear layers."""

from fieldzoo.compression.custom import Compressed, compress, load
from fieldzoo.compression.distillation.custom import distill
from fieldzoo.configs.compression import Pruning
from fieldzoo.training.objectives import Exclusive, Independent, Objective

__all__ = ["Compressed", "Exclusive", "Independent", "Objective", "Pruning", "compress", "distill", "load"]
