"""Compress your own module with one call."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fieldzoo.compression.budget import Budget
from fieldzoo.compression.distillation import Distillation
from fieldzoo.compression.equalisation import equalise
from fieldzoo.compression.pruning import Pruner, Pruning
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import claim, existing
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.zoo.fitting import fit
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.objectives import Exclusive, Objective
from fieldzoo.zoo.storage import load_model, save_model
from fieldzoo.zoo.training import ADAMW


@dataclass
class Compressed:
    model: nn.Module
    whole_layers: list[str]  # their outputs could not be narrowed
    info: ModelInfo

    def _packed(self, path: str | Path, overwrite: bool) -> ZooModel:
        claim(Path(path), overwrite)
        return ZooModel(self.info, nn.Sequential(), self.model)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        save_model(self._packed(path, overwrite), Path(path))

    def export(self, path: str | Path, overwrite: bool = False) -> dict[str, Any]:
        """Write a verified float `.onnx` or `.tflite` file."""
        from fieldzoo.export import export

        return export(self._packed(path, overwrite), path, overwrite=overwrite)


def _endless(loader: Iterable[Any]) -> Iterator[tuple[Tensor, Any]]:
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
    seed: int = 0,
) -> Compressed:
    """Prune a copy of `model` to the budget, refit it, and distil it for `steps` batches.

    `loader` gives inputs, or inputs and targets. The default objective is for class logits.
    """
    if macs is None and params is None:
        raise FieldzooError("give a budget: macs= or params=, as a fraction or a count")
    objective, pruning, batches = objective or Exclusive(), pruning or Pruning(), _endless(loader)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        sample = next(batches)[0]
        pruner = Pruner(deepcopy(model).cpu(), sample, pruning)
        student = pruner.prune(Budget(macs, params).limits(pruner.full_work), batches, objective)
        if steps:
            weights = {"task": 1.0, "output": 1.0, "inner": 0.1}
            module = Distillation(
                student,
                pruner.teacher,
                sample,
                objective,
                weights,
                optimizer=ADAMW | {"name": "muon", "lr": lr},
                seed=seed,
            )
            fit(module, batches, {"max_steps": steps})
    student = student.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    if pruning.activation == "relu":
        equalise(student, sample)
    sizes = {"parameters": count_parameters(student), "macs": count_macs(student, sample)}
    info = ModelInfo("custom", type(model).__name__, [], input_shape=list(sample.shape[1:]), **sizes)  # type: ignore[arg-type]
    return Compressed(student, pruner.whole_layers, info)


def load(path: str | Path, module: nn.Module) -> nn.Module:
    """Open a saved result. `module` is the architecture as it was before compression; it is not changed."""
    return load_model(existing(path), deepcopy(module)).network
