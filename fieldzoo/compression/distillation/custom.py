"""Distil any teacher into your own module with one call."""

from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from fieldzoo.compression.adapter import Adapter
from fieldzoo.compression.distillation.lessons import as_students
from fieldzoo.compression.distillation.loss import DistillationLoss, Opinion, on_device
from fieldzoo.compression.distillation.sound import SUREST
from fieldzoo.compression.own_model import Compressed, OwnModel
from fieldzoo.configs.compression import LossWeights
from fieldzoo.runtime.engines import Export, open_engine
from fieldzoo.runtime.entries import is_export, locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.training.objectives import Framewise, Objective
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import load_model


class AnyTeacher:
    """The `Adviser` for a teacher that takes the loader's inputs, and gives the student's classes."""

    windows, other_classes, embedding_width = 1, 0, 0

    def __init__(self, teacher: nn.Module | Predictor | str | Path) -> None:
        self.model: Any = teacher
        if isinstance(teacher, nn.Module):
            self.model = (deepcopy(teacher) if isinstance(teacher, ZooModel) else Adapter(deepcopy(teacher))).eval()
        elif isinstance(teacher, str | Path) and not is_export(path := locate(teacher)):
            self.model = load_model(path)
        elif isinstance(teacher, str | Path):
            engine = open_engine(path, path.read_bytes())
            self.model = Export(path) if engine.metadata else engine
        self.info: ModelInfo | None = self.model.info if isinstance(self.model, Predictor) else None

    def logits(self, inputs: Tensor) -> Any:
        if isinstance(self.model, nn.Module):
            with torch.no_grad(), torch.autocast(inputs.device.type, enabled=False):
                return on_device(self.model, inputs.device)(inputs)
        run = self.model.infer if self.info else self.model
        outputs = np.concatenate([run(one[None])[0] for one in inputs.cpu().numpy()])  # its batch may be fixed
        if self.info and self.info.labels:
            outputs = as_students(logit(outputs.astype(float).clip(SUREST, 1 - SUREST)), self.info)
        return torch.tensor(outputs, dtype=torch.float32, device=inputs.device)

    def __call__(self, batch: Any, chance: Tensor) -> Opinion:
        nothing = torch.zeros(len(batch[0]), 0)
        return Opinion(self.logits(batch[0]), nothing, nothing)


def _checked_outputs(teacher: AnyTeacher, student: OwnModel) -> Tensor:
    """The teacher's, for the held-out examples."""
    try:
        outputs = teacher.logits(student.feed.held_out)
    except Exception as error:  # it is the user's own code, or a runtime with exception types of its own
        raise FieldzooError(f"the teacher does not take the loader's inputs: {error}") from error
    if not (isinstance(outputs, Tensor) and isinstance(own := student.outputs(), Tensor)):
        raise FieldzooError("teacher and student must each give one tensor; `fieldzoo distill` takes detectors")
    if outputs.shape != own.shape:
        raise FieldzooError(
            f"the teacher gives {[*outputs.shape[1:]]} for an input, and the student {[*own.shape[1:]]}"
        )
    if teacher.info and teacher.info.labels and student.model.labels not in ([], teacher.info.labels):
        raise FieldzooError("the teacher's classes, or their order, are not the student's")
    return outputs


def distill(
    teacher: nn.Module | Predictor | str | Path,
    student: nn.Module,
    loader: Iterable[Any],
    *,
    steps: int = 1000,
    lr: float = 2e-3,
    objective: Objective | None = None,
    device: str | torch.device | None = None,
    seed: int | None = None,
) -> Compressed:
    """Train a copy of `student` to give the outputs of `teacher`, which may have any architecture.

    Args:
        teacher: A module, a fieldzoo model or export, or an ONNX or TFLite file whose first output is logits.
        student: A module that takes the same inputs, and gives logits of the same shape. It is not changed.
        loader: Gives inputs, or inputs and targets, and can be iterated more than once.
        steps: Batches to train on.
        lr: The highest learning rate.
        objective: What the outputs mean. The default is that of `compress`.
        device: Where it trains. By default, on a GPU if there is one.
        seed: By default, the seed that torch was last given.
    """
    adviser, seed = AnyTeacher(teacher), torch.initial_seed() if seed is None else seed
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        own = OwnModel(student, loader, device)
        originals = _checked_outputs(adviser, own)
        objective, has_targets = own.objective_for(objective, originals)
        if own.model.info.scores_frames and not isinstance(objective, Framewise):
            objective = Framewise(objective)
        loss = DistillationLoss(own.model.network, None, own.features, objective, LossWeights(), [adviser])
        own.train(loss, own.feed.batches(has_targets), steps, lr, seed)
    if adviser.info:
        own.model.info.inherit_licences(adviser.info)
    return own.result(originals, [])
