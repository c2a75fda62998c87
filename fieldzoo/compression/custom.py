"""Compress your own module with one call."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fieldzoo.compression.budget import limits_of
from fieldzoo.compression.distillation.loss import DistillationLoss
from fieldzoo.compression.equalisation import equalise
from fieldzoo.compression.pruning.pruner import Pruner
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.configs.compression import Limits, LossWeights, Pruning
from fieldzoo.configs.training import Optimizer, Trainer
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_writable, existing
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.training.fitting import fit
from fieldzoo.training.module import TrainingModule
from fieldzoo.training.objectives import Exclusive, Objective
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import load_model, save_model


@dataclass
class Compressed:
    model: nn.Module
    whole_layers: list[str]  # their outputs could not be narrowed
    info: ModelInfo

    def _packed(self, path: str | Path, overwrite: bool) -> ZooModel:
        check_writable(Path(path), overwrite)
        return (
            self.model
            if self.info.labels and isinstance(self.model, ZooModel)
            else ZooModel(self.info, nn.Sequential(), self.model)
        )

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        save_model(self._packed(path, overwrite), Path(path))

    def export(self, path: str | Path, overwrite: bool = False) -> dict[str, Any]:
        """Write a verified float `.onnx` or `.tflite` file."""
        from fieldzoo.export import export

        return export(self._packed(path, overwrite), path, overwrite=overwrite)


def endless(loader: Iterable[Any]) -> Iterator[tuple[Tensor, Any]]:
    while True:
        batch = None
        for batch in loader:
            parts: Any = [batch, None] if isinstance(batch, Tensor) else [*batch, None]
            yield parts[0].cpu(), parts[1]
        if batch is None:
            raise FieldzooError("the loader gave no batches; it must be one that can be iterated more than once")


def compress(
    model: nn.Module,
    loader: Iterable[Any],
    *,
    macs: float | None = None,
    params: float | None = None,
    steps: int = 400,
    lr: float = 1e-3,
    objective: Objective | None = None,
    pruning: Pruning | None = None,
    seed: int | None = None,
) -> Compressed:
    """Prune a copy of `model` to the budget, refit it, and distil it for `steps` batches.

    Args:
        model: A network of convolutions and linear layers. It is not changed.
        loader: Gives inputs, or inputs and targets, and can be iterated more than once.
        macs: The MACs to keep: a fraction up to 1, or a count.
        params: The parameters to keep, likewise.
        steps: Of distillation. 0 stops after the refit.
        lr: The distillation's highest learning rate.
        objective: What the outputs mean. The default is for class logits.
        pruning: How channels are chosen and removed.
        seed: By default, the seed that torch was last given.
    """
    if macs is None and params is None:
        raise FieldzooError("give a budget: macs= or params=, as a fraction or a count")
    objective, pruning, batches = objective or Exclusive(), pruning or Pruning(), endless(loader)
    seed = torch.initial_seed() if seed is None else seed
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        sample = next(batches)[0]
        info = ModelInfo("custom", type(model).__name__, [], input_shape=list(sample.shape[1:]))
        pruner = Pruner(deepcopy(model).cpu(), sample, pruning)
        student = pruner.prune(limits_of(Limits(macs, params), pruner.full_work).values(), batches, objective)
        if steps:
            loss = DistillationLoss(student, pruner.teacher, sample, objective, LossWeights())
            module = TrainingModule(ZooModel(info, nn.Sequential(), student), Optimizer("muon", lr), steps, False, loss)
            fit(module, batches, Trainer(steps), seed)
    student = student.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    if pruning.activation == "relu":
        equalise(student, sample)
    info.parameters, info.macs = count_parameters(student), count_macs(student, sample)
    return Compressed(student, pruner.whole_layers, info)


def load(path: str | Path, module: nn.Module) -> nn.Module:
    """Open a saved result. `module` is the architecture as it was before compression; it is not changed."""
    return load_model(existing(path), deepcopy(module)).network
