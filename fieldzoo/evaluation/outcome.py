"""A model's results on a set of examples, and how sure we can be of them."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fieldzoo.datamodules.items import Item
from fieldzoo.datamodules.splits import group_numbers
from fieldzoo.runtime.errors import FieldzooError

NEEDS_TIMED_LABELS = "false_alarms_per_hour needs held-out recordings with Audacity or Raven labels"
MIN_EVENTS = 5  # fewer cannot choose a threshold
MIN_GROUPS = 5  # fewer cannot give an interval


class Sound(NamedTuple):
    wav: bytes
    start_s: float
    end_s: float
    rate: int


class Mistake(NamedTuple):
    source: str
    truth: str
    prediction: str
    picture: Image.Image | None
    sound: Sound | None = None  # that of the picture


class Outcome:
    """Results come in units: clips, images or rows. `owners` holds each unit's item."""

    metric: str
    owners: list[Item]
    resamples = 200

    def measure(self, weights: np.ndarray) -> float:
        """The headline metric, with a weight for each unit. NaN where there is nothing to measure it on."""
        raise NotImplementedError

    def bounds(self, weights: np.ndarray) -> tuple[float, float]:
        """What a resample says for the lower end of the interval, and for the upper."""
        return (value := self.measure(weights)), value

    def choose_thresholds(self) -> list[float | None]:
        """None for a class with too few events."""
        raise NotImplementedError

    def lowest_threshold(self) -> float:
        """Below it, background would raise too many alarms."""
        return 0.0

    def thresholds_for(self, false_alarms_per_hour: float) -> list[float | None]:
        raise FieldzooError(NEEDS_TIMED_LABELS)

    def thresholds_at(self, precision: float) -> list[float | None]:
        raise FieldzooError("min_precision is for a classifier whose scores are independent")

    def details(self, thresholds: list[float]) -> dict[str, Any]:
        raise NotImplementedError

    def mistakes(self, thresholds: list[float], count: int) -> list[Mistake]:
        raise NotImplementedError

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Recall and precision of each class, where scores are independent."""
        return {}

    @property
    def value(self) -> float:
        """NaN if it is unmeasured: a handful of examples from one source score whatever that source does."""
        if len(self.owners) < MIN_EVENTS and self._groups.max() == 0:
            return math.nan
        return self.measure(np.ones(len(self.owners)))

    @cached_property
    def _groups(self) -> np.ndarray:
        """Each unit's group, from 0."""
        return group_numbers(self.owners)

    def _weights(self, groups: int, rng: np.random.Generator) -> np.ndarray:
        """The Bayesian bootstrap, in which no rare class drops out of a resample."""
        return rng.exponential(size=groups)

    def _resampled(self, groups: np.ndarray) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(0)
        return (self._weights(groups.max() + 1, rng)[groups] for _ in range(self.resamples))

    def interval(
        self, measure: Callable[[np.ndarray], float] | None = None, top: float | None = 1
    ) -> list[float] | None:
        """The 95% interval over groups, of the headline metric or of another measure that runs from 0 to `top`."""
        estimate = measure(np.ones(len(self.owners))) if measure else self.value
        if (groups := self._groups.max() + 1) < MIN_GROUPS or math.isnan(estimate):
            return None
        draws = np.array([[measure(w)] * 2 if measure else self.bounds(w) for w in self._resampled(self._groups)])
        # As in the interval of Clopper and Pearson, one further group might have been all wrong, or all right.
        share = np.random.default_rng(1).beta(1, groups, len(draws)) * bool(top)
        low = np.nanpercentile(draws[:, 0] * (1 - share), 2.5)
        high = np.nanpercentile(draws[:, 1] * (1 - share) + share * (top or 0), 97.5)
        return [max(0.0, min(float(low), estimate)), max(float(high), estimate)]

    def drop_to(self, other: "Outcome") -> tuple[float, float]:
        """How much worse `other` is on the same units, and the 5th percentile of that in a paired bootstrap."""
        groups = self._groups if self._groups.max() + 1 >= MIN_GROUPS else np.arange(len(self.owners))
        drops = [self.measure(w) - other.measure(w) for w in (np.ones(len(groups)), *self._resampled(groups))]
        return drops[0], math.nan if math.isnan(drops[0]) else float(np.nanpercentile(drops[1:], 5))

    def summary(self, thresholds: list[float]) -> dict[str, Any]:
        counts = {"examples": len(self.owners), "groups": int(self._groups.max()) + 1}
        return {
            "metric": self.metric,
            self.metric: measured(self.value),
            "interval": self.interval(),
            **counts,
            **self.details(thresholds),
        }


def measured(value: float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else float(value)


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
