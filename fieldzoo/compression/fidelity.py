"""How close a module's outputs stay to the original's."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from fieldzoo.datamodules.items import Item
from fieldzoo.evaluation.outcome import Outcome
from fieldzoo.training.objectives import Objective
from fieldzoo.zoo.model import evaluating


class Fidelity(Outcome):
    """The fraction of the variance of the original's outputs that is explained, as a mean over the output tensors."""

    metric = "r2"

    def __init__(self, outputs: list[np.ndarray], originals: list[np.ndarray], count: int) -> None:
        self.owners = [Item(Path(), digest=str(row)) for row in range(count)]
        errors = []
        for own, original in zip(outputs, originals, strict=True):
            squares = np.square(own - original, dtype=np.float64)
            by_example = squares.reshape(count, -1).mean(1) if squares.shape[:1] == (count,) else squares.mean()
            variance = original.var(0).mean() if original.ndim and len(original) > 1 else original.var()
            errors.append(np.broadcast_to(by_example / (variance + 1e-30), count))
        self._errors, self._first = np.mean(errors, axis=0), (outputs[0], originals[0])

    def measure(self, weights: np.ndarray) -> float:
        return 1 - float(np.average(self._errors, weights=weights))

    def figures(self) -> dict[str, Any]:
        """With `agreement` on the highest output, where there is a row of them for each example."""
        own, original = self._first
        figures = {"examples": len(self.owners), "r2": self.measure(np.ones(len(self.owners)))}
        if own.ndim == 2 and own.shape[1] > 1:
            figures["agreement"] = float(np.mean(own.argmax(1) == original.argmax(1)))
        return figures


def distance_from(teacher: nn.Module, batches: Sequence[Any], objective: Objective) -> Callable[[nn.Module], float]:
    """Measures a network's distillation loss, above that of the teacher itself."""

    def outputs(network: nn.Module) -> list[Any]:
        with evaluating(network):
            return [network(inputs) for inputs in batches]

    def loss(own: Iterable[Any]) -> float:
        return float(sum(map(objective.distillation_loss, own, wanted)))

    least = loss(wanted := outputs(teacher))
    return lambda network: loss(outputs(network)) - least
