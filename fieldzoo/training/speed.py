"""What makes training faster on a CPU, without changing its result."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fieldzoo.zoo.model import evaluating

CPU = torch.device("cpu")
SMALL_MAP = 36  # positions


@lru_cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so every step would fault its activations in again.

    This holds for the whole process, so only the command line calls it.
    """
    if glibc := _glibc():
        trim_threshold, mmap_max = -1, -4
        glibc.mallopt(trim_threshold, 2**31 - 1)
        glibc.mallopt(mmap_max, 0)


def release_freed_memory() -> None:
    """Between stages whose tensors differ in size, the holes that one leaves in the heap are of no use to the next."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


def has_bfloat16() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def bfloat16_pays(network: nn.Module) -> bool:
    """Dense convolutions gain from native bfloat16; depthwise ones and MLPs lose."""
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    return has_bfloat16() and bool(convolutions) and all(convolution.groups == 1 for convolution in convolutions)


@lru_cache
def _taps(height: int, width: int, kernel: Any, padding: Any, stride: Any) -> Tensor:
    """[input positions x output positions, kernel taps]: one where the tap joins the two."""
    one_hot = torch.eye(height * width).view(-1, 1, height, width)
    return F.unfold(one_hot, kernel, padding=padding, stride=stride).transpose(1, 2).flatten(0, 1)


class _SmallDepthwise(torch.autograd.Function):
    """oneDNN has no fast weight gradient for 5 x 5 depthwise kernels. On a small map it is one batched product."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, layer: nn.Conv2d) -> Tensor:
        context.save_for_backward(maps, weight)
        context.layer = layer
        return F.conv2d(maps, weight, None, layer.stride, layer.padding, 1, layer.groups)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        (maps, weight), layer = context.saved_tensors, context.layer
        geometry = layer.stride, layer.padding, (1, 1), False, (0, 0), layer.groups
        to_maps = torch.ops.aten.convolution_backward(gradient, maps, weight, None, *geometry, (True, False, False))[0]
        pairs = maps.flatten(2).permute(1, 2, 0).contiguous() @ gradient.flatten(2).transpose(0, 1).contiguous()
        to_weight = pairs.flatten(1) @ _taps(*maps.shape[2:], layer.kernel_size, layer.padding, layer.stride)
        return to_maps, to_weight.view_as(weight), None


def _depthwise(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    if maps.is_cpu and maps.shape[2] * maps.shape[3] <= SMALL_MAP and not torch.is_autocast_enabled("cpu"):
        return _SmallDepthwise.apply(maps, layer.weight, layer)
    return nn.Conv2d.forward(layer, maps)


def suits_channels_last(network: nn.Module, device: torch.device) -> bool:
    """That memory layout is faster, but torch's backward pass is unsound with it in two cases.

    On Apple's GPUs, BatchNorm gets wrong gradients. With AVX2, a strided 1 x 1 convolution of fewer channels than
    a vector holds corrupts the heap.
    """
    return device.type != "mps" and not any(
        isinstance(module, nn.Conv2d)
        and module.kernel_size == (1, 1)
        and max(module.stride) > 1
        and module.in_channels < 8
        for module in network.modules()
    )


def in_fast_layout(network: Any, example: Any, device: torch.device = CPU) -> nn.Module:
    """Change it to channels-last in place, unless that is unsound or its forward cannot take it, as with `.view`."""
    if suits_channels_last(network, device) and any(weight.ndim == 4 for weight in network.parameters()):
        with suppress(RuntimeError), evaluating(network):
            network.to(memory_format=torch.channels_last)(example[:2].to(next(network.parameters()).device))
            return network
    return network.to(memory_format=torch.contiguous_format)


@contextmanager
def fast_training(network: nn.Module, example: Any, device: torch.device) -> Iterator[None]:
    layers = [
        module
        for module in network.modules()
        if type(module) is nn.Conv2d
        and 1 < module.groups == module.in_channels == module.out_channels
        and module.kernel_size[0] > 3
        and (module.bias, module.dilation, module.padding_mode) == (None, (1, 1), "zeros")
        and not isinstance(module.padding, str)
    ]
    in_fast_layout(network, example, device)
    for layer in layers:
        layer.forward = partial(_depthwise, layer)  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
