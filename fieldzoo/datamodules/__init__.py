"""Readers for users' data, leak-free splits, and batches for training."""

from typing import Any

from fieldzoo.datamodules.audio import AudioData
from fieldzoo.datamodules.base import Data
from fieldzoo.datamodules.images import ImageData
from fieldzoo.datamodules.table import TableData
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo

DATAMODULES: dict[str, type[Data[Any]]] = {"sound": AudioData, "table": TableData, "detection": ImageData}


def open_data(settings: dict[str, Any], info: ModelInfo) -> Data[Any]:
    if settings.get("task") != info.task:
        raise FieldzooError(f"a {info.task} model cannot use {settings.get('task', 'any')} data")
    return DATAMODULES[info.task](settings, info)
