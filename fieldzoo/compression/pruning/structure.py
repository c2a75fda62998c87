"""Which channels of a network go together, and the surgery that removes them."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch
import torch_pruning as tp
from torch import Tensor, nn

from fieldzoo.compression.tracing import WEIGHTED, is_dense, names_of, positions, removable_blocks, within
from fieldzoo.zoo.shape import NORMS, Removed

# Layers whose width a model file can store. Channels that pass through any other stay.
_UNDERSTOOD = (*WEIGHTED, *NORMS)


@dataclass
class Group:
    """Channels that can only be removed from all of their layers at once."""

    root: str
    width: int
    # For each layer, the channel of this group behind each index of the layer that it touches: (indices, channels).
    outputs: dict[str, tuple[list[int], list[int]]] = field(default_factory=dict)
    inputs: dict[str, tuple[list[int], list[int]]] = field(default_factory=dict)
    block: str | None = None  # the module that goes if the width becomes zero


class Structure:
    """A view of a network at its present widths. Invalid after `prune()`: build a new one."""

    def __init__(
        self, network: nn.Module, example: Tensor, remove_blocks: bool = False, whole: frozenset[str] = frozenset()
    ) -> None:
        self.network, self.example = network.eval().requires_grad_(True), example[:1]
        self.positions = positions(network, self.example)
        self.groups: list[Group] = []
        self._names = {module: name for name, module in network.named_modules()}
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            self._graph = tp.DependencyGraph().build_dependency(network, example_inputs=self.example, verbose=False)
            for found in self._graph.get_all_groups(root_module_types=WEIGHTED):
                if (group := self._describe(found)) and whole.isdisjoint(group.outputs):
                    self.groups.append(group)
        for block in removable_blocks(network, self.example) if remove_blocks else []:
            inside = [g for g in self.groups if all(within(name, block) for name in (*g.outputs, *g.inputs))]
            if inside:
                max(inside, key=lambda group: (len(group.outputs), group.width)).block = block

    def _describe(self, found: tp.Group) -> Group | None:
        """None for channels that must stay: the network's inputs and outputs, and those of layers we cannot narrow."""
        root = found[0].dep.target.module
        group = Group(self._names[root], len(found[0].idxs))
        for item in found:
            node = item.dep.target
            is_output = self._graph.is_out_channel_pruning_fn(item.dep.handler)
            if is_output and not node.outputs:
                return None
            if not isinstance(node.module, nn.Module) or node.module not in self._names:
                if isinstance(node.module, nn.Parameter):
                    return None
                continue
            module = node.module
            grouped = (
                getattr(module, "groups", 1) > 1 and not module.groups == module.in_channels == module.out_channels
            )
            if not isinstance(module, _UNDERSTOOD) or grouped:
                return None
            side = group.outputs if is_output or not is_dense(module) else group.inputs
            side[self._names[module]] = list(item.idxs), list(item.root_idxs)
        is_made_here = any(is_dense(self.network.get_submodule(name)) for name in group.outputs)
        return group if group.inputs and is_made_here else None

    def whole_layers(self) -> list[str]:
        narrowed = {name for group in self.groups for name in group.outputs}
        return [name for name in names_of(self.network, WEIGHTED) if name not in narrowed]

    def prune(self, keep: list[np.ndarray], kept: dict[str, Tensor] | None = None) -> None:
        """Keep the given channels of each group. `kept` follows which original outputs each layer still has."""
        blocks = [
            group.block for group, channels in zip(self.groups, keep, strict=True) if group.block and not len(channels)
        ]
        for group, channels in zip(self.groups, keep, strict=True):
            dropped = np.setdiff1d(np.arange(group.width), channels).tolist()
            if not dropped or not len(channels):
                continue
            root = self.network.get_submodule(group.root)
            surgery = self._graph.get_pruning_group(
                root, self._graph.get_pruner_of_module(root).prune_out_channels, dropped
            )
            for item in surgery if kept is not None else []:
                name = self._names.get(item.dep.target.module, "")
                if kept is not None and name in kept and self._graph.is_out_channel_pruning_fn(item.dep.handler):
                    kept[name] = kept[name][np.setdiff1d(np.arange(len(kept[name])), item.idxs)]
            surgery.prune(record_history=False)
        for block in sorted(blocks, key=len, reverse=True):
            self.network.set_submodule(block, Removed())


def narrow(network: nn.Module, example: Tensor, width: float) -> None:
    """Scale every layer's width, keeping the channels whose BatchNorm scales or weights are largest."""
    structure = Structure(network, example)
    keep = []
    for group in structure.groups:
        size = np.zeros(group.width)
        layers = {name: network.get_submodule(name) for name in group.outputs}
        for name in [name for name, layer in layers.items() if isinstance(layer, NORMS)] or [group.root]:
            weight = network.get_parameter(f"{name}.weight").detach()
            indices, channels = group.outputs[name]
            np.add.at(size, channels, weight.reshape(len(weight), -1).norm(dim=1)[indices].numpy())
        count = min(group.width, max(8, round(group.width * width / 8) * 8))
        keep.append(np.sort(np.argsort(-size, kind="stable")[:count]))
    structure.prune(keep)


def unprunable_groups(network: nn.Module, example: Tensor) -> frozenset[str]:
    """Roots of groups that break the network when narrowed, as when its forward hard-codes a width. Found by trying."""

    def survives(roots: list[str]) -> bool:
        trial = Structure(deepcopy(network), example)
        try:
            trial.prune([np.arange(g.width - (g.root in roots and g.width > 1)) for g in trial.groups])
            return _shapes(trial.network(example[:1])) == expected
        except (RuntimeError, IndexError, ValueError, AssertionError):
            return False

    def culprits(roots: list[str]) -> list[str]:
        if not roots or survives(roots):
            return []
        half = len(roots) // 2
        return roots if half == 0 else culprits(roots[:half]) + culprits(roots[half:])

    expected = _shapes(network.eval()(example[:1]))
    return frozenset(culprits([group.root for group in Structure(network, example).groups]))


def _shapes(outputs: object) -> list[torch.Size]:
    return [output.shape for output in tp.utils.flatten_as_list(outputs) if isinstance(output, Tensor)]
