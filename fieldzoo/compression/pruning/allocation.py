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


def knapsack_widths(options: Sequence[np.ndarray], importances: Sequence[Importance], cost: Cost) -> np.ndarray:
    """The widths that lose the least importance within the limits, or the narrowest if none fit.

    Cost is bilinear in the widths. It is linearised around the latest answer, and the true cost decides.
    """
    losses = list(map(_losses, importances, options))
    choice = np.array([len(widths) - 1 for widths in options])

    def widths_of(choice: np.ndarray) -> np.ndarray:
        return np.array([widths[index] for widths, index in zip(options, choice, strict=True)])

    def changed(choice: np.ndarray, group: int, index: int) -> np.ndarray:
        return np.where(np.arange(len(choice)) == group, index, choice)

    def lost(choice: np.ndarray) -> float:
        return sum(loss[index] for loss, index in zip(losses, choice, strict=True))

    def marginal_costs(around: np.ndarray) -> list[np.ndarray]:
        # A removed block would hide the cost of the groups inside it, so it counts at its narrowest.
        around = np.where(widths_of(around) == 0, 1, around)
        base = cost(widths_of(around))
        return [
            np.array([cost(widths_of(changed(around, group, index))) - base for index in range(len(widths))])
            for group, widths in enumerate(options)
        ]

    best = np.zeros_like(choice)
    for attempt in range(12):
        if attempt < 2:
            costs = marginal_costs(choice)
        room = 1 - cost(widths_of(choice)) + sum(group[index] for group, index in zip(costs, choice, strict=True))
        solution = knapsack.solve(losses, costs, room - 0.002 * max(0, attempt - 2))
        if solution is None:
            break
        choice = np.array(solution)
        used = cost(widths_of(choice)).max()
        if used <= 1 and lost(choice) <= lost(best):
            best = choice
        if 0.99 <= used <= 1:
            break

    # Spend what the linearisation left over, wherever a step wins back the most.
    while True:
        wider = [changed(best, group, index + 1) for group, index in enumerate(best) if index + 1 < len(options[group])]
        if not (fitting := [choice for choice in wider if cost(widths_of(choice)).max() <= 1]):
            return widths_of(best)
        best = min(fitting, key=lost)


def uniform_widths(options: Sequence[np.ndarray], importances: Sequence[Importance], cost: Cost) -> np.ndarray:
    """The same fraction of every group: the usual rule, against which the knapsack is measured."""
    for share in np.linspace(1, 0, 500):
        widths = np.array(
            [min(filter(None, group), key=lambda width: abs(width - share * group[-1])) for group in options]
        )
        if cost(widths).max() <= 1:
            break
    return widths
