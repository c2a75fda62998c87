"""Spend part of a budget on a smaller input, where that loses less than removing more channels does."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from fieldzoo.compression.inputs import tensors_in
from fieldzoo.compression.tracing import positions, watching
from fieldzoo.zoo.model import evaluating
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


def possible_scales(network: nn.Module, example: Tensor) -> list[float]:
    """Ascending, from one half: those below one at which the network runs, and gives outputs of the same shapes."""
    first = next(iter(positions(network, example)), "")
    if type(layer := network.get_submodule(first)) not in (nn.Conv2d, ResizingConv2d):
        return []
    sides: list[int] = []

    def shapes(network: nn.Module) -> list[Any]:
        with evaluating(network), watching(network, [first], lambda _, given, __: sides.append(max(given.shape[-2:]))):
            return [output.shape for output in tensors_in(network(example[:1]))]

    def runs(scale: float) -> bool:
        try:
            return shapes(resized(network, example, scale)) == expected
        except (RuntimeError, IndexError, ValueError, AssertionError, TypeError):  # it is the user's own code
            return False

    expected = shapes(network)
    side = round(sides[0] * getattr(layer, "scale", 1))
    step = 2 ** int(math.log2(max(8, side / 8)))  # strided layers halve such sides evenly
    smallest = math.ceil(max(SMALLEST_SIDE, side / 2) / step) * step
    return [own / side for own in range(smallest, side, step) if runs(own / side)]


def best_scale(scales: Sequence[float], resizing: Callable[[float], float], pruning: Callable[[float], float]) -> float:
    """`resizing` gives the loss from a scale alone, and `pruning` that of a trial at it, which takes much longer."""
    best, least = 1.0, CLEAR_GAIN * pruning(1.0)
    for scale in scales:
        if resizing(scale) < least and (loss := pruning(scale)) < least:
            best, least = scale, loss
        elif best < 1:
            break
    return best
