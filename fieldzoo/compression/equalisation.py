"""Give the channels that enter a depthwise convolution one range, without changing what the network computes.

int8 has one scale for a whole tensor. A depthwise layer does not mix channels, so it amplifies the rounding of a faint
one undiluted; this is where EfficientNet loses most.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fieldzoo.compression.tracing import WEIGHTED, is_dense, names_of, watching
from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import NORMS

MAX_GAIN = 30


def equalise(network: nn.Module, sample: Tensor) -> None:
    """Scale each channel up in the BatchNorm before, and down in the kernel. Only ReLU lets a scale pass, so each
    change is tried, and undone if the outputs move."""
    ran: list[tuple[Any, Tensor]] = []

    def note(name: str, given: Tensor, _: Tensor) -> None:
        ran.append((network.get_submodule(name), given.abs().movedim(1, 0).flatten(1).amax(1)))

    def outputs() -> Tensor:
        result = network(sample[:8])
        return torch.cat([part.flatten() for part in ([result] if isinstance(result, Tensor) else result)])

    with evaluating(network):
        with watching(network, names_of(network, (*WEIGHTED, *NORMS)), note):
            network(sample)
        expected = outputs()
        for (norm, _), (layer, peaks) in pairwise(ran):
            is_depthwise = isinstance(layer, nn.Conv2d) and not is_dense(layer) and layer.groups == layer.out_channels
            if not (
                is_depthwise
                and isinstance(norm, NORMS)
                and norm.affine
                and len(norm.weight) == len(layer.weight) == len(peaks)
            ):
                continue
            gain = (peaks.median() / peaks.clamp(min=1e-9)).clamp(1 / MAX_GAIN, MAX_GAIN)
            changes = [(norm.weight, gain), (norm.bias, gain), (layer.weight, 1 / gain.view(-1, 1, 1, 1))]
            originals = [tensor.clone() for tensor, _ in changes]
            for tensor, factor in changes:
                tensor.mul_(factor)
            if not torch.allclose(outputs(), expected, rtol=0, atol=1e-5 * float(expected.abs().max())):
                for (tensor, _), original in zip(changes, originals, strict=True):
                    tensor.copy_(original)
