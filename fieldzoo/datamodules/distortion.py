"""Augment spectrograms `[batch, planes, frames, bands]`, after the front end."""

import torch
from torch import Tensor, nn


def _moved(values: Tensor, axis: int, scale: Tensor | float = 1, shift: Tensor | float = 0) -> Tensor:
    """Resample an axis about its middle, mirrored at its ends. `scale` and `shift`, a share of it, are `[batch, 1]`."""
    size = values.shape[axis]
    source = (((torch.arange(size, device=values.device) + 0.5) / size - 0.5) * scale + shift + 0.5).abs()
    index = ((1 - (1 - source).abs()) * size).long().clamp(max=size - 1)
    return values.gather(
        axis, index.view([-1, *(size if a == axis else 1 for a in range(1, values.ndim))]).expand_as(values)
    )


class Distortion(nn.Module):
    """`warp` stands for other individuals of a species, and `mask` for calls that are partly drowned.

    Time is stretched by up to `warp`, and pitch shifted by up to a sixth of that share of the bands. A stretch of time
    and one of frequency, each up to `mask`, are blanked in the first plane. Targets that are timelines stretch along.
    """

    def __init__(self, warp: float, mask: float) -> None:
        super().__init__()
        self.warp, self.mask = warp, mask

    def forward(self, pictures: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.warp and pictures.ndim == 4:
            stretch, shift = (2 * torch.rand(2, len(pictures), 1, device=pictures.device) - 1) * self.warp
            # A third plane is each band's height, which must not move with the sound.
            pictures[:, :2] = _moved(_moved(pictures[:, :2], 2, scale=1 + stretch), 3, shift=shift / 6)
            if targets.ndim == 3:
                targets = _moved(targets, 1, scale=1 + stretch)
        for axis, size in enumerate(pictures.shape[2:] if self.mask else []):
            width, place = torch.rand(2, len(pictures), 1, device=pictures.device)
            width = width * self.mask
            offset = torch.arange(size, device=pictures.device) / size - place * (1 - width)
            pictures[:, 0] *= ((offset < 0) | (offset >= width)).unsqueeze(2 - axis)
        return pictures, targets
