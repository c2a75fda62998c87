"""Repair a pruned network by least squares, layer by layer, with no backward pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fieldzoo.compression.inputs import joined
from fieldzoo.compression.tracing import channel_axis, hooked, is_dense, names_of, watching
from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import NORMS

MAX_ROWS = 12_000  # positions per layer that the fit looks at
MAX_ACTIVATION = 10**8  # values in one layer's output for all examples together


def ridge(inputs: Tensor, targets: Tensor, strength: float = 1e-3) -> tuple[Tensor, Tensor]:
    """Solve `[rows, n] @ weight.T + offset ~ [rows, m]`, shrinking the weight toward zero."""
    input_mean, target_mean = inputs.mean(0), targets.mean(0)
    centred = inputs - input_mean
    gram = (centred.T @ centred).double()
    variance = gram.diagonal()
    # With few rows for each unknown, a weak penalty would fit noise.
    variance += (strength + 0.3 * inputs.shape[1] / len(inputs)) * (variance + 0.1 * variance.mean()) + 1e-12
    weight = torch.linalg.solve(gram, (centred.T @ (targets - target_mean)).double()).T.to(inputs.dtype)
    return weight, target_mean - weight @ input_mean


def _rows(layer: nn.Module, maps: Tensor) -> Tensor:
    axis = channel_axis(layer)
    return maps.movedim(axis, -1).reshape(-1, maps.shape[axis])


def _patches(layer: Any, maps: Tensor, rows: Tensor) -> Tensor:
    """[rows, inputs x taps]: what the layer sees at the given output positions"""
    if isinstance(layer, nn.Linear):
        return _rows(layer, maps)[rows]
    if any(layer.padding):
        maps = F.pad(maps, [pad for pad in layer.padding[::-1] for _ in range(2)])
    for axis, (kernel, stride, dilation) in enumerate(
        zip(layer.kernel_size, layer.stride, layer.dilation, strict=True)
    ):
        maps = maps.unfold(2 + axis, (kernel - 1) * dilation + 1, stride)[..., ::dilation]
    spatial = len(layer.kernel_size)
    view = maps.movedim(1, 1 + spatial)  # [examples, *positions, inputs, *taps]
    return view[torch.unravel_index(rows, view.shape[: 1 + spatial])].flatten(1)


def _is_plain(layer: Any) -> bool:
    """Dense, with nothing in its forward that `_patches` would miss."""
    ordinary = type(layer).forward in (nn.Linear.forward, nn.Conv1d.forward, nn.Conv2d.forward)
    zero_padded = getattr(layer, "padding_mode", "zeros") == "zeros" and not isinstance(
        getattr(layer, "padding", ()), str
    )
    return is_dense(layer) and ordinary and zero_padded


class Refit:
    """Remembers the teacher's output of every dense layer at sampled positions, and fits students to them."""

    def __init__(self, teacher: nn.Module, inputs: Sequence[Tensor]) -> None:
        names = [name for name, layer in teacher.named_modules() if _is_plain(layer)]
        self._teacher = teacher
        self._norm_after: dict[str, str] = {}
        self._targets: dict[str, tuple[Tensor, Tensor]] = {}
        outputs: list[tuple[str, Tensor]] = []

        def link(name: str, given: Tensor, _: Tensor) -> None:
            self._norm_after |= {layer: name for layer, output in outputs if output is given}

        def record(name: str, _: Tensor, output: Tensor) -> None:
            values = _rows(teacher.get_submodule(name), output)
            rows = torch.randperm(len(values))[:MAX_ROWS].sort().values.to(values.device)
            self._targets[name] = rows, values[rows]

        with evaluating(teacher):
            collect = watching(teacher, names, lambda name, _, output: outputs.append((name, output)))
            with collect, watching(teacher, names_of(teacher, NORMS), link):
                teacher(inputs[0][:1])
            largest = max((output.numel() for _, output in outputs), default=1)
            self._inputs = joined(inputs)[: max(8, MAX_ACTIVATION // largest)]
            ran = [name for name, _ in outputs]
            with watching(teacher, [name for name in names if ran.count(name) == 1], record):
                teacher(self._inputs)

    def __call__(self, student: nn.Module, kept: dict[str, Tensor]) -> None:
        """One forward pass, which solves each layer just before it runs, on what the repaired ones give it."""
        layers: dict[str, Any] = dict(student.named_modules())

        def solve(name: str, maps: Tensor) -> None:
            layer, (rows, targets) = layers[name], self._targets[name]
            norm = layers.get(self._norm_after.get(name, ""))
            patches = _patches(layer, maps, rows)
            error = targets[:, kept[name]] - F.linear(patches, layer.weight.flatten(1), layer.bias)
            change, offset = ridge(patches, error)
            if layer.bias is not None:
                layer.bias += offset
            elif isinstance(norm, NORMS) and norm.running_mean is not None:
                norm.running_mean.copy_(
                    self._teacher.get_buffer(f"{self._norm_after[name]}.running_mean")[kept[name]] - offset
                )
            else:
                return
            layer.weight += change.view(layer.weight.shape)

        hooks = (
            layers[name].register_forward_pre_hook(lambda _, inputs, name=name: solve(name, inputs[0]))
            for name in self._targets
            if name in layers
        )
        with evaluating(student), hooked(hooks):
            student(self._inputs)

    def restate_norms(self, student: nn.Module) -> None:
        """Give each BatchNorm the statistics of its new input, and the scale and shift that keep its output.

        Training uses a batch's own statistics, and would otherwise undo the repair in its first step.
        """

        def restate(norm: Any, inputs: tuple[Tensor, ...]) -> None:
            variance, mean = torch.var_mean(_rows(norm, inputs[0]), 0)
            slope = norm.weight / (norm.running_var + norm.eps).sqrt()
            norm.bias += slope * (mean - norm.running_mean)
            norm.weight.copy_(slope * (variance + norm.eps).sqrt())
            norm.running_mean.copy_(mean)
            norm.running_var.copy_(variance)

        norms = (
            norm for norm in student.modules() if isinstance(norm, NORMS) and norm.affine and norm.track_running_stats
        )
        with evaluating(student), hooked(norm.register_forward_pre_hook(restate) for norm in norms):
            student(self._inputs)
