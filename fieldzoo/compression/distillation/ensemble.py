"""Further teachers for distillation."""

from pathlib import Path

import torch

from fieldzoo.runtime.entries import locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.zoo.classifier import Classifier
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import load_model


@torch.no_grad()
def _output_shape(model: ZooModel) -> torch.Size:
    return model.network(model.frontend(torch.zeros(1, *model.info.input_shape))).shape


def _difference(member: ZooModel, teacher: ZooModel) -> str | None:
    """Members are fed the teacher's features, and must not have learnt from what judges the student."""
    if not isinstance(member, Classifier):
        return "it is no classifier, and a detector's candidates are its own"
    if (member.labels, member.info.multilabel) != (teacher.labels, teacher.info.multilabel):
        return "its classes differ"
    fitted = (model.frontend.state_dict().values() for model in (member, teacher))
    is_alike = all(
        getattr(member.info, name) == getattr(teacher.info, name) for name in ("frontend", "input_shape", "columns")
    )
    if not (is_alike and all(map(torch.equal, *fitted))):
        return "its front end differs"
    if _output_shape(member) != _output_shape(teacher):
        return "it divides a window into other frames"
    if member.info.split != teacher.info.split:
        return "its split differs, so it may have been trained on validation data"
    return None


def open_ensemble(names: str | list[str], teacher: ZooModel) -> dict[Path, ZooModel]:
    paths = [locate(str(name)) for name in (names if isinstance(names, list) else [names])]
    members = {path: load_model(path) for path in paths}
    for path, member in members.items():
        if difference := _difference(member, teacher):
            raise FieldzooError(f"{path} cannot join the ensemble: {difference}")
    return members
