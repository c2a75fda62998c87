"""Augment spectrograms `[batch, planes, frames, bands]`, after the front end."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fieldzoo.zoo.frontends.spectrograms import SPECTRUM_GAIN

RIPPLES = 4  # cosines over the bands that make up an equaliser's curve


def _warped(maps: Tensor, transform: Tensor) -> Tensor:
    grid = F.affine_grid(transform, list(maps.shape), align_corners=False)
    return F.grid_sample(maps, grid, "nearest", "reflection", align_corners=False)


def draw_chance(inputs: Tensor) -> Tensor:
    """The random numbers that augment a batch. With the same ones, a teacher hears what its student does."""
    return torch.rand(6 + RIPPLES, len(inputs), device=inputs.device)


@dataclass
class SpecAugment:
    """`warp` stands for other individuals, `equaliser_db` for other microphones, and `mask` for half-drowned calls.

    Time is stretched by up to `warp`, and pitch shifted by up to a sixth of that, in bands. A stretch of time
    and one of frequency, each up to `mask`, are blanked in the first plane. Targets that are timelines stretch along.
    """

    warp: float = 0
    mask: float = 0
    equaliser_db: float = 0

    def __call__(self, pictures: Tensor, targets: Any, chance: Tensor) -> tuple[Tensor, Any]:
        if pictures.ndim != 4:
            return pictures, targets
        if self.warp:
            stretch, shift = (2 * chance[:2] - 1) * self.warp
            transform = pictures.new_zeros(len(pictures), 2, 3)
            transform[:, 0, 0], transform[:, 0, 2], transform[:, 1, 1] = 1, shift / 3, 1 + stretch
            # A third plane is each band's height, which must not move with the sound.
            pictures[:, :2] = _warped(pictures[:, :2], transform)
            if isinstance(targets, Tensor) and targets.ndim == 3:
                targets = _warped(targets.mT[..., None], transform)[..., 0].mT
        for axis, size in enumerate(pictures.shape[2:] if self.mask else []):
            width, place = chance[2 + 2 * axis, :, None] * self.mask, chance[3 + 2 * axis, :, None]
            offset = torch.arange(size, device=pictures.device) / size - place * (1 - width)
            pictures[:, 0] *= ((offset < 0) | (offset >= width)).unsqueeze(2 - axis)
        if self.equaliser_db:  # only the second plane of a log-mel picture hears a steady filter
            orders = torch.arange(1, RIPPLES + 1, device=pictures.device)[:, None]
            ripples = (orders * torch.linspace(0, math.pi, pictures.shape[3], device=pictures.device)).cos() / orders
            decibels = (2 * chance[6:].T - 1) @ ripples * self.equaliser_db / (1 / orders).sum()
            pictures[:, 1:2] += decibels[:, None, None] * SPECTRUM_GAIN * math.log(10) / 10
        return pictures, targets
