"""CallNet: a shallow backbone for spectrograms, trained from random weights.

Each frame hears about a second, and only the strongest match over the bands, so the network must
recognise single calls. Dense kernels and ReLU suit a CPU, and lose little in int8.
"""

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
    num_features = 256
    distillation_points = ("local.2", "local.4", "context")

    def __init__(self, planes: int) -> None:
        super().__init__()
        self.local = nn.Sequential(
            _layer(2 * planes, 16, (4, 2), (2, 1), (1, 0)),
            _layer(16, 32, 3, 2),
            Residual(32),
            _layer(32, 64, 3, 2),
            _layer(64, 96, 3, (1, 2)),
            _layer(96, 384, 1, padding=0),
        )
        self.context = _layer(384, self.num_features, (3, 1), padding=(1, 0))

    def forward_features(self, spectrogram: Tensor) -> Tensor:
        """[batch, planes, frames, bands] -> [batch, features, frames / 8, 1]"""
        _, planes, frames, bands = spectrogram.shape
        # int8 kernels pad their inputs to 8 channels, so pairs of bands side by side halve the first layer's time.
        pairs = spectrogram[..., : bands // 2 * 2].permute(0, 2, 3, 1).reshape(-1, frames, bands // 2, 2 * planes)
        maps = self.local(pairs.permute(0, 3, 1, 2))
        return self.context(F.max_pool2d(maps, (1, maps.shape[3])))
