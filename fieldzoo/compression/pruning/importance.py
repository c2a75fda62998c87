"""How much the loss would rise without each channel: the Fisher estimate of the second-order Taylor term."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fieldzoo.compression.inputs import pieces
from fieldzoo.compression.pruning.structure import Structure
from fieldzoo.compression.tracing import channel_axis, hooked
from fieldzoo.training.objectives import Objective

MAX_VALUES = 24 * 10**6  # in all layers' outputs together, for the examples of one backward pass


class Importance(NamedTuple):
    channels: np.ndarray
    together: float  # of the whole group at once, which is more than the sum where channels act alike


def taylor_importance(
    structure: Structure, batches: Sequence[tuple[Tensor, Any]], objective: Objective, true_labels: bool
) -> list[Importance]:
    """Gate each channel where it enters a layer, and sum the gate's squared gradient over examples.

    The gate scales a channel's departure from its mean, since the refit restores a lost mean for free. Nothing is
    normalised per layer: the knapsack needs one scale.
    """
    network = structure.network
    consumers = sorted({name for group in structure.groups for name in group.inputs})
    gradients: dict[str, list[Tensor]] = {name: [] for name in consumers}  # each [examples, the layer's inputs]
    entering: list[tuple[str, Tensor]] = []

    def gate(name: str, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        # A view of its own, so that its gradient is this consumer's alone.
        entering.append((name, inputs[0].view_as(inputs[0])))
        return (entering[-1][1], *inputs[1:])

    if not true_labels:  # targets may not be divisible
        size = sum(count * len(network.get_parameter(f"{name}.weight")) for name, count in structure.positions.items())
        batches = [(piece, None) for inputs, _ in batches for piece in pieces(inputs, max(2, MAX_VALUES // size))]
    hooks = (
        network.get_submodule(name).register_forward_pre_hook(lambda _, x, name=name: gate(name, x))
        for name in consumers
    )
    with hooked(hooks), torch.enable_grad():
        for inputs, targets in batches:
            entering.clear()
            outputs = network(inputs)
            loss = objective.loss(outputs, targets) if true_labels else objective.sampled_loss(outputs)
            slopes = torch.autograd.grad(loss * len(inputs), [x for _, x in entering], materialize_grads=True)
            totals: dict[str, Any] = dict.fromkeys(consumers, 0)
            for (name, values), slope in zip(entering, slopes, strict=True):
                axis = channel_axis(network.get_submodule(name))
                # [examples, positions, channels]
                values, slope = (
                    x.detach().movedim(axis, -1).reshape(len(inputs), -1, x.shape[axis]) for x in (values, slope)
                )
                totals[name] = totals[name] + ((values - values.mean((0, 1))) * slope).sum(1)
            for name, total in totals.items():
                gradients[name].append(total.cpu())
            del slopes  # or they would stay through the next pass

    importances = []
    for group in structure.groups:
        gates = torch.zeros(sum(len(inputs) for inputs, _ in batches), group.width)
        for name, (indices, channels) in group.inputs.items():
            gates.index_add_(1, torch.tensor(channels), torch.cat(gradients[name])[:, indices])
        importances.append(Importance(gates.square().mean(0).double().numpy(), float(gates.sum(1).square().mean())))
    return importances
