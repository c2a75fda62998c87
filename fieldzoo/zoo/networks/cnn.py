"""A convolutional backbone over a spectrogram, with a head that pools frequency and time."""

import math

from torch import Tensor, nn

from fieldzoo.runtime.errors import check_choice
from fieldzoo.zoo.networks.backbones import spectrogram_backbone
from fieldzoo.zoo.registry import register_network


class SpectrogramCNN(nn.Module):
    def __init__(self, backbone: nn.Module, name: str, classes: int, pooling: str, dropout: float) -> None:
        super().__init__()
        self.architecture, self.pooling = name, pooling
        self.backbone = backbone
        if points := getattr(backbone, "distillation_points", None):
            self.distillation_points = [f"backbone.{point}" for point in points]
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(backbone.num_features, classes)  # type: ignore[arg-type]
        nn.init.constant_(self.classifier.bias, -math.log(classes))  # any one class is rare

    def _pooled(self, spectrogram: Tensor) -> Tensor:
        maps = self.backbone.forward_features(spectrogram)  # type: ignore[operator]
        if self.pooling == "frames":
            return maps.permute(0, 2, 3, 1).amax(2)
        return maps.mean((2, 3)) if self.pooling == "mean" else maps.mean(3).amax(2)

    def embed(self, spectrogram: Tensor) -> Tensor:
        """[batch, planes, frames, bands] -> [batch, features]"""
        features = self._pooled(spectrogram)
        return features.amax(1) if self.pooling == "frames" else features

    def forward(self, spectrogram: Tensor) -> Tensor:
        """-> logits `[batch, classes]`, or `[batch, the backbone's frames, classes]` if the pooling keeps frames"""
        return self.classifier(self.dropout(self._pooled(spectrogram)))


@register_network("cnn")
def build(inputs: int, classes: int, pretrained: bool, backbone: str, pooling: str, dropout: float) -> SpectrogramCNN:
    check_choice("model.pooling", pooling, ["mean", "max", "frames"])
    return SpectrogramCNN(*spectrogram_backbone(backbone, pretrained, inputs), classes, pooling, dropout)
