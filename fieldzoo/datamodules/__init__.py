"""Readers for users' data, leak-free splits, and batches for training."""

from typing import Any

from fieldzoo.configs.data import Data
from fieldzoo.datamodules.base import DataModule
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.tasks import TASKS


def make_datamodule(settings: Data, info: ModelInfo, seed: int | None = None) -> DataModule[Any]:
    """The task's datamodule, which has read nothing yet."""
    if settings.task != info.task:
        raise FieldzooError(f"a {info.task} model cannot use {settings.task or 'any'} data")
    return TASKS[info.task].load("datamodule")(settings, info, seed)


def open_data(settings: Data, info: ModelInfo, seed: int | None = None) -> DataModule[Any]:
    """The task's datamodule with all of its items ready, but not yet split."""
    data = make_datamodule(settings, info, seed)
    data.load()
    return data
