"""From a detector's candidates to final boxes. Boxes are x1, y1, x2, y2."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SUPPRESSION_IOU = 0.6
LOWEST_SCORE = 0.005  # of the boxes that average precision is measured on
LOWEST_VOTE = 0.02
MAX_CANDIDATES, MAX_BOXES = 3000, 300


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[n, 4], [m, 4] -> [n, m]"""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return shared / (areas[0][:, None] + areas[1] - shared + 1e-9)


def suppress(boxes: np.ndarray, scores: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """Non-maximum suppression per class: [n, 4], [n, classes] -> [kept, 6] as class, score, box; best first."""
    rows, classes = np.nonzero(scores >= np.asarray(thresholds, np.float32))
    order = np.argsort(-scores[rows, classes], kind="stable")[:MAX_CANDIDATES]
    rows, classes = rows[order], classes[order]
    candidates = np.column_stack([classes, scores[rows, classes], boxes[rows]])
    kept: list[np.ndarray] = []
    while len(candidates) and len(kept) < MAX_BOXES:
        best, candidates = candidates[0], candidates[1:]
        kept.append(best)
        overlapping = iou(best[None, 2:], candidates[:, 2:])[0] > SUPPRESSION_IOU
        candidates = candidates[~(overlapping & (candidates[:, 0] == best[0]))]
    return np.array(kept).reshape(-1, 6)


def voted(kept: np.ndarray, boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[kept, 4]: each box that `suppress` kept, averaged with the candidates that it overlaps, by squared score.

    The voters do not depend on the threshold, so a box is in the same place at any of them.
    """
    voters = scores.max(axis=1) >= LOWEST_VOTE
    boxes, votes = boxes[voters], scores[voters][:, kept[:, 0].astype(int)].T
    weights = np.square(votes) * (votes >= LOWEST_VOTE) * (iou(kept[:, 2:], boxes) > SUPPRESSION_IOU)
    total = weights.sum(axis=1, keepdims=True)
    return np.where(total > 0, weights @ boxes / total.clip(1e-30), kept[:, 2:])


class BoxRecord(NamedTuple):
    file: str
    frame: int
    label: str
    score: float
    x1: float
    y1: float
    x2: float
    y2: float
    time_s: float = 0.0


def box_records(file: str, frame: int, time_s: float, boxes: np.ndarray, labels: Sequence[str]) -> list[BoxRecord]:
    """`boxes` is `[n, 6]`: class, score, corners."""
    return [
        BoxRecord(file, frame, labels[int(index)], round(score, 6), *(round(x, 2) for x in (x1, y1, x2, y2)), time_s)  # type: ignore[call-arg]
        for index, score, x1, y1, x2, y2 in boxes.tolist()
    ]
