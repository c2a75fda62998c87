"""fieldzoo models that teach batch by batch, and so hear the same mixtures and augmentation as the student."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fieldzoo.compression.distillation.loss import Opinion, on_device
from fieldzoo.runtime.entries import is_export, locate
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.training.speed import in_fast_layout
from fieldzoo.training.transform import network_batch
from fieldzoo.zoo.classifier import Classifier, over_time
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import load_model


def open_live(names: str | list[str]) -> dict[Path, ZooModel]:
    paths = [locate(str(name)) for name in (names if isinstance(names, list) else [names])]
    for path in filter(is_export, paths):
        raise FieldzooError(f"{path} is an export, and only a model file can teach batch by batch")
    return {path: load_model(path) for path in paths}


def _obstacle(teacher: ZooModel, student: ModelInfo) -> str | None:
    info = teacher.info
    if not isinstance(teacher, Classifier):
        return "it is no classifier, and a detector's candidates are its own"
    if any(getattr(info, name) != getattr(student, name) for name in ("input_shape", "sample_rate", "columns")):
        return f"its input differs from the student's: it takes {teacher.analysis().describe_input()}"
    if lacking := [label for label in student.labels if label not in info.labels]:
        return f"it lacks the classes {truncated_list(lacking)}"
    if (info.multilabel, info.abstains) != (student.multilabel, student.abstains):
        return "its scores are of another kind: data.multilabel or data.synthetic_background differs"
    if len(info.labels) > len(student.labels) and not info.multilabel:
        return "it has further classes, which exclude the student's"
    if not set(info.split.get("train", ())).isdisjoint(student.split.get("validation", ())):
        return "its split differs, so it was trained on validation data"
    return None


class LiveTeacher:
    """An `Adviser`. It may have its own front end and network, and more classes than the student."""

    windows, embedding_width = 1, 0

    def __init__(self, path: Path, model: ZooModel, student: ModelInfo) -> None:
        if obstacle := _obstacle(model, student):
            raise FieldzooError(f"{path} cannot teach this student batch by batch: {obstacle}")
        model.info = replace(model.info, data=student.data)  # which say how its features are augmented
        in_fast_layout(model.eval().network, model.example_features())
        others = [label for label in model.labels if label not in student.labels]
        self.model, self.other_classes = model, len(others)
        self._order = torch.tensor([model.labels.index(label) for label in (*student.labels, *others)])

    @torch.no_grad()
    def __call__(self, batch: Any, chance: Tensor) -> Opinion:
        inputs, self._order = batch[0], self._order.to(batch[0].device)
        on_device(self.model, inputs.device)
        logits = self.model.network(network_batch(self.model, (inputs, None), chance=chance)[0])[..., self._order]
        shared, others = logits.tensor_split([len(self._order) - self.other_classes], -1)
        return Opinion(shared, over_time(others) if others.ndim == 3 else others, inputs.new_zeros(len(inputs), 0))
