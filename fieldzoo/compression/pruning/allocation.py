"""Choose each group's width."""

from collections.abc import Callable, Sequence

import numpy as np

from fieldzoo.compression.pruning import knapsack
from fieldzoo.compression.pruning.importance import Importance
from fieldzoo.compression.pruning.structure import Group

Cost = Callable[[np.ndarray], np.ndarray]  # widths -> the fraction of each limit that they use


def width_options(group: Group, step: int, floor: float = 0.0) -> np.ndarray:
    """Ascending: zero if the group's block can go, multiples of the step from `floor` of the width, and the width."""
    step = 1 if group.attention else step
    step *= 2 if step > 1 and group.width > 256 else 1
    narrower = [width for width in range(step, group.width, step) if width >= floor * group.width - step / 2]
    return np.array([0] * bool(group.block) + [*narrower, group.width])


def _losses(importance: Importance, options: np.ndarray) -> np.ndarray:
    lost = np.concatenate([[0], np.sort(importance.channels).cumsum()])[len(importance.channels) - options]
    return np.where(options == 0, np.maximum(lost, importance.together), lost)


class _Choices:
    """A choice is an index into each group's options."""

    def __init__(self, options: Sequence[np.ndarray], importances: Sequence[Importance]) -> None:
        self.options, self.losses = options, list(map(_losses, importances, options))

    def widths(self, choice: np.ndarray) -> np.ndarray:
        return np.array([widths[index] for widths, index in zip(self.options, choice, strict=True)])

    def lost(self, choice: np.ndarray) -> float:
        return sum(loss[index] for loss, index in zip(self.losses, choice, strict=True))

    def widened(self, choice: np.ndarray, cost: Cost) -> np.ndarray:
        """Take the step that wins back the most, for as long as any fits."""
        while True:
            open_groups = (group for group, index in enumerate(choice) if index + 1 < len(self.options[group]))
            wider = sorted((_changed(choice, group, choice[group] + 1) for group in open_groups), key=self.lost)
            if (step := next((own for own in wider if cost(self.widths(own)).max() <= 1), None)) is None:
                return choice
            choice = step


def _changed(choice: np.ndarray, group: int, index: int) -> np.ndarray:
    return np.where(np.arange(len(choice)) == group, index, choice)


def within_peak(options: Sequence[np.ndarray], importances: Sequence[Importance], peak: Cost) -> list[np.ndarray]:
    """Drop the widest options, so that any choice of the others fits. A knapsack can only hold sums, and no maximum."""
    choices, narrowest = _Choices(options, importances), np.zeros(len(options), int)
    least = max(1, peak(choices.widths(narrowest)).max())
    ceilings = choices.widened(narrowest, lambda widths: peak(widths) / least)
    return [widths[: index + 1] for widths, index in zip(options, ceilings, strict=True)]


def knapsack_widths(options: Sequence[np.ndarray], importances: Sequence[Importance], cost: Cost) -> np.ndarray:
    """The widths that lose the least importance within the limits, or the narrowest if none fit.

    Cost is bilinear in the widths. It is linearised around the latest answer, and the true cost decides.
    """
    choices = _Choices(options, importances)
    widths_of, lost = choices.widths, choices.lost
    choice = np.array([len(widths) - 1 for widths in options])

    def marginal_costs(around: np.ndarray) -> list[np.ndarray]:
        # A removed block would hide the cost of the groups inside it, so it counts at its narrowest.
        around = np.where(widths_of(around) == 0, 1, around)
        base = cost(widths_of(around))
        return [
            np.array([cost(widths_of(_changed(around, group, index))) - base for index in range(len(widths))])
            for group, widths in enumerate(options)
        ]

    best = np.zeros_like(choice)
    for attempt in range(12):
        if attempt < 2:
            costs = marginal_costs(choice)
        room = 1 - cost(widths_of(choice)) + sum(group[index] for group, index in zip(costs, choice, strict=True))
        solution = knapsack.solve(choices.losses, costs, room - 0.002 * max(0, attempt - 2))
        if solution is None:
            break
        choice = np.array(solution)
        used = cost(widths_of(choice)).max()
        if used <= 1 and lost(choice) <= lost(best):
            best = choice
        if 0.99 <= used <= 1:
            break
    return widths_of(choices.widened(best, cost))  # with what the linearisation left over


def uniform_widths(options: Sequence[np.ndarray], importances: Sequence[Importance], cost: Cost) -> np.ndarray:
    """The same fraction of every group: the usual rule, against which the knapsack is measured."""
    for share in np.linspace(1, 0, 500):
        widths = np.array(
            [min(filter(None, group), key=lambda width: abs(width - share * group[-1])) for group in options]
        )
        if cost(widths).max() <= 1:
            break
    return widths
