"""Describe a compressed network's shape, and give that shape to a freshly built network."""

from typing import Any

import torch
from torch import nn

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "relu6": nn.ReLU6}
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d)
WEIGHTED = (*CONVOLUTIONS, nn.Linear)
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
_WIDTH_ATTRIBUTES = {
    CONVOLUTIONS: ("in_channels", "out_channels", "groups"),
    NORMS: ("num_features",),
    (nn.Linear,): ("in_features", "out_features"),
}


class Removed(nn.Identity):
    """Stands where a residual block or a gate was."""


def _width_attributes(module: nn.Module) -> tuple[str, ...]:
    return next((names for kinds, names in _WIDTH_ATTRIBUTES.items() if isinstance(module, kinds)), ())


def describe_shape(network: nn.Module) -> dict[str, Any]:
    modules = dict(network.named_modules(remove_duplicate=False))
    return {
        "widths": {
            name: [getattr(module, attribute) for attribute in attributes]
            for name, module in modules.items()
            if (attributes := _width_attributes(module))
        },
        "removed": [name for name, module in modules.items() if isinstance(module, Removed)],
        "activations": {
            name: key for name, module in modules.items() for key, kind in ACTIVATIONS.items() if type(module) is kind
        },
    }


def restore(network: nn.Module, shape: dict[str, Any], weights: dict[str, torch.Tensor]) -> None:
    """Reshape `network` in place and hand it the weights. It may have been built on the meta device."""
    for name in shape["removed"]:
        network.set_submodule(name, Removed(), strict=True)
    for name, key in shape["activations"].items():
        if type(network.get_submodule(name)) is not ACTIVATIONS[key]:
            network.set_submodule(name, ACTIVATIONS[key](), strict=True)
    for name, widths in shape["widths"].items():
        module = network.get_submodule(name)
        for attribute, width in zip(_width_attributes(module), widths, strict=True):
            setattr(module, attribute, width)
        for key, tensor in module.state_dict().items():
            if "." not in key:
                empty = torch.empty_like(weights[f"{name}.{key}"], dtype=tensor.dtype, device="meta")
                setattr(module, key, nn.Parameter(empty) if isinstance(getattr(module, key), nn.Parameter) else empty)
    network.load_state_dict(weights, assign=True)
