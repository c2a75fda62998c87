"""Spend part of a budget on a smaller input, where that loses less than removing more channels does."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial

from torch import Tensor, nn

from fieldzoo.compression.tracing import positions, runs_like, watching
from fieldzoo.training.speed import in_fast_layout
from fieldzoo.zoo.shape import ResizingConv2d, resize_input

SMALLEST_SIDE = 64  # of the input's longer side, after resizing
# A quick trial overstates what pruning loses, so a smaller input must lose less than this fraction of that.
CLEAR_GAIN = 0.8


def resized(network: nn.Module, example: Tensor, scale: float) -> nn.Module:
    """A copy whose first layer shrinks its input, or shrinks it further."""
    copy = deepcopy(network)
    if scale < 1:
        first = copy.get_submodule(next(iter(positions(copy, example))))
        resize_input(first, scale * getattr(first, "scale", 1))
    return copy


def possible_scales(network: nn.Module, example: Tensor, suits: Callable[[nn.Module], bool]) -> list[float]:
    """Ascending, from one half: those below one at which the network runs as before, and its copy `suits`."""
    first = next(iter(positions(network, example)), "")
    if type(layer := network.get_submodule(first)) not in (nn.Conv2d, ResizingConv2d):
        return []
    sides: list[int] = []
    with watching(network, [first], lambda _, given, __: sides.append(max(given.shape[-2:]))):
        if_it_runs = runs_like(network, example)
    side = round(sides[0] * getattr(layer, "scale", 1))
    step = 2 ** int(math.log2(max(8, side / 8)))  # strided layers halve such sides evenly
    smallest = math.ceil(max(SMALLEST_SIDE, side / 2) / step) * step
    scales = [own / side for own in range(smallest, side, step)]
    copies = (if_it_runs(partial(resized, network, example, scale)) for scale in scales)
    return [scale for scale, copy in zip(scales, copies, strict=True) if copy is not None and suits(copy)]


def best_scale(
    network: nn.Module,
    example: Tensor,
    scales: Sequence[float],
    distance: Callable[[nn.Module], float],
    trial: Callable[[float], nn.Module],
) -> float:
    """`trial` prunes quickly at a scale. That still takes long, so it is spared where the scale alone loses more."""
    best, least = 1.0, CLEAR_GAIN * distance(trial(1.0))
    for scale in scales:
        alone = distance(in_fast_layout(resized(network, example, scale), example))
        if alone < least and (loss := distance(trial(scale))) < least:
            best, least = scale, loss
        elif best < 1:
            break
    return best
