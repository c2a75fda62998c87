"""Results of a detector: average precision, and how well it counts."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchmetrics.detection import MeanAveragePrecision

from fieldzoo.configs.commands import Predict
from fieldzoo.datamodules.images.detection import DetectionDataModule
from fieldzoo.datamodules.images.pictures import Picture, boxed_picture
from fieldzoo.evaluation.outcome import MIN_EVENTS, Mistake, Outcome, best_threshold, precision_recall_f1
from fieldzoo.runtime.images.boxes import LOWEST_SCORE, iou
from fieldzoo.runtime.images.decoding import Frame, Letterbox
from fieldzoo.runtime.images.detection import DetectionAnalysis
from fieldzoo.runtime.predictor import Predictor

THRESHOLDS = np.arange(0.1, 0.901, 0.01).round(2)


def box_metric(**options: Any) -> MeanAveragePrecision:
    recalls = np.linspace(0, 1, 101).tolist()  # COCO's; torchmetrics' own are rounded to float32
    return MeanAveragePrecision(backend="faster_coco_eval", rec_thresholds=recalls, **options)


def add_boxes(metric: MeanAveragePrecision, found: np.ndarray, truth: np.ndarray) -> None:
    """Of one image: rows of class, score and corners, and rows of class and corners."""
    said, true = (torch.tensor(rows, device=metric.device).float() for rows in (found, truth))
    metric.update(
        [{"boxes": said[:, 2:], "scores": said[:, 1], "labels": said[:, 0].long()}],
        [{"boxes": true[:, 1:], "labels": true[:, 0].long()}],
    )


def _overlaps(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return iou(found[:, 2:], truth[:, 1:]) * (found[:, :1] == truth[:, 0])


def _matches(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each detection, best first, its IoU with the labelled box that it claims; 0 if there is none."""
    overlaps, claimed = _overlaps(found, truth), np.zeros(len(found))
    for row in range(len(found) if len(truth) else 0):
        if overlaps[row, column := overlaps[row].argmax()] >= 0.5:
            claimed[row] = overlaps[row, column]
            overlaps[:, column] = 0
    return claimed


class DetectionOutcome(Outcome):
    metric = "ap50_95"
    resamples = 50

    def __init__(self, model: Predictor, data: DetectionDataModule, pictures: list[Picture]) -> None:
        self.labels, self.owners, self._pictures = model.labels, list(pictures), pictures
        self._truth = [data.truth(picture, difficult=False) for picture in pictures]
        self._found, analysis = [], DetectionAnalysis(model, Predict(threshold=LOWEST_SCORE))
        for picture, truth in zip(pictures, self._truth, strict=True):
            # Cut back out of its cached square, the image is letterboxed again to the very same pixels.
            place = Letterbox(picture.size, data.side)
            (left, top), (width, height) = place.corner, place.fitted
            image = Image.fromarray(data.pixels(picture)[top : top + height, left : left + width])
            found, hard = (
                analysis.detect(Frame(0, 0, image, picture.size)),
                data.truth(picture, difficult=True),
            )
            is_excused = (_overlaps(found, hard) >= 0.5).any(axis=1) & (_matches(found, truth) == 0)
            self._found.append(found[~is_excused][:100])
        # [detections, 4]: image, class, score, IoU of its match
        self._all = np.concatenate(
            [
                np.column_stack([np.full(len(found), unit), found[:, :2], _matches(found, truth)])
                for unit, (found, truth) in enumerate(zip(self._found, self._truth, strict=True))
            ]
        )
        self._counts = np.array(
            [np.bincount(truth[:, 0].astype(int), minlength=len(self.labels)) for truth in self._truth]
        )

    def _precision(self, units: Any) -> np.ndarray:
        """[IoU from 0.5 to 0.95, recall from 0 to 1, class]; NaN for a class with no labelled box"""
        metric = box_metric(extended_summary=True, sync_on_compute=False)
        for unit in units:
            add_boxes(metric, self._found[unit], self._truth[unit])
        table = np.full((10, 101, len(self.labels)), np.nan)
        present = self._counts[units].any(axis=0)
        table[..., present] = 0
        if present.any() and any(len(self._found[unit]) for unit in units):
            result = metric.compute()
            table[..., result["classes"].reshape(-1).tolist()] = result["precision"][..., 0, -1].numpy()
            table[..., ~present] = np.nan
        return table

    def measure(self, weights: np.ndarray) -> float:
        units = np.repeat(np.arange(len(weights)), weights.astype(int))
        return float(np.nanmean(self._precision(units))) if self._counts[units].any() else math.nan

    def _weights(self, groups: int, rng: np.random.Generator) -> np.ndarray:
        """COCO's scorer knows no weights, so images are repeated."""
        return np.bincount(rng.integers(groups, size=groups), minlength=groups)

    def _counted(self, kind: int, threshold: float) -> np.ndarray:
        images = self._all[(self._all[:, 1] == kind) & (self._all[:, 2] >= threshold), 0]
        return np.bincount(images.astype(int), minlength=len(self.owners))

    def choose_thresholds(self) -> list[float | None]:
        """The least error in each class's count."""
        chosen: list[float | None] = []
        for kind, counts in enumerate(self._counts.T):
            errors = np.array([np.abs(self._counted(kind, threshold) - counts).mean() for threshold in THRESHOLDS])
            chosen.append(best_threshold(THRESHOLDS, -errors) if counts.sum() >= MIN_EVENTS else None)
        return chosen

    def details(self, thresholds: list[float]) -> dict[str, Any]:
        precision = self._precision(np.arange(len(self.owners)))
        classes, total = {}, np.zeros(len(self.owners))
        for kind, (label, threshold) in enumerate(zip(self.labels, thresholds, strict=True)):
            overlaps = self._all[(self._all[:, 1] == kind) & (self._all[:, 2] >= threshold), 3]
            counted, boxes = self._counted(kind, threshold), int(self._counts[:, kind].sum())
            total += counted
            classes[label] = {
                "boxes": boxes,
                **precision_recall_f1(int(np.count_nonzero(overlaps)), len(overlaps), boxes),
                "mean_iou": float(overlaps[overlaps > 0].mean()) if overlaps.any() else None,
                "ap50": float(precision[0, :, kind].mean()) if boxes else None,
                "ap50_95": float(precision[..., kind].mean()) if boxes else None,
                "count_error": float(np.abs(counted - self._counts[:, kind]).mean()),
                "threshold": threshold,
            }
        ap50 = float(np.nanmean(precision[0])) if self._counts.any() else None
        count_error = float(np.abs(total - self._counts.sum(axis=1)).mean())
        unmeasured = [label for label, figures in classes.items() if not figures["boxes"]]
        return {"ap50": ap50, "count_error": count_error, "unmeasured": unmeasured, "classes": classes}

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        precision = self._precision(np.arange(len(self.owners)))[0].T
        return {
            label: [(step / 100, value) for step, value in enumerate(values.tolist())]
            for label, values in zip(self.labels, precision, strict=True)
            if not np.isnan(values).any()
        }

    def mistakes(self, thresholds: list[float], count: int) -> list[Mistake]:
        shown = [found[found[:, 1] >= np.array(thresholds)[found[:, 0].astype(int)]] for found in self._found]
        pairs = zip(shown, self._truth, strict=True)
        errors = np.array(
            [len(found) + len(truth) - 2 * np.count_nonzero(_matches(found, truth)) for found, truth in pairs]
        )
        return [
            Mistake(
                self._pictures[unit].path.name,
                f"{len(self._truth[unit])} animals (green)",
                f"{len(shown[unit])} animals (yellow)",
                boxed_picture(self._pictures[unit], shown[unit]),
            )
            for unit in np.argsort(-errors, kind="stable")[: min(count, np.count_nonzero(errors))]
        ]
