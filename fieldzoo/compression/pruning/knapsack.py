"""The multiple-choice knapsack: one option from each group, for the least loss within every capacity."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from fieldzoo.runtime.engines import no_native_chatter


@no_native_chatter(1)  # HiGHS prints a debugging line now and then
def solve(losses: Sequence[np.ndarray], costs: Sequence[np.ndarray], capacities: np.ndarray) -> list[int] | None:
    """`losses[g]` is `[options]` and `costs[g]` is `[options, capacities]`. Return each group's option, or None.

    HiGHS solves it by branch and bound, to a millionth of the optimum.
    """
    loss, cost = np.concatenate(losses).astype(float), np.concatenate(costs).astype(float)
    owner = np.repeat(np.arange(len(losses)), [len(options) for options in losses])
    # The solver's tolerances are absolute.
    loss *= 1e3 / (np.median(loss[loss > 0]) if (loss > 0).any() else 1)
    unit = np.abs(cost).max(axis=0).clip(1e-30) / 1e3
    result = milp(
        loss.clip(max=1e12),
        integrality=np.ones(len(loss)),
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(owner == np.arange(len(losses))[:, None], 1, 1),
            LinearConstraint((cost / unit).T, -np.inf, capacities / unit),
        ],
        options={"mip_rel_gap": 1e-6},
    )
    return None if result.x is None else [int(result.x[owner == group].argmax()) for group in range(len(losses))]
