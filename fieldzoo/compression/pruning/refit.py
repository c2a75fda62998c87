"""Repair a pruned network by least squares, layer by layer, with no backward pass."""

import math
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from greenlet import getcurrent, greenlet
from torch import Tensor, nn
from torch.nn import functional as F

from fieldzoo.compression.inputs import pieces
from fieldzoo.compression.pruning.junctions import Junction, Place, find_junctions, visiting
from fieldzoo.compression.pruning.regression import MAX_ROWS, Ridge
from fieldzoo.compression.tracing import channel_axis, hooked
from fieldzoo.training.speed import release_freed_memory
from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import NORMS

MAX_ACTIVATION = 35 * 10**6  # values at one junction, for all the examples that it is fitted on
CHUNK_VALUES = 4 * 10**6  # of one pass: the system would have to clear fresh memory for each larger tensor
CHANNELS_AT_ONCE = 256  # of those that are solved for, to bound the memory
ROWS_PER_UNKNOWN = 8


def _rows(layer: nn.Module, maps: Tensor) -> Tensor:
    axis = channel_axis(layer)
    return maps.movedim(axis, -1).reshape(-1, maps.shape[axis])


def _patches(layer: Any, maps: Tensor, rows: Tensor) -> Tensor:
    """[rows, inputs x taps]: what the layer sees at the given output positions"""
    if isinstance(layer, nn.Linear):
        return _rows(layer, maps)[rows]
    if any(layer.padding):
        maps = F.pad(maps, [pad for pad in layer.padding[::-1] for _ in range(2)])
    for axis, (kernel, stride, dilation) in enumerate(
        zip(layer.kernel_size, layer.stride, layer.dilation, strict=True)
    ):
        maps = maps.unfold(2 + axis, (kernel - 1) * dilation + 1, stride)[..., ::dilation]
    spatial = len(layer.kernel_size)
    view = maps.movedim(1, 1 + spatial)  # [examples, *positions, inputs, *taps]
    return view[torch.unravel_index(rows, view.shape[: 1 + spatial])].flatten(1)


def _slope(norm: Any) -> Tensor:
    return (norm.weight if norm.affine else 1) / (norm.running_var + norm.eps).sqrt()


class _Pass(greenlet):
    """A forward pass of some examples, which waits at each junction while its layers are repaired."""

    def __init__(self, network: nn.Module, inputs: Any, ahead: set[str]) -> None:
        """`ahead` names the layers that are still to be repaired."""
        super().__init__(lambda: network(inputs))
        self.ahead = ahead
        self.calls: Counter[tuple[str, bool]] = Counter()
        self.given: dict[str, Tensor] = {}  # what those layers took
        self.value = torch.empty(0)  # at the junction

    def run_to(self, junction: Junction) -> None:
        self.goal, self.value = junction.place, torch.empty(0)
        self.switch()

    def close(self) -> None:
        """A waiting greenlet is never collected."""
        self.throw()

    @staticmethod
    def see(name: str, leaves: bool, tensor: Tensor) -> None:
        self: Any = getcurrent()
        place = Place(name, leaves, self.calls[name, leaves])
        self.calls[name, leaves] += 1
        if not leaves and name in self.ahead:
            self.given[name] = tensor
        if place == self.goal:
            self.value = tensor
            self.parent.switch()


def _pausing(network: nn.Module, junctions: list[Junction]) -> Any:
    names = {name for junction in junctions for name in (junction.place.module, *junction.layers)}
    return visiting(network, names, _Pass.see)


class _Sample(NamedTuple):
    """The teacher's values at some positions of one junction, for one chunk of examples."""

    rows: Tensor
    mean: Tensor
    departures: Tensor  # in bfloat16, to halve the memory


def _adjust(layer: Any, norm: Any, change: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """Change a layer so that its junction gains that weight and offset. Return those that it really gains."""
    slope = _slope(norm) if norm else torch.ones_like(offset)
    inverse = slope / (slope.square() + 1e-6 * slope.square().mean() + 1e-20)  # a silent channel stays so
    change, offset = change * inverse[:, None], offset * inverse
    layer.weight += change.view(layer.weight.shape)
    if layer.bias is None:
        norm.running_mean -= offset
    else:
        layer.bias += offset
    return (change * slope[:, None]).view(layer.weight.shape), offset * slope


class Refit:
    """Remembers the teacher's values at sampled positions of every junction, and fits students to them.

    Late layers have the most unknowns and the smallest maps, so more examples join as the maps shrink.
    """

    def __init__(self, teacher: nn.Module, examples: Any) -> None:
        self._junctions = find_junctions(teacher, examples)
        self._activations = {
            own.activation: teacher.get_submodule(own.activation) for own in self._junctions if own.activation
        }
        sizes = [junction.shape.numel() for junction in self._junctions]
        counts = [min(len(examples), max(8, MAX_ACTIVATION // max(sizes[first:]))) for first in range(len(sizes))]
        self._is_large = max(sizes, default=0) * len(examples) > MAX_ACTIVATION
        self._first = examples[: min(counts, default=len(examples))]
        size = max(2, CHUNK_VALUES // max(sizes, default=1))
        self._chunks = pieces(examples[: max(counts, default=0)], size)
        self._samples: dict[Place, list[_Sample]] = defaultdict(list)
        with evaluating(teacher), _pausing(teacher, self._junctions):
            for number, chunk in enumerate(self._chunks):
                with closing(_Pass(teacher, chunk, set())) as own:
                    for junction, count in zip(self._junctions, counts, strict=True):
                        if number * size < count:
                            own.run_to(junction)
                            self._record(teacher, junction, own.value, len(chunk) / count)

    def _record(self, teacher: nn.Module, junction: Junction, maps: Tensor, fraction: float) -> None:
        layers: list[Any] = list(map(teacher.get_submodule, junction.layers))
        wanted = max(MAX_ROWS, ROWS_PER_UNKNOWN * sum(layer.weight[0].numel() for layer in layers))
        values = _rows(layers[0], maps)
        rows = torch.randperm(len(values))[: math.ceil(wanted * fraction)].sort().values.to(values.device)
        mean = (values := values[rows]).mean(0)
        self._samples[junction.place].append(_Sample(rows, mean, (values - mean).bfloat16()))

    def __call__(self, student: nn.Module, kept: dict[str, Tensor], thorough: bool = True) -> None:
        """Solve each junction in turn, on what the repaired layers give it.

        Unless it is `thorough`, it uses fewer examples, and takes no account of activations.
        """
        modules = dict(student.named_modules())
        junctions = [own for own in self._junctions if {own.place.module, *own.layers} <= modules.keys()]
        ahead = {name for junction in junctions for name in junction.layers}
        chunks = self._chunks[: None if thorough else 2 * min(map(len, self._samples.values()), default=0)]
        with evaluating(student), _pausing(student, junctions), ExitStack() as stack:
            passes = [stack.enter_context(closing(_Pass(student, chunk, ahead))) for chunk in chunks]
            for junction in junctions:
                for own in (present := passes[: len(self._samples[junction.place])]):
                    own.run_to(junction)
                self._solve(junction, modules, present, kept[next(iter(junction.layers))], thorough)
                ahead.difference_update(junction.layers)
                if self._is_large:
                    release_freed_memory()

    def _solve(
        self, junction: Junction, modules: dict[str, Any], passes: list[_Pass], channels: Tensor, thorough: bool
    ) -> None:
        layers, samples = [modules[name] for name in junction.layers], self._samples[junction.place][: len(passes)]
        widths, lengths = [layer.weight[0].numel() for layer in layers], [len(sample.rows) for sample in samples]
        patches = passes[0].value.new_empty(sum(lengths), sum(widths))
        values, targets = patches.new_empty(2, sum(lengths), len(channels))
        for own, sample, end in zip(passes, samples, accumulate(lengths), strict=True):
            part = slice(end - len(sample.rows), end)
            patches[part] = torch.cat([_patches(modules[x], own.given[x], sample.rows) for x in junction.layers], 1)
            values[part] = _rows(layers[0], own.value)[sample.rows]
            targets[part] = sample.mean[channels] + sample.departures[:, channels]
        ridge = Ridge(patches)

        def solve(values: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
            if not (thorough and junction.activation):
                return ridge.solve(targets - values)
            wanted = self._activations[junction.activation].forward(targets.clone())
            return ridge.solve_through(modules[junction.activation].forward, values, targets - values, wanted)

        solved = map(solve, values.split(CHANNELS_AT_ONCE, 1), targets.split(CHANNELS_AT_ONCE, 1))
        change, offset = map(torch.cat, zip(*solved, strict=True))
        for (name, norm), layer, share in zip(junction.layers.items(), layers, change.split(widths, 1), strict=True):
            gain = _adjust(layer, modules[norm] if norm else None, share, offset / len(layers))
            apply = F.linear if isinstance(layer, nn.Linear) else layer._conv_forward
            for own in passes:
                own.value += apply(own.given.pop(name), *gain)

    def restate_norms(self, student: nn.Module) -> None:
        """Give each BatchNorm the statistics of its new input, and the scale and shift that keep its output.

        Training uses a batch's own statistics, and would otherwise undo the repair in its first step.
        """

        def restate(norm: Any, inputs: tuple[Tensor, ...]) -> None:
            variance, mean = torch.var_mean(_rows(norm, inputs[0]), 0)
            slope = _slope(norm)
            norm.bias += slope * (mean - norm.running_mean)
            norm.weight.copy_(slope * (variance + norm.eps).sqrt())
            norm.running_mean.copy_(mean)
            norm.running_var.copy_(variance)

        norms = (
            norm for norm in student.modules() if isinstance(norm, NORMS) and norm.affine and norm.track_running_stats
        )
        with evaluating(student), hooked(norm.register_forward_pre_hook(restate) for norm in norms):
            student(self._first)
