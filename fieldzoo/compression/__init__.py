"""Knapsack pruning, least-squares refit and distillation, for any module."""

from fieldzoo.compression.custom import compress, load
from fieldzoo.compression.distillation.custom import distill
from fieldzoo.compression.own_model import Compressed
from fieldzoo.configs.compression import Pruning
from fieldzoo.training.objectives import Exclusive, Imitation, Independent, Objective

__all__ = ["Compressed", "Exclusive", "Imitation", "Independent", "Objective", "Pruning", "compress", "distill", "load"]
