"""A model's results on a set of examples, and how sure we can be of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fieldzoo.datamodules.items import Item
from fieldzoo.datamodules.splits import bundles

DEFAULT_THRESHOLD = 0.5
MIN_EVENTS = 5  # fewer cannot choose a threshold
MIN_GROUPS = 5  # fewer cannot give an interval


class Mistake(NamedTuple):
    source: str
    truth: str
    prediction: str
    picture: Image.Image | None


class Outcome:
    """Results come in units: clips, images or rows. `owners` holds each unit's item."""

    metric: str
    owners: list[Item]
    resamples = 200

    def measure(self, units: np.ndarray) -> float:
        """The headline metric on the given units, which may repeat."""
        raise NotImplementedError

    def choose_thresholds(self) -> list[float | None]:
        """None for a class with too few events."""
        raise NotImplementedError

    def details(self, thresholds: list[float]) -> dict[str, Any]:
        raise NotImplementedError

    def mistakes(self, thresholds: list[float], count: int) -> list[Mistake]:
        raise NotImplementedError

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Recall and precision of each class, where scores are independent."""
        return {}

    @property
    def value(self) -> float:
        return self.measure(np.arange(len(self.owners)))

    def _groups(self) -> list[np.ndarray]:
        group_of = {item: number for number, group in enumerate(bundles(list(set(self.owners)))) for item in group}
        numbers = np.array([group_of[item] for item in self.owners])
        return np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])

    def _resampled(self, groups: list[np.ndarray]) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(0)
        for _ in range(self.resamples):
            yield np.concatenate([groups[index] for index in rng.integers(len(groups), size=len(groups))])

    def interval(self, measure: Any = None) -> list[float] | None:
        """The 95% bootstrap interval over groups, of the headline metric or of another measure of units."""
        if len(groups := self._groups()) < MIN_GROUPS:
            return None
        return np.percentile(list(map(measure or self.measure, self._resampled(groups))), [2.5, 97.5]).tolist()

    def drop_to(self, other: "Outcome") -> tuple[float, float]:
        """How much worse `other` is on the same units, and the 5th percentile of that in a paired bootstrap."""
        groups = self._groups()
        groups = groups if len(groups) >= MIN_GROUPS else list(np.arange(len(self.owners))[:, None])
        drops = [self.measure(units) - other.measure(units) for units in self._resampled(groups)]
        return self.value - other.value, float(np.percentile(drops, 5))

    def summary(self, thresholds: list[float]) -> dict[str, Any]:
        counts = {"examples": len(self.owners), "groups": len(self._groups())}
        return {
            "metric": self.metric,
            self.metric: self.value,
            "interval": self.interval(),
            **counts,
            **self.details(thresholds),
        }


def precision_recall_f1(hits: float, predicted: float, actual: float) -> dict[str, float | None]:
    """A figure with nothing to be measured on is None."""
    return {
        "precision": hits / predicted if predicted else None,
        "recall": hits / actual if actual else None,
        "f1": 2 * hits / (predicted + actual) if actual else None,
    }


def best_threshold(grid: np.ndarray, merit: np.ndarray) -> float:
    """The middle of the best plateau, which is the least likely to be luck."""
    best = grid[merit >= merit.max() - 1e-9]
    return round(float(best[len(best) // 2]), 3)
