"""Measure latency on a machine that may be doing other things."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from fieldzoo.runtime.predictor import Predictor

Key = TypeVar("Key")


def best_times_ms(calls: Mapping[Key, Callable[[], object]], seconds_each: float = 0.5) -> dict[Key, float]:
    """The best of many calls of each. They take turns, so that a busy moment hits all of them alike."""
    rounds = 10
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for key, call in calls.items():
            deadline = time.perf_counter() + seconds_each / rounds
            while (start := time.perf_counter()) < deadline:
                call()
                best[key] = min(best[key], (time.perf_counter() - start) * 1000)
    return best


def latencies_ms(models: Mapping[Key, Predictor], seconds_each: float = 0.5) -> dict[Key, float]:
    """Time one segment, image or row through each model's graph."""
    rng = np.random.default_rng(0)
    inputs = {key: rng.random((1, *model.info.input_shape), np.float32) for key, model in models.items()}
    return best_times_ms({key: partial(model.infer, inputs[key]) for key, model in models.items()}, seconds_each)
