"""What a network would cost at other widths, in MACs, parameters, milliseconds or megabytes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls
from torch import nn

from fieldzoo.compression.pruning.structure import Structure
from fieldzoo.compression.tracing import WEIGHTED, count_macs, count_parameters, is_dense, names_of, within
from fieldzoo.zoo.shape import NORMS

# Every cost is a weighted sum of these amounts of work, most of which are sums over the layers.
SUMS = ("fixed", "dense_macs", "grouped_macs", "activations", "gated_activations", "layers", "channels", "parameters")
WORK = (*SUMS, "peak")  # the most values that one layer takes and gives, which are in RAM together


def _sizes(layer: Any) -> tuple[int, int, int]:
    """Its outputs, the inputs of each, and its kernel's taps."""
    if isinstance(layer, NORMS):
        return layer.num_features, 0, 1
    if isinstance(layer, nn.Linear):
        return layer.out_features, layer.in_features, 1
    return layer.out_channels, layer.in_channels // layer.groups, math.prod(layer.kernel_size)


class Work:
    """Counts each kind of work as a function of the groups' widths, exactly, without touching the network."""

    def __init__(self, structure: Structure) -> None:
        network, groups = structure.network, structure.groups
        self.widths = np.array([group.width for group in groups], int)
        names = names_of(network, (*WEIGHTED, *NORMS))
        layers: list[Any] = [network.get_submodule(name) for name in names]
        row = {name: index for index, name in enumerate(names)}
        # [layers, groups]: how many of a layer's inputs or outputs go with one channel of a group
        self._per_input, self._per_output, self._dies_with = np.zeros((3, len(names), len(groups)))
        for column, group in enumerate(groups):
            for matrix, side in ((self._per_input, group.inputs), (self._per_output, group.outputs)):
                for name, (indices, _) in side.items():
                    matrix[row[name], column] = len(indices) / group.width
            self._dies_with[:, column] = [bool(group.block) and within(name, str(group.block)) for name in names]
        self._weighted = np.array([isinstance(layer, WEIGHTED) for layer in layers])
        self._dense = np.array(list(map(is_dense, layers)))
        self._outputs, self._inputs, self._taps = np.array(list(map(_sizes, layers))).reshape(-1, 3).T
        self._vectors = np.array([sum(p.ndim == 1 for p in layer.parameters(False)) for layer in layers])
        self._positions = np.array([structure.positions.get(name, 0) for name in names])
        self._input_positions = self._positions * [np.prod(getattr(layer, "stride", 1)) for layer in layers]
        # A gate computes at one position, but pools and scales the whole map that the layer before it made.
        self._gated = np.zeros(len(names))
        for name in (name for group in groups if group.block for name in group.inputs):
            if structure.positions.get(name) == 1:
                self._gated[row[name]] = next((p for p in self._positions[: row[name]][::-1] if p > 1), 0)
        # What lies outside these layers, as in attention or a GRU, counts as fixed.
        self._other_macs = self._other_parameters = 0.0
        own = self(self.widths)
        self._other_macs = count_macs(network, structure.example) - own @ prices_of("dense_macs", "grouped_macs")
        self._other_parameters = count_parameters(network) - own @ prices_of("parameters")

    def __call__(self, widths: np.ndarray) -> np.ndarray:
        """[groups] -> [kinds of work]"""
        alive = self._dies_with @ (widths == 0) == 0
        outputs = (self._outputs + self._per_output @ (widths - self.widths)) * alive
        inputs = (self._inputs + self._per_input @ (widths - self.widths)) * alive
        weights = outputs * inputs * self._taps
        macs = weights * self._positions
        amounts = [
            1,
            macs @ self._dense + self._other_macs,
            macs @ ~self._dense,
            outputs @ self._positions,
            outputs @ self._gated,
        ]
        parameters = weights.sum() + outputs @ self._vectors + self._other_parameters
        held = np.where(self._dense, inputs, outputs) * self._input_positions + outputs * self._positions
        peak = held[self._weighted].max(initial=0)
        return np.array([*amounts, (alive & self._weighted).sum(), outputs @ self._weighted, parameters, peak]).round()


@dataclass
class Limit:
    name: str  # as the user wrote it
    prices: np.ndarray  # of each kind of work
    amount: float


def prices_of(*kinds: str) -> np.ndarray:
    return np.array([kind in kinds for kind in WORK], float)


def fit_prices(probes: Sequence[Mapping[str, Any]], measure: str) -> np.ndarray:
    """The non-negative prices that best explain the probes' measured latency or size, in relative terms."""
    work = np.array([[probe["work"][kind] for kind in SUMS] for probe in probes], float)
    relative = work / np.array([probe[measure] for probe in probes])[:, None]
    scale = relative.max(axis=0).clip(1e-30)
    return np.append(nnls(relative / scale, np.ones(len(probes)))[0] / scale, 0)
