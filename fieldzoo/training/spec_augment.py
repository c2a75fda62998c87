"""Augment spectrograms `[batch, planes, frames, bands]`, after the front end."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


def _warped(maps: Tensor, transform: Tensor) -> Tensor:
    grid = F.affine_grid(transform, list(maps.shape), align_corners=False)
    return F.grid_sample(maps, grid, "nearest", "reflection", align_corners=False)


@dataclass
class SpecAugment:
    """`warp` stands for other individuals of a species, and `mask` for calls that are partly drowned.

    Time is stretched by up to `warp`, and pitch shifted by up to a sixth of that, in bands. A stretch of time
    and one of frequency, each up to `mask`, are blanked in the first plane. Targets that are timelines stretch along.
    """

    warp: float
    mask: float

    def __call__(self, pictures: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.warp and pictures.ndim == 4:
            stretch, shift = (2 * torch.rand(2, len(pictures), device=pictures.device) - 1) * self.warp
            transform = pictures.new_zeros(len(pictures), 2, 3)
            transform[:, 0, 0], transform[:, 0, 2], transform[:, 1, 1] = 1, shift / 3, 1 + stretch
            # A third plane is each band's height, which must not move with the sound.
            pictures[:, :2] = _warped(pictures[:, :2], transform)
            if targets.ndim == 3:
                targets = _warped(targets.mT[..., None], transform)[..., 0].mT
        for axis, size in enumerate(pictures.shape[2:] if self.mask else []):
            width, place = torch.rand(2, len(pictures), 1, device=pictures.device)
            width = width * self.mask
            offset = torch.arange(size, device=pictures.device) / size - place * (1 - width)
            pictures[:, 0] *= ((offset < 0) | (offset >= width)).unsqueeze(2 - axis)
        return pictures, targets
