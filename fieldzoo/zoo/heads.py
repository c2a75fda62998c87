"""The layers that give a network's outputs."""

from typing import Any

from torch import Tensor, nn

from fieldzoo.zoo.shape import WEIGHTED


def output_layers(network: nn.Module) -> list[str]:
    """Those that the network names in its `output_layers`, or else its last convolution or linear layer."""
    weighted = [name for name, module in network.named_modules() if isinstance(module, WEIGHTED)]
    return list(getattr(network, "output_layers", weighted[-1:]))


def replace_output_layers(network: nn.Module, fresh: nn.Module, earlier: list[str], labels: list[str]) -> None:
    """Give `network` the output layers of a fresh one, cut down to the inputs that pruning has left.

    Where a layer has one output for each class, the `labels` that are among its `earlier` ones keep their weights.
    """
    for name in output_layers(fresh):
        layer: Any = fresh.get_submodule(name)
        old: Any = network.get_submodule(name)
        inputs = old.weight.shape[1]
        layer.weight = nn.Parameter(layer.weight.detach()[:, :inputs].clone())
        setattr(layer, "in_features" if isinstance(layer, nn.Linear) else "in_channels", inputs)
        if (len(old.weight), len(layer.weight)) == (len(earlier), len(labels)):
            rows = [row for row, label in enumerate(labels) if label in earlier]
            for key, values in layer.named_parameters():
                values.data[rows] = old.get_parameter(key).data[[earlier.index(labels[row]) for row in rows]]
        network.set_submodule(name, layer)


def with_last_features(network: nn.Module, inputs: Tensor) -> tuple[Any, Tensor]:
    """The network's outputs, and what enters its last layer as `[batch, positions, features]`."""
    seen: list[Tensor] = []
    last = network.get_submodule(output_layers(network)[-1])
    with last.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        outputs = network(inputs)
    features = seen[-1] if isinstance(last, nn.Linear) else seen[-1].movedim(1, -1)
    return outputs, features.reshape(len(features), -1, features.shape[-1])


def embed(network: nn.Module, inputs: Tensor) -> Tensor:
    """`[batch, features]`: what the network's `embed` gives, or else the mean of what enters its last layer."""
    if hasattr(network, "embed"):
        return network.embed(inputs)  # type: ignore[operator]
    return with_last_features(network, inputs)[1].mean(1)
