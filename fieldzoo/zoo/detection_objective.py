"""YOLOv3's training loss, with complete-IoU boxes, and its distillation loss."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou, complete_box_iou_loss

from fieldzoo.zoo.networks.yolov3 import STRIDES, YOLOv3, candidates, decode_boxes

MAX_ANCHOR_RATIO = 3.0
IGNORE_IOU = 0.6
BOX_WEIGHT = 3.0


def _binary(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


class Detection:
    """Targets are `[boxes, 6]`: index in the batch, class, corners in pixels of the input."""

    def __init__(self, network: YOLOv3) -> None:
        self._network = network
        self._priors: dict[object, Tensor] = {}

    def _assign(self, outputs: list[Tensor], targets: Tensor) -> tuple[Tensor, Tensor]:
        """Pair each box with every anchor of about its size in its centre's cell. Return the indices of both."""
        sizes, centres = targets[:, 4:] - targets[:, 2:4], (targets[:, 4:] + targets[:, 2:4]) / 2
        ratios = (sizes[:, None, None] / self._network.anchors.to(sizes.device)).log().abs().amax(3)  # [boxes, 3, 3]
        limit = ratios.amin((1, 2), keepdim=True).clamp(min=torch.tensor(MAX_ANCHOR_RATIO).log().item())
        boxes, chosen, offset = [], [], 0
        for scale, (output, stride) in enumerate(zip(outputs, STRIDES, strict=True)):
            rows, columns = output.shape[2:]
            box, anchor = (ratios <= limit)[:, scale].nonzero(as_tuple=True)
            x, y = (centres[box] / stride).long().unbind(1)
            boxes.append(box)
            chosen.append(offset + (y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)) * 3 + anchor)
            offset += rows * columns * 3
        return torch.cat(boxes), torch.cat(chosen)

    def loss(self, outputs: list[Tensor], targets: Tensor) -> Tensor:
        logits = candidates(outputs)
        if (key := (outputs[0].shape[2:], logits.device)) not in self._priors:
            self._priors[key] = self._network.priors(outputs).to(logits.device)
        priors = self._priors[key]
        box, chosen = self._assign(outputs, targets)
        image, classes, truth = targets[box, 0].long(), targets[box, 1].long(), targets[box, 2:]
        matched = logits[image, chosen]
        box_loss = complete_box_iou_loss(decode_boxes(matched, priors[chosen]), truth)
        class_loss = _binary(matched[:, 5:], F.one_hot(classes, logits.shape[2] - 5).float())

        with torch.no_grad():
            # A candidate that already fits an animal is not taught that nothing is there.
            counted = torch.ones_like(logits[..., 4])
            for index, predicted in enumerate(decode_boxes(logits, priors)):
                if len(animals := targets[targets[:, 0] == index, 2:]):
                    counted[index] = box_iou(predicted, animals).amax(1) < IGNORE_IOU
            counted[image, chosen] = 1
            # Objectness learns the quality of its box, so suppression keeps the best one.
            quality = torch.zeros_like(counted)
            quality[image, chosen] = (1 - box_loss).clamp(min=0.1)
        objectness_loss = (_binary(logits[..., 4], quality) * counted).sum()
        return (BOX_WEIGHT * box_loss.sum() + class_loss.sum() + objectness_loss) / len(logits)

    def sampled_loss(self, outputs: list[Tensor]) -> Tensor:
        logits = candidates(outputs)
        drawn = logits.detach()[..., 4:].sigmoid().bernoulli()
        # Box coordinates count as Gaussian: their Fisher gradient is noise, where there is an object.
        where_present = (logits[..., :4] * torch.randn_like(logits[..., :4]) * BOX_WEIGHT).sum(2)
        where_present = where_present + _binary(logits[..., 5:], drawn[..., 1:]).sum(2)
        return (_binary(logits[..., 4], drawn[..., 0]) + where_present * drawn[..., 0]).sum() / len(logits)

    def imitation(self, outputs: list[Tensor], teacher_outputs: list[Tensor]) -> Tensor:
        student, teacher = candidates(outputs), candidates(teacher_outputs)
        scores = _binary(student[..., 4:], teacher[..., 4:].sigmoid())
        centres = (student[..., :2].sigmoid() - teacher[..., :2].sigmoid()).abs().sum(2)
        sizes = (student[..., 2:4] - teacher[..., 2:4]).abs().sum(2)
        where_present = (centres + BOX_WEIGHT * sizes + scores[..., 1:].sum(2)) * teacher[..., 4].sigmoid()
        return (scores[..., 0] + where_present).sum() / len(student)
