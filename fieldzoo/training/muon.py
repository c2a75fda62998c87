"""Muon (Jordan et al., 2024) for convolutional networks. torch's own takes only matrices, one at a time."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
ITERATIONS = 5
ADAMW_STEP = 0.2  # the root mean square of a typical AdamW update, so that one learning rate serves both


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of `[count, rows, columns]` near to one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


def _mixes_channels(parameter: Tensor) -> bool:
    return parameter.ndim > 2 and parameter.shape[1] > 1


class Muon(torch.optim.Optimizer):
    """Dense kernels move by their orthogonalised momentum, so that rare directions learn as fast as common ones.

    All other parameters follow AdamW.
    """

    def __init__(self, groups: list[dict[str, Any]], lr: float, momentum: float, dtype: torch.dtype) -> None:
        # By `fused`, torch knows to put the step counts on the parameters' device when it loads a checkpoint.
        super().__init__(groups, {"lr": lr, "momentum": momentum, "fused": True})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
            others: list[nn.Parameter] = []
            for parameter in group["params"]:
                if parameter.grad is not None:
                    (by_shape[parameter.shape] if _mixes_channels(parameter) else others).append(parameter)
            for kernels in by_shape.values():
                self._move_kernels(kernels, group)
            self._move_others(others, group)
        return loss

    def _move_kernels(self, kernels: list[Any], group: dict[str, Any]) -> None:
        directions = []
        for kernel in kernels:
            if not (state := self.state[kernel]):
                state["average"] = torch.zeros_like(kernel)
            state["average"].lerp_(kernel.grad, 1 - group["momentum"])
            directions.append(kernel.grad.lerp(state["average"], group["momentum"]).movedim(1, -1).to(self.dtype))
        stacked = torch.stack(directions)  # [count, outputs, *taps, inputs], as channels-last memory has it
        updates = orthogonalised(stacked.flatten(2))
        rate = group["lr"] * ADAMW_STEP * max(updates.shape[1:]) ** 0.5
        for kernel, update in zip(kernels, updates.reshape(stacked.shape), strict=True):
            kernel.mul_(1 - group["lr"] * group["weight_decay"]).add_(update.movedim(-1, 1), alpha=-rate)

    def _move_others(self, parameters: list[Any], group: dict[str, Any]) -> None:
        for parameter in parameters:
            if not (state := self.state[parameter]):
                state.update(average=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
                state["step"] = torch.zeros((), device=parameter.device)
        averages, squares, steps = ([self.state[p][name] for p in parameters] for name in ("average", "square", "step"))
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            averages,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=group["momentum"],
            beta2=0.999,
            eps=1e-8,
            maximize=False,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
        )
