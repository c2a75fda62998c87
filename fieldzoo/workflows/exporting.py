"""Export a model with the data that it was trained and validated on."""

import hashlib
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from fieldzoo.configs.data import Data
from fieldzoo.configs.teacher import Teacher
from fieldzoo.datamodules import make_datamodule
from fieldzoo.datamodules.base import DataModule
from fieldzoo.evaluation import score
from fieldzoo.export import export
from fieldzoo.runtime.files import DIGEST_LENGTH
from fieldzoo.workflows.distilling import course_class
from fieldzoo.zoo.model import ZooModel

CALIBRATION_EXAMPLES = 128
UNLABELLED_HOURS = 4


def split_data(model: ZooModel, settings: Data) -> DataModule[Any]:
    """With only unlabelled data, the model's own detections are the labels that its export must keep."""
    data = make_datamodule(settings, deepcopy(model.info))
    if settings.roots:
        data.load()
    else:
        weights = hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values()))
        digest = weights.hexdigest()[:DIGEST_LENGTH]
        course_class(model.info)(model, digest, data, Teacher(max_hours=UNLABELLED_HOURS)).load()
    data.split()
    return data


def export_checked(
    model: ZooModel, data: DataModule[Any] | None, path: Path, precision: str, max_drop: float, overwrite: bool
) -> dict[str, Any]:
    if data is None:
        return export(model, path, precision, max_drop=max_drop, overwrite=overwrite)
    rng = np.random.default_rng(0)
    batches = -(-CALIBRATION_EXAMPLES // data.settings.batch_size)
    inputs = np.concatenate([data.draw(rng, augment=False)[0].numpy() for _ in range(batches)])
    judge = (lambda exported: score(exported, data, data.deciding_items())) if data.validation else None
    return export(model, path, precision, inputs, judge, max_drop, overwrite)
