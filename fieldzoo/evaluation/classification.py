"""Accuracy where classes exclude each other; average precision where they do not."""

from typing import Any

import numpy as np
import torch
from torchmetrics.functional.classification import (
    binary_precision_recall_curve,
    multiclass_confusion_matrix,
    multilabel_auroc,
    multilabel_average_precision,
)

from fieldzoo.datamodules.base import Data
from fieldzoo.datamodules.items import Item
from fieldzoo.evaluation.outcome import MIN_EVENTS, Mistake, Outcome, best_threshold, precision_recall_f1
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor

# A threshold that a small validation set pushed below this would fire on noise.
THRESHOLDS = np.arange(0.3, 0.951, 0.01).round(2)


def _per_class(metric: Any, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    if not truth.shape[1]:
        return np.zeros(0)
    twice = (torch.from_numpy(np.tile(array, 2 if truth.shape[1] == 1 else 1)) for array in (scores, truth.astype(int)))
    return metric(*twice, max(2, truth.shape[1]), average=None, validate_args=False).numpy()[: truth.shape[1]]


class ClassOutcome(Outcome):
    def __init__(self, info: ModelInfo, owners: list[Item], scores: np.ndarray, truth: np.ndarray) -> None:
        """`scores` and `truth` are `[units, classes]`."""
        self.info, self.owners, self.scores, self.truth = info, owners, scores.astype(np.float32), truth > 0.5
        self.metric = "macro_ap" if info.multilabel else "accuracy"

    def measure(self, units: np.ndarray) -> float:
        scores, truth = self.scores[units], self.truth[units]
        if not self.info.multilabel:
            return float((scores.argmax(axis=1) == truth.argmax(axis=1)).mean())
        present = truth.any(axis=0)
        return float(
            _per_class(multilabel_average_precision, scores[:, present], truth[:, present]).sum()
            / max(1, present.sum())
        )

    def choose_thresholds(self) -> list[float | None]:
        """The best F1 for each class."""
        if not self.info.multilabel:
            return [0.0] * len(self.info.labels)
        chosen: list[float | None] = []
        for scores, truth in zip(self.scores.T, self.truth.T, strict=True):
            predicted = scores >= THRESHOLDS[:, None]
            f1 = 2 * (predicted & truth).sum(axis=1) / (predicted.sum(axis=1) + truth.sum()).clip(1)
            chosen.append(best_threshold(THRESHOLDS, f1) if truth.sum() >= MIN_EVENTS and f1.any() else None)
        return chosen

    def _predicted(self, thresholds: list[float]) -> np.ndarray:
        if self.info.multilabel:
            return self.scores >= np.array(thresholds)
        return self.scores.argmax(axis=1)[:, None] == np.arange(len(self.info.labels))

    def details(self, thresholds: list[float]) -> dict[str, Any]:
        labels, predicted = self.info.labels, self._predicted(thresholds)
        counts = zip(
            *((array).sum(axis=0).tolist() for array in (predicted & self.truth, predicted, self.truth)), strict=True
        )
        classes: dict[str, Any] = {
            label: {"examples": count[2], **precision_recall_f1(*count)}
            for label, count in zip(labels, counts, strict=True)
        }
        if not self.info.multilabel:
            said, true = (torch.from_numpy(array.argmax(axis=1)) for array in (self.scores, self.truth))
            return {"classes": classes, "confusion": multiclass_confusion_matrix(said, true, len(labels)).tolist()}
        for index, label in enumerate(labels):
            scores, truth = self.scores[:, [index]], self.truth[:, [index]]
            ap = float(_per_class(multilabel_average_precision, scores, truth)[0]) if truth.any() else None
            classes[label] |= {"ap": ap, "threshold": thresholds[index]}
        both = self.truth.any(axis=0) & ~self.truth.all(axis=0)
        areas = _per_class(multilabel_auroc, self.scores[:, both], self.truth[:, both])
        return {"macro_auc": float(areas.mean()) if both.any() else None, "classes": classes}

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        curves = {}
        for label, scores, truth in zip(self.info.labels, self.scores.T, self.truth.T, strict=True):
            if self.info.multilabel and truth.any():
                precision, recall, _ = binary_precision_recall_curve(torch.tensor(scores), torch.tensor(truth).int())
                curves[label] = list(zip(recall.tolist(), precision.tolist(), strict=True))[:: len(recall) // 200 + 1]
        return curves

    def _show(self, unit: int) -> tuple[str, Any]:
        return f"line {getattr(self.owners[unit], 'line', '')}", None

    def mistakes(self, thresholds: list[float], count: int) -> list[Mistake]:
        predicted, labels = self._predicted(thresholds), np.array(self.info.labels)
        badness = (np.abs(self.scores - self.truth) * (predicted != self.truth)).max(axis=1)
        found = []
        for unit in np.argsort(-badness, kind="stable")[: min(count, np.count_nonzero(badness))]:
            said = [f"{labels[index]} ({self.scores[unit, index]:.2f})" for index in np.flatnonzero(predicted[unit])]
            source, picture = self._show(unit)
            found.append(
                Mistake(source, ", ".join(labels[self.truth[unit]]) or "nothing", ", ".join(said) or "nothing", picture)
            )
        return found


def score_rows(model: Predictor, data: Data[Any], items: list[Any]) -> ClassOutcome:
    owners, inputs, targets = zip(*data.examples(items), strict=True)
    return ClassOutcome(model.info, list(owners), model.infer(np.stack(inputs))[0], np.stack(targets))
