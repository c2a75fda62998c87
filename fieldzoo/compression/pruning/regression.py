"""Ridge regression, through an activation if there is one."""

from collections.abc import Callable

import torch
from torch import Tensor

MAX_ROWS = 12_000  # positions that a fit with few unknowns looks at
ITERATIONS = 8


class Ridge:
    """Solves `[rows, n] @ weight.T + offset ~ [rows, m]`, shrinking the weight toward zero. It centres `inputs`."""

    def __init__(self, inputs: Tensor, strength: float = 1e-3) -> None:
        self.mean = inputs.mean(0)
        self.centred = inputs.sub_(self.mean)
        gram = (self.centred.T @ self.centred).double()
        variance = gram.diagonal()
        # With few rows for each unknown, a weak penalty would fit noise.
        variance += (strength + 0.3 * inputs.shape[1] / len(inputs)) * (variance + 0.1 * variance.mean()) + 1e-12
        # LAPACK works in place on a matrix that is stored by columns, and a symmetric one is its own transpose.
        self.factor = torch.linalg.cholesky_ex(gram.mT, out=(gram.mT, gram.new_zeros((), dtype=torch.int32))).L

    def solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        # cholesky_solve would copy the factor in every call.
        half = torch.linalg.solve_triangular(self.factor, (self.centred.T @ targets).double(), upper=False)
        weight = torch.linalg.solve_triangular(self.factor.mT, half, upper=True).T.to(targets.dtype)
        return weight, targets.mean(0) - weight @ self.mean

    def solve_through(
        self, activation: Callable[[Tensor], Tensor], base: Tensor, first: Tensor, wanted: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Make `activation(base + fit)` give `wanted`, starting from the fit to `first`.

        A plain fit spends its weights on values that the activation cuts off. This is the GLM-tron of Kakade et al.
        (2011), with Nesterov's momentum.
        """
        targets, earlier = first, None
        for step in range(ITERATIONS):
            fit = torch.addmm(targets.mean(0), self.centred, self.solve(targets)[0].T)
            ahead, earlier = fit if earlier is None else earlier.lerp(fit, 1 + step / (step + 2)), fit
            targets = (wanted - activation(base + ahead)).add_(ahead)
        return self.solve(targets)
