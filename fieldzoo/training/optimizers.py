"""Optimizers, and the course of the learning rate."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from fieldzoo.configs.training import Optimizer
from fieldzoo.training.muon import Muon
from fieldzoo.training.speed import has_bfloat16


def make_optimizer(parameters: Iterable[nn.Parameter], settings: Optimizer) -> torch.optim.Optimizer:
    """Biases and the scales of norms get no weight decay."""
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0},
    ]
    optimizers: dict[str, tuple[Any, dict[str, Any]]] = {
        "adamw": (torch.optim.AdamW, {"fused": True}),
        "muon": (Muon, {"momentum": settings.momentum, "dtype": torch.bfloat16 if has_bfloat16() else torch.float32}),
        "adam": (torch.optim.Adam, {"fused": True}),
        "rmsprop": (torch.optim.RMSprop, {"alpha": 0.9}),
        "sgd": (torch.optim.SGD, {"momentum": settings.momentum}),
    }
    kind, arguments = optimizers[settings.name]
    return kind(groups, lr=settings.lr, **arguments)


def make_schedule(optimizer: torch.optim.Optimizer, schedule: str, steps: int, warm_up_steps: float) -> LambdaLR:
    def factor(step: int) -> float:
        decay = (1 + math.cos(math.pi * step / steps)) / 2 if schedule == "cosine" else 1
        return min(1, (step + 1) / warm_up_steps) * decay

    return LambdaLR(optimizer, factor)
