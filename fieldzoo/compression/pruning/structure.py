"""Which channels of a network go together, and the surgery that removes them."""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch_pruning as tp
from torch import Tensor, nn
from torch_pruning.dependency.index_mapping import update_index_mapping

from fieldzoo.compression.tracing import WEIGHTED, is_dense, names_of, positions, removable_blocks, runs_like, within
from fieldzoo.zoo.shape import NORMS, Removed, has_heads, output_widths, update_stated_widths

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
    attention: str | None = None  # the module whose heads these are


def _dependencies(network: nn.Module, example: Tensor) -> tp.DependencyGraph:
    graph = tp.DependencyGraph()
    try:
        return graph.build_dependency(network, example, forward_fn=nn.Module.__call__, verbose=False)
    except ZeroDivisionError:  # its last step cannot map the indices of some reshapes, such as a shuffle of channels
        nodes = graph.module2node
        for module, node in nodes.items():
            graph.module2node = {module: node}
            try:
                update_index_mapping(graph)
            except ZeroDivisionError:
                node.type = tp.ops.OPTYPE.ELEMENTWISE
        graph.module2node = nodes
        return graph


class Structure:
    """A view of a network at its present widths. Invalid after `prune()`: build a new one."""

    def __init__(
        self,
        network: nn.Module,
        example: Tensor,
        remove_blocks: bool = False,
        whole: frozenset[str] = frozenset(),
        staying: frozenset[str] = frozenset(),
    ) -> None:
        """`whole` layers keep their outputs, and no block is removed that holds one of the `staying` modules."""
        self.network, self.example = network.eval().requires_grad_(True), example[:1]
        self.positions = positions(network, self.example)
        self._names = {module: name for name, module in network.named_modules()}
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            self._graph = _dependencies(network, self.example)
            found = [*self._channel_groups(), *self._head_groups()]
        self.groups = [group for group in found if whole.isdisjoint(group.outputs)]
        for block in removable_blocks(network, self.example) if remove_blocks else []:
            inside = [g for g in self.groups if all(within(name, block) for name in (*g.outputs, *g.inputs))]
            if inside and not any(within(name, block) for name in staying):
                max(inside, key=lambda group: (len(group.outputs), group.width)).block = block

    def _channel_groups(self) -> Iterator[Group]:
        seen: set[object] = {module.qkv for module in self._names if has_heads(module)}
        for root in (module for module in self._graph.module2node if isinstance(module, WEIGHTED)):
            if root in seen or root in self._graph.IGNORED_LAYERS_IN_TRACING:
                continue
            pruner = self._graph.get_pruner_of_module(root)
            try:
                found = self._graph.get_pruning_group(
                    root, pruner.prune_out_channels, [*range(pruner.get_out_channels(root))]
                )
            except (IndexError, TypeError):  # it cannot follow these channels, as through the steps of a GRU
                continue
            seen |= {
                item.dep.target.module for item in found if self._graph.is_out_channel_pruning_fn(item.dep.handler)
            }
            if group := self._describe(found):
                yield group

    def _head_groups(self) -> Iterator[Group]:
        """The "channels" of these are whole heads of attention."""
        attentions: Any = ((module, name) for module, name in self._names.items() if has_heads(module))
        for module, name in attentions:
            heads = (np.arange(module.attn_dim) // module.head_dim).tolist()
            made, taken = ([*range(3 * len(heads))], 3 * heads), ([*range(len(heads))], heads)
            yield Group(f"{name}.qkv", module.num_heads, {f"{name}.qkv": made}, {f"{name}.proj": taken}, attention=name)

    def _remove_heads(self, group: Group, dropped: list[int], kept: dict[str, Tensor] | None) -> None:
        module: Any = self.network.get_submodule(str(group.attention))
        gone = np.isin(group.outputs[group.root][1], dropped)
        tp.prune_linear_out_channels(module.qkv, np.flatnonzero(gone).tolist())
        tp.prune_linear_in_channels(module.proj, np.flatnonzero(gone[: module.attn_dim]).tolist())
        module.num_heads, module.attn_dim = module.num_heads - len(dropped), module.proj.in_features
        if kept is not None:
            kept[group.root] = kept[group.root][torch.from_numpy(~gone)]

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
        earlier = output_widths(self.network)
        blocks = [
            group.block for group, channels in zip(self.groups, keep, strict=True) if group.block and not len(channels)
        ]
        for group, channels in zip(self.groups, keep, strict=True):
            dropped = np.setdiff1d(np.arange(group.width), channels).tolist()
            if not dropped or not len(channels):
                continue
            if group.attention:
                self._remove_heads(group, dropped, kept)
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
        update_stated_widths(self.network, earlier)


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

    def narrowed(roots: list[str]) -> nn.Module:
        trial = Structure(deepcopy(network), example)
        trial.prune([np.arange(g.width - (g.root in roots and g.width > 1)) for g in trial.groups])
        return trial.network

    def culprits(roots: list[str]) -> list[str]:
        if not roots or if_it_runs(lambda: narrowed(roots)) is not None:
            return []
        half = len(roots) // 2
        return roots if half == 0 else culprits(roots[:half]) + culprits(roots[half:])

    if_it_runs = runs_like(network, example)
    return frozenset(culprits([group.root for group in Structure(network, example).groups]))
