"""Export a model with the data that it was trained and validated on."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from fieldzoo.configs.data import Data
from fieldzoo.datamodules import open_data
from fieldzoo.datamodules.base import DataModule
from fieldzoo.evaluation import score
from fieldzoo.export import export
from fieldzoo.zoo.model import ZooModel

CALIBRATION_EXAMPLES = 128


def split_data(model: ZooModel, settings: Data) -> DataModule[Any]:
    data = open_data(settings, deepcopy(model.info))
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
    judge = (lambda exported: score(exported, data, data.validation)) if data.validation else None
    return export(model, path, precision, inputs, judge, max_drop, overwrite)
