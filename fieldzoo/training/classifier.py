"""The LightningModule for sound, tables and anything else that is sorted into classes."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.classification import MulticlassAccuracy
from torchmetrics.functional.classification import binary_average_precision
from torchmetrics.utilities import dim_zero_cat

from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.training.module import TrainingModule
from fieldzoo.training.objectives import Exclusive, ExclusiveOrNone, Framewise, Objective, SquaredTanh, Uncertain

TRUST_GROWS = 0.25, 0.5  # between these fractions of the steps, the model starts to judge weak labels by its own scores


class MacroAveragePrecision(Metric):
    """Over the classes that are both present and absent. torchmetrics' own counts the others too, and needs two."""

    scores: list[Tensor]
    truth: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        for name in ("scores", "truth"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, scores: Tensor, truth: Tensor) -> None:
        self.scores.append(scores.float())
        self.truth.append((truth > 0.5).long())

    def compute(self) -> Tensor:
        columns = zip(dim_zero_cat(self.scores).T, dim_zero_cat(self.truth).T, strict=True)
        known = [
            float(binary_average_precision(own, truth)) for own, truth in columns if truth.any() and not truth.all()
        ]
        return torch.tensor(known).mean()


def _best_or_none(probabilities: Tensor) -> Tensor:
    """The likeliest class. What the probabilities leave of one counts as a further class, "none"."""
    return torch.cat([probabilities, 1 - probabilities.sum(1, keepdim=True)], 1).argmax(1)


def objective_of(info: ModelInfo) -> Objective:
    objective: Objective
    if info.multilabel:
        objective = Uncertain()
    elif info.recipe["loss"] == "squared_tanh":
        objective = SquaredTanh()
    else:
        objective = ExclusiveOrNone() if info.abstains else Exclusive()
    return Framewise(objective) if info.scores_frames else objective


class ClassifierModule(TrainingModule):
    """Targets are `[batch, classes]`. Its metric is `macro_ap` where scores are independent, otherwise `accuracy`."""

    @cached_property
    def objective(self) -> Objective:
        return objective_of(self.model.info)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if isinstance(objective := getattr(self.objective, "objective", self.objective), Uncertain):
            objective.trust = float(np.interp(self.global_step / self.planned_steps, TRUST_GROWS, (0, 1)))

    @property
    def metric_name(self) -> str:
        return "macro_ap" if self.model.info.multilabel else "accuracy"

    def make_metric(self) -> Metric:
        if self.model.info.multilabel:
            return MacroAveragePrecision()
        return MulticlassAccuracy(len(self.model.labels) + 1, average="micro", validate_args=False)

    def update_metric(self, scores: tuple[Tensor, ...], targets: Tensor) -> None:
        assert self.metric is not None
        pair = (scores[0].float(), targets)
        self.metric.update(*(pair if self.model.info.multilabel else map(_best_or_none, pair)))
