"""A user's model and loader, as `compress` and `distill` work on them, and what they return."""

import logging
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fieldzoo.compression.adapter import Adapter, Feed
from fieldzoo.compression.fidelity import Fidelity
from fieldzoo.compression.inputs import tensors_in
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.configs.training import Optimizer, Trainer
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_writable
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.training import make_module
from fieldzoo.training.fitting import fit
from fieldzoo.training.objectives import Exclusive, Imitation, Objective
from fieldzoo.zoo.model import ZooModel, evaluating
from fieldzoo.zoo.storage import save_model
from fieldzoo.zoo.transfer import refrozen, thawed

log = logging.getLogger(__name__)
POOR_R2 = 0.5


@dataclass
class Compressed:
    model: nn.Module
    whole_layers: list[str]  # their outputs could not be narrowed
    info: ModelInfo
    fidelity: dict[str, Any]  # to the original, on held-out examples: `r2`, and for rows of scores `agreement`
    _inputs: tuple[Any, Any] = field(repr=False)  # some that were learnt from, and the held-out ones

    def _packed(self, network: nn.Module) -> ZooModel:
        return self.model if isinstance(self.model, ZooModel) else ZooModel(self.info, nn.Sequential(), network)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        check_writable(Path(path), overwrite)
        save_model(self._packed(self.model), Path(path))

    def export(
        self, path: str | Path, overwrite: bool = False, precision: str = "fp32", max_drop: float = 0.01
    ) -> dict[str, Any]:
        """Write a verified `.onnx` or `.tflite` file. int8 may lose `max_drop` of `r2` on the held-out examples."""
        from fieldzoo.export import export

        check_writable(Path(path), overwrite)
        refuse_unexportable(self._inputs[0])
        model, (inputs, held_out) = self._packed(Adapter(self.model)), (own.numpy(force=True) for own in self._inputs)
        if precision == "fp32":
            return export(model, path, overwrite=overwrite)
        originals = model.infer(held_out)

        def judge(exported: Predictor) -> Fidelity:
            return Fidelity(exported.infer(held_out), originals, len(held_out))

        return export(model, path, precision, inputs, judge, max_drop, overwrite)


def refuse_unexportable(inputs: Any) -> None:
    if not isinstance(inputs, Tensor) or inputs.dtype != torch.float32:
        raise FieldzooError(
            "an export takes one float32 tensor; for other inputs, give result.model to torch.onnx.export"
        )


def _are_class_logits(outputs: Any, targets: Any) -> bool:
    if not (isinstance(outputs, Tensor) and outputs.ndim == 2 and outputs.shape[1] > 1 and outputs.min() < 0):
        return False
    is_index = isinstance(targets, Tensor) and targets.ndim == 1 and targets.dtype == torch.int64
    return is_index and bool(0 <= targets.min() <= targets.max() < outputs.shape[1])


class OwnModel:
    """`model` is a copy of the user's module, in the form of a fieldzoo model."""

    def __init__(self, module: nn.Module, loader: Iterable[Any], device: str | torch.device | None) -> None:
        self.trainer = _trainer_on(device)
        self._frozen = {name for name, weight in module.named_parameters() if not weight.requires_grad}
        copy = deepcopy(module).cpu().eval()
        if isinstance(copy, ZooModel):
            self.model, self.feed = thawed(copy), Feed(loader, copy)
            copy.info.metrics = {}
        else:
            self.feed = Feed(loader, adapter := Adapter(copy))
            shape = list(tensors_in(self.feed.sample)[0].shape[1:])
            info = ModelInfo("custom", type(module).__name__, [], input_shape=shape)
            self.model = ZooModel(info, nn.Sequential(), adapter).eval()
        self.model.network.requires_grad_(True)
        self.features = self.model.frontend(self.feed.sample)

    def outputs(self) -> Any:
        """For the held-out examples."""
        with evaluating(self.model):
            return self.model(self.feed.held_out)

    def objective_for(self, given: Objective | None, outputs: Any) -> tuple[Objective, bool]:
        """And whether it knows what the loader's targets mean. `outputs` are the teacher's."""
        if given:
            return given, True
        if self.model.labels:
            return make_module(deepcopy(self.model)).objective, False
        return (Exclusive(), True) if _are_class_logits(outputs, self.feed.targets) else (Imitation(outputs), False)

    def train(self, loss: nn.Module, batches: Iterable[Any], steps: int, lr: float, seed: int) -> None:
        module = make_module(self.model, Optimizer("muon", lr), steps, False, loss)
        fit(module, batches, self.trainer(steps), seed)

    def result(self, originals: Any, whole_layers: list[str]) -> Compressed:
        """`originals` are the teacher's outputs for the held-out examples."""
        model = self.model.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
        own, theirs = ([np.asarray(part.float()) for part in tensors_in(x)] for x in (self.outputs(), originals))
        fidelity = Fidelity(own, theirs, len(self.feed.held_out)).figures() | {"held_out": self.feed.holds_out}
        if not fidelity["r2"] >= POOR_R2:
            log.warning(f"The result is far from the original: R2 is {fidelity['r2']:.2f} on held-out examples.")
        model.info.parameters, model.info.macs = count_parameters(model), count_macs(model.network, self.features)
        module = model.network.module if isinstance(model.network, Adapter) else refrozen(model)
        for name, weight in module.named_parameters():
            weight.requires_grad, weight.grad = name not in self._frozen, None
        whole_layers = [name.removeprefix("module.") for name in whole_layers]
        return Compressed(
            module.eval(), whole_layers, model.info, fidelity, (self.feed.calibration, self.feed.held_out)
        )


def _trainer_on(device: str | torch.device | None) -> partial[Trainer]:
    if device is None:
        return partial(Trainer)
    try:
        torch.zeros(1, device=(device := torch.device(device)))
    except (RuntimeError, AssertionError) as error:
        raise FieldzooError(f"device={device} is not available: {str(error).splitlines()[0]}") from error
    return partial(Trainer, accelerator=device.type, devices=[device.index] if device.index else 1)
