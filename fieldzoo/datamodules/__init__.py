"""Readers for users' data, leak-free splits, and batches for training."""

from typing import Any

from fieldzoo.datamodules.base import Data
from fieldzoo.datamodules.images.datamodule import ImageData
from fieldzoo.datamodules.items import GroupingError
from fieldzoo.datamodules.sound.datamodule import AudioData
from fieldzoo.datamodules.table import TableData
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo

DATAMODULES: dict[str, type[Data[Any]]] = {"sound": AudioData, "table": TableData, "detection": ImageData}


def open_data(settings: dict[str, Any], info: ModelInfo) -> Data[Any]:
    if settings.get("task") != info.task:
        raise FieldzooError(f"a {info.task} model cannot use {settings.get('task', 'any')} data")
    try:
        return DATAMODULES[info.task](settings, info)
    except GroupingError:
        if settings["group"] != info.data.get("group"):
            raise
    # The rule came from a model, and was written for the files of another data set.
    data = DATAMODULES[info.task](settings | {"group": None}, info)
    data.note(f"The model's data.group={settings['group']} does not fit this data, which is split by {data.grouping}.")
    return data
