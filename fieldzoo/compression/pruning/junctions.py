"""Where a layer's error should be measured: after its BatchNorm and any shortcut, and before its activation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fieldzoo.compression.inputs import tensors_in
from fieldzoo.compression.tracing import hooked, is_dense
from fieldzoo.zoo.shape import NORMS, SMOOTH_ACTIVATIONS


class Place(NamedTuple):
    """A tensor that enters or leaves a module."""

    module: str
    leaves: bool
    call: int  # a module may run several times


@dataclass
class Junction:
    """The sum of some layers' outputs, each scaled by its BatchNorm, and of any shortcut."""

    place: Place
    shape: torch.Size  # for one example
    activation: str | None  # the module that alone reads it
    layers: dict[str, str | None] = field(default_factory=dict)  # each with its BatchNorm


def visiting(network: nn.Module, names: Iterable[str], see: Callable[[str, bool, Tensor], None]) -> Any:
    """Within the block, call `see(name, leaves, tensor)` as a tensor enters or leaves each named module."""

    def hook(name: str, leaves: bool) -> Callable[..., None]:
        def call(_: nn.Module, inputs: tuple[Any, ...], output: Any = None) -> None:
            if isinstance(value := output if leaves else next(iter(inputs), None), Tensor):
                see(name, leaves, value)

        return call

    modules = {name: network.get_submodule(name) for name in names}
    before = [module.register_forward_pre_hook(hook(name, False)) for name, module in modules.items()]
    return hooked([*before, *(module.register_forward_hook(hook(name, True)) for name, module in modules.items())])


def _is_plain(layer: Any) -> bool:
    """Dense, with nothing in its forward but a product over zero-padded patches."""
    ordinary = type(layer).forward in (nn.Linear.forward, nn.Conv1d.forward, nn.Conv2d.forward)
    is_named = isinstance(getattr(layer, "padding", ()), str)
    return is_dense(layer) and ordinary and getattr(layer, "padding_mode", "zeros") == "zeros" and not is_named


def _readers(outputs: Any) -> dict[Any, list[Any]]:
    """For each node of autograd's graph, those that read it. None stands for the caller."""
    readers: dict[Any, list[Any]] = defaultdict(list)
    waiting: list[Any] = [(None, tensor.grad_fn) for tensor in tensors_in(outputs)]
    while waiting:
        reader, node = waiting.pop()
        if node is not None:
            waiting += [] if node in readers else [(node, source) for source, _ in node.next_functions]
            readers[node].append(reader)
    return readers


def find_junctions(network: nn.Module, example: Tensor) -> list[Junction]:
    """In the order they are reached. Layers that run more than once have none, nor those with no offset to adjust."""
    modules: dict[str, Any] = {name: module for name, module in network.named_modules() if name}
    calls: Counter[tuple[str, bool]] = Counter()
    seen: dict[Place, tuple[Any, torch.Size]] = {}  # each tensor's node and shape
    inputs: dict[str, tuple[Tensor, int]] = {}

    def see(name: str, leaves: bool, tensor: Tensor) -> None:
        seen[Place(name, leaves, calls[name, leaves])] = tensor.grad_fn, tensor.shape
        calls[name, leaves] += 1
        if not leaves:
            inputs[name] = tensor, tensor._version

    with torch.enable_grad(), visiting(network.eval().requires_grad_(True), modules, see):
        readers = _readers(network(example[:1]))
    places: dict[Any, list[Place]] = defaultdict(list)
    for place, (node, _) in seen.items():
        places[node].append(place)

    def sole_reader(node: Any, kinds: Any) -> str | None:
        entered = (place.module for place in places[node] if not place.leaves and len(readers[node]) == 1)
        return next((name for name in entered if isinstance(modules[name], kinds)), None)

    junctions: dict[Place, Junction] = {}
    for name, layer in modules.items():
        if not _is_plain(layer) or not calls[name, False] == calls[name, True] == 1:
            continue
        node, shape = seen[place := Place(name, True, 0)]
        norm = sole_reader(node, NORMS) if len(shape) == 2 or not isinstance(layer, nn.Linear) else None
        norm = norm if norm and modules[norm].track_running_stats and calls[norm, False] == 1 else None
        end, (given, version) = node, inputs[name]
        while given._version == version and len(readers[node]) == 1 and (reader := readers[node][0]):
            is_norm = norm and node is seen[Place(name, True, 0)][0] and "BatchNorm" in reader.name()
            if not (is_norm or (reader.name() == "AddBackward0" and reader._saved_alpha == 1)):
                break
            if places[node := reader] and seen[places[node][0]][1] == shape:
                end, place = node, places[node][0]
        norm = None if place.module == name else norm
        if layer.bias is not None or norm:
            activation = sole_reader(end, (nn.ReLU, nn.ReLU6, *SMOOTH_ACTIVATIONS))
            junctions.setdefault(place, Junction(place, shape, activation)).layers[name] = norm
    return [junctions[place] for place in seen if place in junctions]
