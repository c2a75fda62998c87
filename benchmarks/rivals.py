"""Torch-Pruning's own recipes, as rivals to ours."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import torch
import torch_pruning as tp
from torch import nn

from fieldzoo.compression.tracing import count_macs
from fieldzoo.training.objectives import Objective
from fieldzoo.training.speed import in_fast_layout

IMPORTANCES = {"magnitude": tp.importance.GroupMagnitudeImportance, "Taylor": tp.importance.GroupTaylorImportance}
STEPS = 60


def torch_pruning(teacher: nn.Module, batches: Iterator, objective: Objective, share: float, recipe: str) -> nn.Module:
    """Prune in small steps until the MACs are within 3% of the share, recalibrating BatchNorm on the way.

    `recipe` is an importance and an allocation, such as "Taylor uniform" or "magnitude isomorphic".
    Widths are not rounded to 8, because Torch-Pruning rounds down and would end well under the budget.
    """
    importance, isomorphic = recipe.split()[0], recipe.endswith("isomorphic")
    example = next(batches)[0][:1]
    network = in_fast_layout(deepcopy(teacher).eval(), example)
    target = 1.03 * share * count_macs(network, example)
    pruner = tp.pruner.BasePruner(
        network,
        example,
        IMPORTANCES[importance](),
        global_pruning=isomorphic,
        isomorphic=isomorphic,
        pruning_ratio=0.95,
        iterative_steps=STEPS,
        ignored_layers=[network.classifier],
    )
    for step in range(STEPS):
        if importance == "Taylor":
            inputs, targets = next(batches)
            network.zero_grad()
            objective.loss(network(inputs), targets).backward()
        pruner.step()
        done = count_macs(network, example) <= target
        if done or (importance == "Taylor" and step % 8 == 7):
            torch.optim.swa_utils.update_bn(islice(batches, 3), network)
        if done:
            return network
    raise RuntimeError("Torch-Pruning did not reach the budget")
