"""Choose the range of each int8 activation."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

KEPT_PER_EXAMPLE = 1024
SIGMOID_FLOOR = -8.0  # below it a sigmoid, and SiLU with it, is zero to within a step of int8
Ranges = dict[str, tuple[float, float]]
Calibration = Callable[..., Ranges]


def clipped_range(values: np.ndarray, extremes: tuple[float, float]) -> tuple[float, float]:
    """The range with the least squared error: clipping a rare outlier buys finer steps for everything else."""
    shares = np.geomspace(1, 0.05, 24)
    lows, highs = min(extremes[0], 0) * shares, max(extremes[1], 1e-6) * shares
    below = np.array([np.square(values[values < low] - low).sum() for low in lows])
    above = np.array([np.square(values[values > high] - high).sum() for high in highs])
    rounding = np.count_nonzero(values) * ((highs - lows[:, None]) / 255) ** 2 / 12
    low, high = np.unravel_index(np.argmin(below[:, None] + above + rounding), rounding.shape)
    return float(lows[low]), float(highs[high])


def activation_ranges(
    runs: Iterable[Mapping[str, np.ndarray]], before_sigmoid: Collection[str], exact: Collection[str]
) -> Ranges:
    """`runs` holds every tensor of the float graph, for one example at a time. Those in `exact` are not clipped."""
    rng = np.random.default_rng(0)
    samples: dict[str, list[np.ndarray]] = defaultdict(list)
    extremes: Ranges = defaultdict(lambda: (0.0, 0.0))
    for tensors in runs:
        for name, tensor in tensors.items():
            values = (
                tensor.ravel().clip(SIGMOID_FLOOR) if name in before_sigmoid and name not in exact else tensor.ravel()
            )
            extremes[name] = min(extremes[name][0], float(values.min())), max(extremes[name][1], float(values.max()))
            samples[name].append(
                values[rng.integers(len(values), size=KEPT_PER_EXAMPLE)]
                if len(values) > KEPT_PER_EXAMPLE
                else values.copy()
            )
    ranges = {
        name: extremes[name] if name in exact else clipped_range(np.concatenate(values), extremes[name])
        for name, values in samples.items()
    }
    # XNNPACK refuses an operator whose scales lie too far apart, as those of a dead layer would.
    narrowest = float(np.median([high - low for low, high in ranges.values()])) / 200
    return {name: (low, max(high, low + narrowest)) for name, (low, high) in ranges.items()}


def arbitrary_ranges(
    runs: Iterable[Mapping[str, np.ndarray]], before_sigmoid: Collection[str], exact: Collection[str]
) -> Ranges:
    """For a file that is only timed and weighed."""
    return dict.fromkeys(next(iter(runs)), (-4.0, 4.0))
