"""Distil any teacher into your own module with one call."""

from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from fieldzoo.compression.custom import Compressed, endless
from fieldzoo.compression.distillation.lessons import as_students
from fieldzoo.compression.distillation.loss import DistillationLoss, Opinion, on_device
from fieldzoo.compression.distillation.sound import SUREST
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.configs.compression import LossWeights
from fieldzoo.configs.training import Optimizer, Trainer
from fieldzoo.runtime.engines import Export, open_engine
from fieldzoo.runtime.entries import is_export, locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.training.classifier import objective_of
from fieldzoo.training.fitting import fit
from fieldzoo.training.module import TrainingModule
from fieldzoo.training.objectives import Exclusive, Framewise, Objective
from fieldzoo.zoo.classifier import Classifier
from fieldzoo.zoo.model import ZooModel, evaluating
from fieldzoo.zoo.storage import load_model


class AnyTeacher:
    """The `Adviser` for a teacher that takes the loader's inputs, and gives the student's classes."""

    windows, other_classes, embedding_width = 1, 0, 0

    def __init__(self, teacher: nn.Module | Predictor | str | Path) -> None:
        self.model: Any = teacher
        if isinstance(teacher, nn.Module):
            self.model = deepcopy(teacher).eval()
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
        nothing = batch[0].new_zeros(len(batch[0]), 0)
        return Opinion(self.logits(batch[0]), nothing, nothing)


def _check(teacher: AnyTeacher, student: ZooModel, sample: Tensor) -> None:
    shapes = []
    for name, run in {"teacher": teacher.logits, "student": student}.items():
        try:
            with evaluating(student):
                outputs = run(sample)
        except Exception as error:  # it is the user's own code, or a runtime with exception types of its own
            raise FieldzooError(f"the {name} does not take inputs of {list(sample.shape)}: {error}") from error
        if not isinstance(outputs, Tensor):
            raise FieldzooError(f"the {name} gives no single tensor of logits; `fieldzoo distill` takes detectors")
        shapes.append(list(outputs.shape[1:]))
    if shapes[0] != shapes[1]:
        raise FieldzooError(f"the teacher gives {shapes[0]} for an input, and the student {shapes[1]}")
    if teacher.info and teacher.info.labels and student.labels and teacher.info.labels != student.labels:
        raise FieldzooError("the teacher's classes, or their order, are not the student's")


def distill(
    teacher: nn.Module | Predictor | str | Path,
    student: nn.Module,
    loader: Iterable[Any],
    *,
    steps: int = 1000,
    lr: float = 2e-3,
    objective: Objective | None = None,
    seed: int | None = None,
) -> Compressed:
    """Train a copy of `student` to give the outputs of `teacher`, which may have any architecture.

    Args:
        teacher: A module, a fieldzoo model or export, or an ONNX or TFLite file whose first output is logits.
        student: A module that takes the same inputs, and gives logits of the same shape. It is not changed.
        loader: Gives inputs, or inputs and targets, and can be iterated more than once.
        steps: Batches to train on.
        lr: The highest learning rate.
        objective: What the outputs mean. By default, what a fieldzoo model's mean, or else class logits.
        seed: By default, the seed that torch was last given.
    """
    adviser, batches, model = AnyTeacher(teacher), endless(loader), deepcopy(student).cpu()
    seed = torch.initial_seed() if seed is None else seed
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        sample = next(batches)[0]
        custom = ModelInfo("custom", type(student).__name__, [], input_shape=list(sample.shape[1:]))
        whole = model if isinstance(model, ZooModel) else ZooModel(custom, nn.Sequential(), model)
        _check(adviser, whole, sample)
        described = whole.info if isinstance(whole, Classifier) else adviser.info
        objective = objective or (objective_of(described) if described and described.labels else Exclusive())
        objective = objective.objective if isinstance(objective, Framewise) else objective
        objective = Framewise(objective) if whole.info.scores_frames else objective
        loss = DistillationLoss(whole.network, None, whole.frontend(sample), objective, LossWeights(), [adviser])
        fit(TrainingModule(whole, Optimizer("muon", lr), steps, False, loss), batches, Trainer(steps), seed)
    whole.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    if adviser.info:
        whole.info.inherit_licences(adviser.info)
    whole.info.parameters, whole.info.macs = count_parameters(whole), count_macs(whole, sample)
    return Compressed(model, [], whole.info)
