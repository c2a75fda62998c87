"""One of timm's classifiers, behind the input scaling that its weights were trained with."""

import torch
from torch import Tensor, nn

from fieldzoo.zoo.networks.backbones import timm_backbone
from fieldzoo.zoo.registry import register_network


@register_network("image_cnn")
class ImageCNN(nn.Module):
    mean: Tensor
    gain: Tensor

    def __init__(self, inputs: int, classes: int, pretrained: bool, backbone: str, dropout: float) -> None:
        super().__init__()
        self.body = timm_backbone(backbone, pretrained, in_chans=inputs, num_classes=classes, drop_rate=dropout)
        config = self.body.pretrained_cfg
        self.architecture = config["architecture"]
        self.register_buffer("mean", torch.tensor(config["mean"]).view(-1, 1, 1))
        self.register_buffer("gain", 1 / torch.tensor(config["std"]).view(-1, 1, 1))
        # timm's own first weights are large for a few classes, and their gradients would harm the pretrained layers.
        nn.init.normal_(self.body.get_classifier().weight, std=0.01)

    def forward(self, images: Tensor) -> Tensor:
        """[batch, 3, side, side] in [0, 1] -> logits [batch, classes]"""
        return self.body((images - self.mean) * self.gain)
