"""Learn what a network is made of by running it, so that no architecture needs to be known by name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import NORMS, WEIGHTED


@contextmanager
def hooked(handles: Iterable[RemovableHandle]) -> Iterator[None]:
    handles = list(handles)
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


def watching(network: nn.Module, names: Iterable[str], see: Callable[[str, Any, Any], Any]) -> Any:
    """Within the block, call `see(name, input, output)` after each named module runs."""
    return hooked(
        network.get_submodule(name).register_forward_hook(
            lambda _, inputs, output, name=name: see(name, inputs[0] if inputs else None, output)
        )
        for name in names
    )


def names_of(network: nn.Module, kinds: Any) -> list[str]:
    return [name for name, module in network.named_modules() if isinstance(module, kinds)]


def is_dense(module: nn.Module) -> bool:
    return isinstance(module, WEIGHTED) and getattr(module, "groups", 1) == 1


def channel_axis(module: nn.Module) -> int:
    return -1 if isinstance(module, nn.Linear) else 1


def within(name: str, parent: str) -> bool:
    return name == parent or name.startswith(f"{parent}.")


def positions(network: nn.Module, example: Tensor) -> dict[str, int]:
    """For each weighted layer, in the order they run, at how many positions it is applied to one example."""
    found: dict[str, int] = {}

    def count(name: str, _: Tensor, output: Tensor) -> None:
        channels = output.shape[channel_axis(network.get_submodule(name))]
        found[name] = found.get(name, 0) + output.numel() // channels

    with evaluating(network), watching(network, names_of(network, WEIGHTED), count):
        network(example[:1])
    return found


def count_macs(network: nn.Module, example: Tensor) -> int:
    """Multiply-accumulates of the convolutions and linear layers, for one example."""
    return sum(
        count * network.get_parameter(f"{name}.weight").numel() for name, count in positions(network, example).items()
    )


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def removable_blocks(network: nn.Module, example: Tensor) -> list[str]:
    """Residual blocks and gates: modules that return a multiple of their input once their last layer is silent."""
    order: list[str] = []
    inputs: dict[str, Any] = {}
    candidates = [name for name, module in network.named_modules() if name and len(names_of(module, WEIGHTED)) > 1]

    def remember(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if len(arguments) == 1 and not keywords and isinstance(arguments[0], Tensor):
            inputs[name] = arguments[0].clone()

    before = (
        network.get_submodule(name).register_forward_pre_hook(
            lambda _, a, k, name=name: remember(name, a, k), with_kwargs=True
        )
        for name in candidates
    )
    blocks: dict[str, str] = {}
    with evaluating(network):
        with (
            hooked(before),
            watching(network, names_of(network, (*WEIGHTED, *NORMS)), lambda name, *_: order.append(name)),
        ):
            network(example[:1])
        for name, given in inputs.items():  # parents come first, so the innermost module wins
            last = next((layer for layer in reversed(order) if within(layer, name)), None)
            if last is None:
                continue
            with watching(network, [last], lambda _, __, output: torch.zeros_like(output)):
                output = network.get_submodule(name)(given.clone())
            if isinstance(output, Tensor) and output.shape == given.shape and given.any():
                factor = (output * given).sum() / given.square().sum()
                if factor > 0.1 and torch.allclose(
                    output, factor * given, rtol=1e-4, atol=1e-5 * float(given.abs().max())
                ):
                    blocks[last] = name
    return list(blocks.values())
