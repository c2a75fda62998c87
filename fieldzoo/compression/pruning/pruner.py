"""Progressive pruning: measure importance, choose widths, cut, refit, and again."""

import gc
import math
from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from fieldzoo.compression.fidelity import distance_from
from fieldzoo.compression.inputs import joined
from fieldzoo.compression.pruning.allocation import knapsack_widths, uniform_widths, width_options, within_peak
from fieldzoo.compression.pruning.cost import Limit, Work, prices_of
from fieldzoo.compression.pruning.importance import Importance, taylor_importance
from fieldzoo.compression.pruning.refit import Refit
from fieldzoo.compression.pruning.resolution import best_scale, possible_scales, resized
from fieldzoo.compression.pruning.structure import Structure, unprunable_groups
from fieldzoo.compression.tracing import names_of, remove_unused, within
from fieldzoo.configs.compression import Pruning
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.training.objectives import Objective
from fieldzoo.training.speed import in_fast_layout, release_freed_memory
from fieldzoo.zoo.shape import ACTIVATIONS, CONVOLUTIONS, SMOOTH_ACTIVATIONS, output_widths

SMALLEST_SHARE = 0.5  # of a group's width, that one round leaves
SMALLEST_STEP = 1.1  # in cost, that is worth a round of its own
TRIAL_SAMPLES = 64
MANY_ACTIVATIONS = 10**6  # for one example
BY_POSITION = prices_of("dense_macs", "grouped_macs", "activations", "peak")  # the work that a smaller input saves
Batches = Iterator[tuple[Tensor, Any]]


def _take(batches: Batches, samples: int) -> list[tuple[Tensor, Any]]:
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
        self.least_widths = np.array([width_options(group, self.step)[0] for group in structure.groups], int)
        self.least_work = work(self.least_widths)

    def structure(self, network: nn.Module) -> Structure:
        removing = self.settings.remove_blocks and self.settings.allocation == "knapsack"
        return Structure(network, self.example, removing, self._whole, self._ignored)

    def work_of(self, network: nn.Module) -> np.ndarray:
        work = Work(self.structure(network))
        return work(work.widths)

    def student(self, scale: float = 1) -> nn.Module:
        remove_unused(student := resized(self.teacher, self.example, scale), self.example)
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

    def prune(self, limits: Collection[Limit], batches: Batches, objective: Objective) -> nn.Module:
        """`batches` must not run out."""
        self.refuse_impossible(limits)

        def is_over(network: nn.Module) -> bool:
            work = self.work_of(network)
            return any(limit.amount < limit.prices @ work for limit in limits)

        # Only scales at which channels must still go are tried, so that the whole budget is used.
        may_resize = self.settings.resize_input and any(limit.prices @ BY_POSITION for limit in limits)
        scale = 1.0
        if may_resize and (scales := possible_scales(self.teacher, self.example, is_over)):
            # Every trial learns from the same examples, and is judged on the same others.
            learnt, judged = (_take(batches, min(TRIAL_SAMPLES, self.settings.importance_samples)) for _ in range(2))
            distance = distance_from(self.teacher, [x for x, _ in judged], objective)
            trial = partial(self._cut, limits, cycle(learnt), objective, trial_samples=sum(len(x) for x, _ in learnt))
            scale = best_scale(self.teacher, self.example, scales, distance, trial)
        return self._cut(limits, batches, objective, scale)

    def _tidy(self) -> None:
        """Only for a large network, since it takes a few tenths of a second."""
        if self.full_work @ prices_of("activations") > MANY_ACTIVATIONS:
            gc.collect()  # a dependency graph is full of cycles
            release_freed_memory()

    def _cut(
        self, limits: Collection[Limit], batches: Batches, objective: Objective, scale: float, trial_samples: int = 0
    ) -> nn.Module:
        """A trial takes one round, on that many examples, with the quick form of the refit."""
        settings, thorough = self.settings, not trial_samples
        if trial_samples:
            refit_samples = min(trial_samples, settings.refit_samples)
            settings = replace(settings, rounds=1, importance_samples=trial_samples, refit_samples=refit_samples)
        self._tidy()
        student = in_fast_layout(self.student(scale), self.example)
        prices, amounts = np.stack([limit.prices for limit in limits]), np.array([limit.amount for limit in limits])
        kept = {name: torch.arange(width) for name, width in output_widths(student).items()}
        refit = None
        if settings.refit_samples:
            teacher = in_fast_layout(resized(self.teacher, self.example, scale), self.example)
            refit = Refit(teacher, joined([x for x, _ in _take(batches, settings.refit_samples)]))
            del teacher  # the refit has kept what it needs
        if refit and settings.activation:
            refit(student, kept, thorough)
        work = Work(structure := self.structure(student))
        # The steps are geometric in the part of the cost that pruning can remove.
        least = np.minimum(prices @ self.least_work, 0.9 * amounts)
        excess = np.maximum((prices @ work(work.widths) - least) / (amounts - least), 1)
        rounds = min(settings.rounds, max(1, math.ceil(math.log(excess.max(), SMALLEST_STEP))))
        for number in trange(1, rounds + 1, desc="Pruning", disable=None, leave=False):
            is_last = number == rounds
            target = amounts if is_last else least + (amounts - least) * excess ** (1 - number / rounds)
            if (prices @ work(work.widths) <= target).all():
                continue
            self._tidy()
            sample = _take(batches, settings.importance_samples)
            importances = taylor_importance(structure, sample, objective, settings.true_labels)
            widths = self._allocate(structure, importances, work, prices / target[:, None], is_last)
            ranked = (np.argsort(-importance.channels, kind="stable") for importance in importances)
            structure.prune([np.sort(order[:width]) for order, width in zip(ranked, widths, strict=True)], kept)
            in_fast_layout(student, self.example)
            del sample, structure  # the refit needs their memory
            self._tidy()
            if not is_last:
                if refit:
                    refit(student, kept, thorough=False)
                structure = self.structure(student)
                work = Work(structure)
        if refit:
            refit(student, kept, thorough)
        if refit and thorough:
            refit.restate_norms(student)
        if (prices @ self.work_of(student) > amounts).any():
            raise RuntimeError("pruning ended over its budget")
        return student.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]

    def _allocate(
        self, structure: Structure, importances: list[Importance], work: Work, shares: np.ndarray, is_last: bool
    ) -> np.ndarray:
        """`shares` is [limits, kinds of work]: the fraction of each limit that a unit of work uses."""
        options = [width_options(group, self.step, SMALLEST_SHARE) for group in structure.groups]
        if is_last and (shares @ work(np.array([widths[0] for widths in options]))).max() > 0.8:
            options = [width_options(group, self.step) for group in structure.groups]
        if (is_peak := shares @ prices_of("peak") > 0).any():
            options = within_peak(options, importances, lambda widths: shares[is_peak] @ work(widths))
        allocate = knapsack_widths if self.settings.allocation == "knapsack" else uniform_widths
        return allocate(options, importances, lambda widths: shares[~is_peak] @ work(widths))
