"""Which scores count as detections."""

from collections.abc import Iterator

import numpy as np

from fieldzoo.runtime.metadata import ModelInfo


def names_a_class(scores: np.ndarray) -> np.ndarray:
    """For `[rows, classes]` that exclude each other: whether the best beats what the scores leave for "none"."""
    return scores.max(axis=1) > 1 - scores.sum(axis=1)


def passing(scores: np.ndarray, info: ModelInfo, threshold: float | None) -> Iterator[tuple[int, str, float]]:
    """Yield row, label and score for each of `[rows, classes]` that counts as a detection.

    Where classes exclude each other and no threshold is given, that is each row's best class, unless "none" is better.
    """
    if threshold is None and not info.multilabel:
        rows = np.flatnonzero(names_a_class(scores))
        classes = scores[rows].argmax(axis=1)
    else:
        rows, classes = np.nonzero(scores >= np.asarray(info.thresholds if threshold is None else threshold))
    for row, index, score in zip(rows.tolist(), classes.tolist(), scores[rows, classes].tolist(), strict=True):
        yield row, info.labels[index], float(f"{score:.6g}")
