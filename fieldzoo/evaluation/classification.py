"""Accuracy where classes exclude each other; average precision where they do not."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torchmetrics.functional.classification import binary_auroc, binary_precision_recall_curve

from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.items import Item
from fieldzoo.evaluation.outcome import MIN_EVENTS, Mistake, Outcome, Sound, best_threshold, precision_recall_f1
from fieldzoo.evaluation.precision import threshold_at
from fieldzoo.runtime.analysis import batched
from fieldzoo.runtime.decisions import names_a_class
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor

# A threshold that a small validation set pushed below this would fire on noise.
THRESHOLDS = np.arange(0.3, 0.951, 0.01).round(2)
# With this many held-out items of background, thresholds rise until at most this fraction of them raises an alarm.
MIN_BACKGROUND, BACKGROUND_ALARMS, HIGHEST_FLOOR = 50, 0.01, 0.98


class Ranking:
    """One class's units from the highest score down, from which its average precision follows for any weights."""

    def __init__(self, scores: np.ndarray, truth: np.ndarray) -> None:
        self.order = np.argsort(-scores, kind="stable")
        self.is_hit = truth[self.order]
        falling = -scores[self.order]
        self.last_tied = falling.searchsorted(falling[self.is_hit], "right") - 1

    def precisions(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each true example: its weight, and the precision at its score with itself and without."""
        weights = weights[self.order]
        own, hits, said = weights[self.is_hit], *(w.cumsum()[self.last_tied] for w in (weights * self.is_hit, weights))
        others = said - own
        return own, hits / said, np.where(others > 1e-9, (hits - own) / others.clip(1e-9), 1)

    def average_precision(self, weights: np.ndarray) -> float:
        own, precisions, _ = self.precisions(weights)
        return float(np.average(precisions, weights=own))


class ClassOutcome(Outcome):
    def __init__(self, info: ModelInfo, owners: list[Item], scores: np.ndarray, truth: np.ndarray) -> None:
        """`scores` and `truth` are `[units, classes]`. Where classes exclude each other, zeros mean "none"."""
        self.info, self.owners, self.scores, self.truth = info, owners, scores.astype(np.float32), truth > 0.5
        self.metric = "macro_ap" if info.multilabel else "accuracy"

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        """Of the classes that can be measured. Where every unit holds a class, any ranking is perfect."""
        measurable = np.flatnonzero(self.truth.any(axis=0) & ~self.truth.all(axis=0)).tolist()
        return {kind: Ranking(self.scores[:, kind], self.truth[:, kind]) for kind in measurable}

    @cached_property
    def _is_right(self) -> np.ndarray:
        return (self._predicted([]) & self.truth).any(axis=1)

    def measure(self, weights: np.ndarray) -> float:
        if not self.info.multilabel:
            return float(np.average(self._is_right, weights=weights))
        precisions = [ranking.average_precision(weights) for ranking in self._rankings.values()]
        return sum(precisions) / len(precisions) if precisions else math.nan

    def bounds(self, weights: np.ndarray) -> tuple[float, float]:
        """With few examples of a class, AP runs high, since each counts as a hit at its own score.

        The lower end leaves that hit out, and goes a third further, as simulations of weak models need. Weights are
        not evened out by class, or a class with one example would seem to be known exactly.
        """
        if not self.info.multilabel:
            return super().bounds(weights)
        parts = [ranking.precisions(weights) for ranking in self._rankings.values()]
        shares = np.concatenate([own / len(own) for own, _, _ in parts])
        high, low = (np.average(np.concatenate([part[side] for part in parts]), weights=shares) for side in (1, 2))
        return float(low - (high - low) / 3), float(high)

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

    def thresholds_at(self, precision: float) -> list[float | None]:
        if not self.info.multilabel:
            return super().thresholds_at(precision)
        return [
            threshold_at(precision, scores, truth) for scores, truth in zip(self.scores.T, self.truth.T, strict=True)
        ]

    @cached_property
    def _background(self) -> list[list[int]]:
        """The units of each item that is known to hold nothing, not even a label outside the classes."""
        units: dict[Item, list[int]] = {}
        for unit, owner in enumerate(self.owners):
            if not (owner.labels or owner.is_model_labelled):
                units.setdefault(owner, []).append(unit)
        return list(units.values())

    def lowest_threshold(self) -> float:
        if not self.info.multilabel or len(self._background) < MIN_BACKGROUND:
            return 0.0
        highest = sorted((float(self.scores[units].max()) for units in self._background), reverse=True)
        return min(math.floor(highest[int(BACKGROUND_ALARMS * len(highest))] * 100 + 1) / 100, HIGHEST_FLOOR)

    def _predicted(self, thresholds: list[float]) -> np.ndarray:
        if self.info.multilabel:
            return self.scores >= np.array(thresholds)
        return (self.scores.argmax(axis=1)[:, None] == np.arange(len(self.info.labels))) & (self.scores > 0)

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
            unmeasured = [label for label in labels if not classes[label]["examples"]]
            confusion = self.truth.T.astype(int) @ predicted
            return {"unmeasured": unmeasured, "classes": classes, "confusion": confusion.tolist()}
        for index, label in enumerate(labels):
            ranking = self._rankings.get(index)
            ap = ranking.average_precision(np.ones(len(self.owners))) if ranking else None
            classes[label] |= {"ap": ap, "threshold": thresholds[index]}
        areas = [
            float(binary_auroc(torch.tensor(self.scores[:, kind]), torch.tensor(self.truth[:, kind]).int()))
            for kind in self._rankings
        ]
        unmeasured = [label for label in labels if classes[label]["ap"] is None]
        figures: dict[str, Any] = {"macro_auc": sum(areas) / len(areas) if areas else None}
        if len(labels) > 1 and (named := self.truth.any(axis=1)).any():
            figures["top_1"] = float(self.truth[named, self.scores[named].argmax(1)].mean())
        if self._background:
            alarms = sum(bool(predicted[units].any()) for units in self._background)
            figures |= {"background_items": len(self._background), "background_alarms": alarms}
        return figures | {"unmeasured": unmeasured, "classes": classes}

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        curves = {}
        for label, scores, truth in zip(self.info.labels, self.scores.T, self.truth.T, strict=True):
            if self.info.multilabel and truth.any():
                precision, recall, _ = binary_precision_recall_curve(torch.tensor(scores), torch.tensor(truth).int())
                curves[label] = list(zip(recall.tolist(), precision.tolist(), strict=True))[:: len(recall) // 200 + 1]
        return curves

    def _show(self, unit: int) -> tuple[str, Any, Sound | None]:
        """Where a unit comes from, its picture, and any sound."""
        raise NotImplementedError

    def mistakes(self, thresholds: list[float], count: int) -> list[Mistake]:
        predicted, labels = self._predicted(thresholds), np.array(self.info.labels)
        badness = (np.abs(self.scores - self.truth) * (predicted != self.truth)).max(axis=1)
        found = []
        for unit in np.argsort(-badness, kind="stable")[: min(count, np.count_nonzero(badness))]:
            said = [f"{labels[index]} ({self.scores[unit, index]:.2f})" for index in np.flatnonzero(predicted[unit])]
            source, picture, sound = self._show(unit)
            truth = ", ".join(labels[self.truth[unit]]) or "nothing"
            found.append(Mistake(source, truth, ", ".join(said) or "nothing", picture, sound))
        return found


class ExampleOutcome(ClassOutcome):
    """For data in which each item is one input of the model."""

    def __init__(self, model: Predictor, data: DataModule[Any], items: list[Any]) -> None:
        scores, truth = [], []
        for batch in batched(data.examples(items), data.settings.batch_size):
            inputs, targets = data.collate(batch)
            scores.append(model.infer(inputs.numpy())[0])
            truth.append(targets.numpy())
        found = np.concatenate(scores)
        if model.info.abstains:  # an item for which `predict` would report nothing is a miss
            found = found * names_a_class(found)[:, None]
        super().__init__(model.info, items, found, np.concatenate(truth))
        self._data = data

    def _show(self, unit: int) -> tuple[str, Any, None]:
        return self.owners[unit].name, self._data.picture(self.owners[unit]), None
