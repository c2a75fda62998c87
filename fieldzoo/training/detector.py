"""The LightningModule for boxes."""

import math
from functools import cached_property

from torch import Tensor
from torchmetrics.detection import MeanAveragePrecision

from fieldzoo.evaluation.detection import add_boxes, box_metric
from fieldzoo.runtime.images.boxes import LOWEST_SCORE, suppress, voted
from fieldzoo.training.module import TrainingModule
from fieldzoo.training.objectives import Objective
from fieldzoo.zoo.detector import Detector


class DetectorModule(TrainingModule):
    """Targets are `[boxes, 6]`: index in the batch, class, corners in pixels of the input. Its metric is `ap50_95`."""

    model: Detector
    metric: MeanAveragePrecision

    @cached_property
    def objective(self) -> Objective:
        return self.model.detection_network.objective()

    @property
    def metric_name(self) -> str:
        return "ap50_95"

    def make_metric(self) -> MeanAveragePrecision:
        return box_metric()

    def update_metric(self, scores: tuple[Tensor, ...], targets: Tensor) -> None:
        truth = targets.cpu().numpy()
        for index, (boxes, own) in enumerate(zip(*(part.float().cpu().numpy() for part in scores), strict=True)):
            found = suppress(boxes, own, [LOWEST_SCORE])[:100]
            found[:, 2:] = voted(found, boxes, own)
            add_boxes(self.metric, found, truth[truth[:, 0] == index, 1:])

    def compute_metric(self) -> float:
        if not any(map(len, self.metric.groundtruth_labels)):
            return math.nan
        return max(0.0, float(self.metric.compute()["map"]))  # it is -1 where nothing was found
