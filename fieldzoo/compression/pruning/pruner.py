"""Progressive pruning: measure importance, choose widths, cut, refit, and again."""

import math
from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from fieldzoo.compression.pruning.allocation import knapsack_widths, uniform_widths, width_options
from fieldzoo.compression.pruning.cost import Limit, Work
from fieldzoo.compression.pruning.importance import taylor_importance
from fieldzoo.compression.pruning.refit import Refit
from fieldzoo.compression.pruning.structure import Structure, unprunable_groups
from fieldzoo.compression.tracing import names_of, remove_unused, within
from fieldzoo.configs.compression import Pruning
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.training.objectives import Objective
from fieldzoo.zoo.shape import ACTIVATIONS, CONVOLUTIONS, SMOOTH_ACTIVATIONS, output_widths

SMALLEST_SHARE = 0.5  # of a group's width, that one round leaves


def _take(batches: Iterator[tuple[Tensor, Any]], samples: int) -> list[tuple[Tensor, Any]]:
    taken = [next(batches)]
    while sum(len(inputs) for inputs, _ in taken) < samples:
        taken.append(next(batches))
    return taken


class Pruner:
    """Makes narrower copies of a teacher, which it never changes."""

    def __init__(self, teacher: nn.Module, example: Tensor, settings: Pruning, ignored: Collection[str] = ()) -> None:
        """The layers in the `ignored` modules keep their outputs, and are not removed."""
        self.teacher, self.example, self.settings = deepcopy(teacher).eval(), example, settings
        self.step = settings.width_step if names_of(teacher, CONVOLUTIONS) else 1  # an MLP is too small to care
        self._ignored = frozenset(
            name for name in names_of(teacher, nn.Module) if any(within(name, own) for own in ignored)
        )
        self._whole = unprunable_groups(self.teacher, example) | self._ignored
        self.full_work = self.work_of(self.teacher)
        structure = self.structure(self.student())
        self.whole_layers, work = structure.whole_layers(), Work(structure)
        self.least_work = work(np.array([width_options(group, self.step)[0] for group in structure.groups], int))

    def structure(self, network: nn.Module) -> Structure:
        removing = self.settings.remove_blocks and self.settings.allocation == "knapsack"
        return Structure(network, self.example, removing, self._whole, self._ignored)

    def work_of(self, network: nn.Module) -> np.ndarray:
        work = Work(self.structure(network))
        return work(work.widths)

    def student(self) -> nn.Module:
        remove_unused(student := deepcopy(self.teacher), self.example)
        for name in names_of(student, SMOOTH_ACTIVATIONS) if self.settings.activation else []:
            student.set_submodule(name, ACTIVATIONS[str(self.settings.activation)]())
        return student

    def refuse_impossible(self, limits: Collection[Limit]) -> None:
        for limit in limits:
            least, full = limit.prices @ self.least_work, limit.prices @ self.full_work
            if least > limit.amount:
                raise FieldzooError(
                    f"{limit.name} cannot be met: the smallest possible is {least:,.{0 if least > 100 else 3}f}, "
                    f"which is {math.ceil(least / full * 1e4) / 1e4:g} of this model's"
                )

    def prune(
        self, limits: Collection[Limit], batches: Iterator[tuple[Tensor, Any]], objective: Objective
    ) -> nn.Module:
        """`batches` must not run out."""
        self.refuse_impossible(limits)
        settings, student = self.settings, self.student()
        prices, amounts = np.stack([limit.prices for limit in limits]), np.array([limit.amount for limit in limits])
        kept = {name: torch.arange(width) for name, width in output_widths(student).items()}
        refit = (
            Refit(self.teacher, [x for x, _ in _take(batches, settings.refit_samples)])
            if settings.refit_samples
            else None
        )
        if refit and settings.activation:
            refit(student, kept)
        # The steps are geometric in the part of the cost that pruning can remove.
        least = np.minimum(prices @ self.least_work, 0.9 * amounts)
        excess = np.maximum((prices @ self.full_work - least) / (amounts - least), 1)
        allocate = knapsack_widths if settings.allocation == "knapsack" else uniform_widths
        for number in trange(1, settings.rounds + 1, desc="Pruning", disable=None, leave=False):
            structure = self.structure(student)
            work = Work(structure)
            is_last = number == settings.rounds
            target = amounts if is_last else least + (amounts - least) * excess ** (1 - number / settings.rounds)

            def cost(widths: np.ndarray, work: Work = work, target: np.ndarray = target) -> np.ndarray:
                return prices @ work(widths) / target

            if cost(work.widths).max() <= 1:
                continue
            options = [width_options(group, self.step, SMALLEST_SHARE) for group in structure.groups]
            if is_last and cost(np.array([widths[0] for widths in options])).max() > 0.8:
                options = [width_options(group, self.step) for group in structure.groups]
            sample = _take(batches, settings.importance_samples)
            importances = taylor_importance(structure, sample, objective, settings.true_labels)
            widths = allocate(options, importances, cost)
            ranked = (np.argsort(-importance.channels, kind="stable") for importance in importances)
            structure.prune([np.sort(order[:width]) for order, width in zip(ranked, widths, strict=True)], kept)
            if refit and not is_last:
                refit(student, kept, thorough=False)
        if refit:
            refit(student, kept)
            refit.restate_norms(student)
        if (prices @ self.work_of(student) > amounts).any():
            raise RuntimeError("pruning ended over its budget")
        return student
