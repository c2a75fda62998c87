"""Describe a compressed network's shape, and give that shape to a freshly built network."""

from collections import OrderedDict
from typing import Any

import torch
from torch import nn

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "relu6": nn.ReLU6}
SMOOTH_ACTIVATIONS = (nn.SiLU, nn.GELU, nn.Mish, nn.Hardswish)
TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d)
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, *TRANSPOSED)
WEIGHTED = (*CONVOLUTIONS, nn.Linear)
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
_WIDTH_ATTRIBUTES = {
    CONVOLUTIONS: ("in_channels", "out_channels", "groups"),
    NORMS: ("num_features",),
    (nn.Linear,): ("in_features", "out_features"),
}


class Removed(nn.Identity):
    """Stands where a residual block, a gate or an unused layer was."""


class ResizingConv2d(nn.Conv2d):
    """A first layer that shrinks its input by `scale`, so that all later layers work on smaller maps."""

    scale: float

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        size = [int(input.shape[-2] * self.scale + 0.5), int(input.shape[-1] * self.scale + 0.5)]
        return self._conv_forward(nn.functional.interpolate(input, size, mode="bilinear"), self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, scale={self.scale:.3g}"


def resize_input(layer: Any, scale: float) -> None:
    """Turn a Conv2d into a `ResizingConv2d`, in place."""
    layer.__class__, layer.scale = ResizingConv2d, scale


def has_heads(module: nn.Module) -> bool:
    """Whether it is attention in timm's form, whose heads can be removed."""
    is_fused = all(isinstance(getattr(module, name, None), nn.Linear) for name in ("qkv", "proj"))
    return is_fused and {"num_heads", "head_dim", "attn_dim"} <= vars(module).keys()


def _width_attributes(module: nn.Module) -> tuple[str, ...]:
    if has_heads(module):
        return "num_heads", "attn_dim"
    return next((names for kinds, names in _WIDTH_ATTRIBUTES.items() if isinstance(module, kinds)), ())


def output_widths(network: nn.Module) -> dict[str, int]:
    layers: Any = ((name, layer) for name, layer in network.named_modules() if isinstance(layer, WEIGHTED))
    return {name: layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels for name, layer in layers}


def update_stated_widths(network: nn.Module, earlier: dict[str, int]) -> None:
    """timm's networks state the width of their features. It follows the last layer in them that had that width."""
    now = output_widths(network)
    for prefix, module in network.named_modules():
        for attribute in (
            () if isinstance(module, NORMS) else {"num_features", "head_hidden_size"} & vars(module).keys()
        ):
            inside = (name for name in reversed(now) if name.startswith(f"{prefix}.") or not prefix)
            if source := next((name for name in inside if earlier[name] == getattr(module, attribute)), None):
                setattr(module, attribute, now[source])


def describe_shape(network: nn.Module) -> dict[str, Any]:
    modules = dict(network.named_modules(remove_duplicate=False))
    return {
        "widths": {
            name: [getattr(module, attribute) for attribute in attributes]
            for name, module in modules.items()
            if (attributes := _width_attributes(module))
        },
        "removed": [name for name, module in modules.items() if isinstance(module, Removed)],
        "resized": {name: module.scale for name, module in modules.items() if isinstance(module, ResizingConv2d)},
        "activations": {
            name: key for name, module in modules.items() for key, kind in ACTIVATIONS.items() if type(module) is kind
        },
    }


def restore(network: nn.Module, shape: dict[str, Any], weights: dict[str, torch.Tensor]) -> None:
    """Reshape `network` in place and hand it the weights. It may have been built on the meta device."""
    earlier = output_widths(network)
    for name in shape["removed"]:
        network.set_submodule(name, Removed(), strict=True)
    for name, key in shape["activations"].items():
        if type(network.get_submodule(name)) is not ACTIVATIONS[key]:
            network.set_submodule(name, ACTIVATIONS[key](), strict=True)
    for name, scale in shape.get("resized", {}).items():
        resize_input(network.get_submodule(name), scale)
    for name, widths in shape["widths"].items():
        module = network.get_submodule(name)
        for attribute, width in zip(_width_attributes(module), widths, strict=True):
            setattr(module, attribute, width)
        for key, tensor in module.state_dict().items():
            if "." not in key:
                empty = torch.empty_like(weights[f"{name}.{key}"], dtype=tensor.dtype, device="meta")
                old = getattr(module, key)
                setattr(module, key, nn.Parameter(empty, old.requires_grad) if isinstance(old, nn.Parameter) else empty)
    versioned: Any = OrderedDict(weights)
    versioned._metadata = network.state_dict()._metadata  # type: ignore[attr-defined]  # some modules insist on theirs
    network.load_state_dict(versioned, assign=True)
    update_stated_widths(network, earlier)
