"""Darknet53-YOLOv3 (Redmon and Farhadi, 2018). Layers are declared in the order of Darknet's weight files."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fieldzoo.runtime.errors import FieldzooError, check_choice
from fieldzoo.runtime.files import existing
from fieldzoo.zoo.networks.backbones import timm_backbone
from fieldzoo.zoo.networks.yolov3_loss import YOLOv3Objective, candidates, decode_boxes
from fieldzoo.zoo.registry import register_network

STRIDES = (32, 16, 8)
COCO_ANCHORS = [[[116, 90], [156, 198], [373, 326]], [[30, 61], [62, 45], [59, 119]], [[10, 13], [16, 30], [33, 23]]]


def unit(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, inplace=True))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(unit(channels, channels // 2, 1), unit(channels // 2, channels, 3))
        nn.init.constant_(self.branch.get_parameter("1.1.weight"), 0.1)  # a deep network starts out shallow

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.branch(maps)


class Darknet53(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 32, 3)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(channels // 2, channels, 3, stride=2), *(Residual(channels) for _ in range(blocks)))
            for channels, blocks in [(64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)]
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-3:]


class Head(nn.Module):
    def __init__(self, coarser: int, skip: int, width: int, classes: int) -> None:
        super().__init__()
        self.lateral = unit(coarser, width, 1) if coarser else None
        inputs = skip + (width if coarser else 0)
        self.trunk = nn.Sequential(unit(inputs, width, 1))
        for _ in range(2):
            self.trunk.extend([unit(width, 2 * width, 3), unit(2 * width, width, 1)])
        self.widen = unit(width, 2 * width, 3)
        self.output = nn.Conv2d(2 * width, 3 * (5 + classes), 1)
        assert self.output.bias is not None
        nn.init.constant_(self.output.bias.view(3, -1)[:, 4], -5)  # nearly every cell is empty

    def forward(self, skip: Tensor, coarser: Tensor | None) -> tuple[Tensor, Tensor]:
        if self.lateral is not None:
            skip = torch.cat([F.interpolate(self.lateral(coarser), scale_factor=2), skip], dim=1)
        trunk = self.trunk(skip)
        return trunk, self.output(self.widen(trunk))


class YOLOv3(nn.Module):
    anchors: Tensor  # [scale, 3, width and height] in pixels, coarsest scale first

    def __init__(
        self, backbone: nn.Module, name: str, skips: list[int], widths: list[int], classes: int, reach: float
    ) -> None:
        """A cell can place a box's centre within a square of `reach` cells about its own (Darknet's scale_x_y)."""
        super().__init__()
        self.architecture, self.reach = f"{name}-yolov3", reach
        self.backbone = backbone
        self.heads = nn.ModuleList(map(Head, [0, *widths], skips[::-1], widths, [classes] * 3))
        self.register_buffer("anchors", torch.tensor(COCO_ANCHORS, dtype=torch.float32))
        self.output_layers = [f"heads.{index}.output" for index in range(3)]
        self.distillation_points = [f"heads.{index}.trunk" for index in range(3)]
        if isinstance(backbone, Darknet53):
            self.distillation_points += [f"backbone.stages.{index}" for index in range(5)]

    def embed(self, images: Tensor) -> Tensor:
        return self.backbone(images)[-1].mean((2, 3))

    def forward(self, images: Tensor) -> list[Tensor]:
        """[batch, 3, side, side] in [0, 1] -> for each scale, logits [batch, 3 * (5 + classes), rows, columns]"""
        trunk, outputs = None, []
        for head, skip in zip(self.heads, self.backbone(images)[::-1], strict=True):
            trunk, output = head(skip, trunk)
            outputs.append(output)
        return outputs

    def decode(self, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        flat = candidates(outputs)
        return decode_boxes(flat, self.priors(outputs)), flat[..., 4:5].sigmoid() * flat[..., 5:].sigmoid()

    def objective(self) -> YOLOv3Objective:
        return YOLOv3Objective(self)

    def priors(self, outputs: list[Tensor]) -> Tensor:
        """[candidates, 5], in pixels: left and top of the square in reach, the anchor's size, the square's side"""
        parts = []
        for output, anchors, stride in zip(outputs, self.anchors, STRIDES, strict=True):
            rows, columns = output.shape[2:]
            cells = [[x * stride, y * stride] for y in range(rows) for x in range(columns) for _ in range(3)]
            corners = anchors.new_tensor(cells) - (self.reach - 1) * stride / 2
            sides = torch.full_like(corners[:, :1], self.reach * stride)
            parts.append(torch.cat([corners, anchors.repeat(rows * columns, 1), sides], 1))
        return torch.cat(parts)


@torch.no_grad()
def load_darknet_weights(network: YOLOv3, path: Path) -> None:
    """Read a whole detector, or the backbone alone as in darknet53.conv.74.

    Output layers made for another number of classes are skipped.
    """
    version = np.fromfile(path, np.int32, 3)
    header = 20 if len(version) == 3 and int(version[0]) * 10 + int(version[1]) >= 2 else 16
    values = torch.from_numpy(np.fromfile(path, np.float32, offset=min(header, path.stat().st_size)))
    outputs = [module.output for module in network.heads.modules() if isinstance(module, Head)]

    def tensors(part: nn.Module) -> list[Tensor | nn.Conv2d]:
        found: list[Tensor | nn.Conv2d] = []
        for module in part.modules():
            if isinstance(module, nn.Sequential) and isinstance(module[0], nn.Conv2d):
                convolution, norm = module[0], module[1]
                found += [norm.bias, norm.weight, norm.running_mean, norm.running_var, convolution.weight]  # type: ignore[list-item]
            elif isinstance(module, nn.Conv2d) and module in outputs:
                found.append(module)
        return found

    def size(items: list[Tensor | nn.Conv2d]) -> int:
        return sum(item.numel() for item in items if isinstance(item, Tensor))

    items = tensors(network.backbone if len(values) == size(tensors(network.backbone)) else network)
    filters, remainder = divmod(len(values) - size(items), sum(output.in_channels + 1 for output in outputs))
    if remainder or filters < 0 or filters % 3 or not isinstance(network.backbone, Darknet53):
        raise FieldzooError(f"{path} does not hold the weights of Darknet53 or of Darknet53-YOLOv3")
    for item in items:
        length = item.numel() if isinstance(item, Tensor) else filters * (item.in_channels + 1)
        piece, values = values[:length], values[length:]
        if isinstance(item, Tensor):
            item.copy_(piece.view_as(item))
        elif item.out_channels == filters and item.bias is not None:
            item.bias.copy_(piece[:filters])
            item.weight.copy_(piece[filters:].view_as(item.weight))


class Normalised(nn.Module):
    """A timm backbone behind the input scaling that its weights were trained with."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body((images - 0.45) * (1 / 0.225))[-3:]


@register_network("yolov3")
def build(
    inputs: int, classes: int, pretrained: bool, backbone: str, reach: float = 1, weights: str | None = None
) -> YOLOv3:
    timm_names = {"darknet53_timm": "darknet53.c2ns_in1k", "mobilenetv2": "mobilenetv2"}
    check_choice("model.backbone", backbone, ["darknet53", *timm_names])
    if backbone == "darknet53":
        network = YOLOv3(Darknet53(), backbone, [256, 512, 1024], [512, 256, 128], classes, reach)
    else:
        body = timm_backbone(timm_names[backbone], pretrained, features_only=True)
        widths = [128, 64, 32] if backbone == "mobilenetv2" else [512, 256, 128]
        network = YOLOv3(Normalised(body), backbone, body.feature_info.channels()[-3:], widths, classes, reach)
    if weights:
        load_darknet_weights(network, existing(weights))
    return network
