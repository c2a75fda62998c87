"""CallNet: a shallow backbone for spectrograms, trained from random weights.

Each frame hears about a second, and only the strongest match over the bands, so the network must
recognise single calls. Dense kernels and ReLU suit a CPU, and lose little in int8.
"""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F


def _layer(inputs: int, outputs: int, kernel: Any, stride: Any = 1, padding: Any = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow, self.widen = _layer(width, width // 2, 3), _layer(width // 2, width, 3)[:2]
        nn.init.constant_(self.widen.get_parameter("1.weight"), 0.2)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.widen(self.narrow(maps))


class CallNet(nn.Module):
    def __init__(
        self,
        planes: int,
        widths: tuple[int, ...] = (16, 32, 64, 96, 384, 256),
        blocks: tuple[int, ...] = (1, 0, 0),
    ) -> None:
        """`widths` are those of the stem, three stages, the layer before the maximum over bands, and the last layer.

        `blocks` counts the residual blocks of each stage.
        """
        super().__init__()
        layers: list[nn.Module] = [_layer(2 * planes, widths[0], (4, 2), (2, 1), (1, 0))]
        ends = []
        for (inputs, outputs), stride, count in zip(pairwise(widths[:4]), (2, 2, (1, 2)), blocks, strict=True):
            layers += [_layer(inputs, outputs, 3, stride), *(Residual(outputs) for _ in range(count))]
            ends.append(f"local.{len(layers) - 1}")
        self.local = nn.Sequential(*layers, _layer(widths[3], widths[4], 1, padding=0))
        self.context = _layer(widths[4], widths[5], (3, 1), padding=(1, 0))
        self.num_features, self.distillation_points = widths[5], (ends[0], ends[2], "context")

    def forward_features(self, spectrogram: Tensor) -> Tensor:
        """[batch, planes, frames, bands] -> [batch, features, frames / 8, 1]"""
        _, planes, frames, bands = spectrogram.shape
        # int8 kernels pad their inputs to 8 channels, so pairs of bands side by side halve the first layer's time.
        pairs = spectrogram[..., : bands // 2 * 2].permute(0, 2, 3, 1).reshape(-1, frames, bands // 2, 2 * planes)
        maps = self.local(pairs.permute(0, 3, 1, 2))
        return self.context(F.max_pool2d(maps, (1, maps.shape[3])))
