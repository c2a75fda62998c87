"""What YOLOv3's outputs mean: their boxes, the training loss with complete IoU, and the distillation loss."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou, complete_box_iou_loss

if TYPE_CHECKING:
    from fieldzoo.zoo.networks.yolov3 import YOLOv3

MAX_ANCHOR_RATIO = 3.0
CANDIDATES_PER_BOX = 10
BOX_WEIGHT = 5.0


def candidates(outputs: list[Tensor]) -> Tensor:
    """[batch, candidates, 5 + classes]: x, y, width, height, objectness and classes, as logits"""
    flat = [output.permute(0, 2, 3, 1).reshape(output.shape[0], -1, output.shape[1] // 3) for output in outputs]
    return torch.cat(flat, dim=1).float()


def decode_boxes(logits: Tensor, priors: Tensor) -> Tensor:
    centres = priors[..., :2] + logits[..., :2].sigmoid() * priors[..., 4:]
    halves = logits[..., 2:4].clamp(max=8).exp() * (priors[..., 2:4] / 2)
    return torch.cat([centres - halves, centres + halves], dim=-1)


def _binary(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


class YOLOv3Objective:
    """Targets are `[boxes, 6]`: index in the batch, class, corners in pixels of the input."""

    def __init__(self, network: "YOLOv3") -> None:
        self._network = network
        self._priors: dict[object, Tensor] = {}

    def _assign(self, boxes: Tensor, objectness: Tensor, priors: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """Task-aligned assignment (Feng et al., 2021) in one image: each animal takes the candidates that fit it best.

        Return for each candidate its target for objectness, which is zero if it has no animal, and that animal's row.
        """
        centres, sizes = (truth[:, None, :2] + truth[:, None, 2:]) / 2, truth[:, None, 2:] - truth[:, None, :2]
        # [animals, candidates]. The very edge of a candidate's reach would take an infinite logit.
        in_reach = ((centres - priors[:, :2]) / priors[:, 4:] - 0.5).abs().amax(2) <= max(
            0.45, 0.5 / self._network.reach
        )
        misfit = (sizes.log() - priors[:, 2:4].log()).abs().amax(2)
        suited = in_reach & (misfit <= misfit.amin(1, keepdim=True).clamp(min=math.log(MAX_ANCHOR_RATIO)))
        overlap = box_iou(truth, boxes).clamp(min=0.02) * suited
        overlap = overlap * (overlap == overlap.amax(0))
        merit = overlap**6 * objectness.sqrt()
        merit = merit * (merit >= merit.topk(CANDIDATES_PER_BOX).values[:, -1:])
        # The best candidate learns its IoU and the others less, so that suppression keeps the best.
        return (merit / merit.amax(1, keepdim=True).clamp(min=1e-30) * overlap.amax(1, keepdim=True)).max(0)

    def loss(self, outputs: list[Tensor], targets: Tensor) -> Tensor:
        logits = candidates(outputs)
        if (key := (outputs[0].shape[2:], logits.device)) not in self._priors:
            self._priors[key] = self._network.priors(outputs).to(logits.device)
        priors = self._priors[key]
        boxes = decode_boxes(logits, priors)
        quality, assigned = torch.zeros_like(logits[..., 4]), logits.new_zeros(*logits.shape[:2], 5)
        with torch.no_grad():
            for image in targets[:, 0].unique().long():
                truth = targets[targets[:, 0] == image, 1:]
                quality[image], row = self._assign(boxes[image], logits[image, :, 4].sigmoid(), priors, truth[:, 1:])
                assigned[image] = truth[row]
        taken = quality > 0
        box_loss = complete_box_iou_loss(boxes[taken], assigned[taken][:, 1:]) * quality[taken]
        class_loss = _binary(logits[taken][:, 5:], F.one_hot(assigned[taken][:, 0].long(), logits.shape[2] - 5).float())
        return (BOX_WEIGHT * box_loss.sum() + class_loss.sum() + _binary(logits[..., 4], quality).sum()) / len(logits)

    def sampled_loss(self, outputs: list[Tensor]) -> Tensor:
        logits = candidates(outputs)
        drawn = logits.detach()[..., 4:].sigmoid().bernoulli()
        # Box coordinates count as Gaussian: their Fisher gradient is noise, where there is an object.
        where_present = (logits[..., :4] * torch.randn_like(logits[..., :4]) * BOX_WEIGHT).sum(2)
        where_present = where_present + _binary(logits[..., 5:], drawn[..., 1:]).sum(2)
        return (_binary(logits[..., 4], drawn[..., 0]) + where_present * drawn[..., 0]).sum() / len(logits)

    def distillation_loss(self, outputs: list[Tensor], teacher_outputs: list[Tensor]) -> Tensor:
        student, teacher = candidates(outputs), candidates(teacher_outputs)
        scores = _binary(student[..., 4:], teacher[..., 4:].sigmoid())
        centres = (student[..., :2].sigmoid() - teacher[..., :2].sigmoid()).abs().sum(2) * self._network.reach
        sizes = (student[..., 2:4] - teacher[..., 2:4]).abs().sum(2)
        where_present = (centres + BOX_WEIGHT * sizes + scores[..., 1:].sum(2)) * teacher[..., 4].sigmoid()
        return (scores[..., 0] + where_present).sum() / len(student)
