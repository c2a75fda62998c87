"""Learn what a network is made of by running it, so that no architecture needs to be known by name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count
from torch.utils.hooks import RemovableHandle

from fieldzoo.compression.inputs import tensors_in
from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import NORMS, TRANSPOSED, WEIGHTED, Removed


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

    def count(name: str, given: Tensor, output: Tensor) -> None:
        maps = given if isinstance(layer := network.get_submodule(name), TRANSPOSED) else output
        found[name] = found.get(name, 0) + maps.numel() // maps.shape[channel_axis(layer)]

    with evaluating(network), watching(network, names_of(network, WEIGHTED), count):
        network(example[:1])
    return found


def _attention_flops(query: Any, key: Any, value: Any, *_: Any, **__: Any) -> int:
    return sdpa_flop_count(query, key, value)


def count_macs(network: nn.Module, example: Tensor) -> int:
    """Multiply-accumulates for one example, as torch counts them: those of all convolutions and matrix products."""
    attention = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention_flops}  # which it leaves out
    # With gradients, torch's transformer layers take no fused path that would hide their work.
    with evaluating(network), torch.enable_grad(), FlopCounterMode(display=False, custom_mapping=attention) as counter:
        network(example[:1])
    return counter.get_total_flops() // 2


def remove_unused(network: nn.Module, example: Tensor) -> None:
    """Layers that never run and that nothing reads, such as a head that only `forward_features` is called on."""
    ran = positions(network, example)
    if not (idle := [name for name in names_of(network, WEIGHTED) if name not in ran]):
        return
    trial = deepcopy(network).requires_grad_(True)
    for part in trial.modules():  # a layer may serve only in training
        part.training = not isinstance(part, NORMS)
    try:
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            sum(part.sum() for part in tensors_in(trial(example[:1]))).backward()  # type: ignore[union-attr]
    except (RuntimeError, ValueError, TypeError, AssertionError):  # in training it needs other inputs
        return
    for name in idle:
        if trial.get_parameter(f"{name}.weight").grad is None:
            network.set_submodule(name, Removed())


def runs_like(original: nn.Module, example: Tensor) -> Callable[[Callable[[], nn.Module]], nn.Module | None]:
    """A test that makes a variant of the network, and returns it if it runs and gives outputs of the same shapes."""

    def shapes(network: nn.Module) -> list[torch.Size]:
        with evaluating(network):
            return [output.shape for output in tensors_in(network(example[:1]))]

    def test(make: Callable[[], nn.Module]) -> nn.Module | None:
        try:
            return variant if shapes(variant := make()) == expected else None
        except (RuntimeError, IndexError, ValueError, AssertionError, TypeError, ZeroDivisionError):  # the user's code
            return None

    expected = shapes(original)
    return test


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
