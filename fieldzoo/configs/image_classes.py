"""Settings for classes of whole images."""

from dataclasses import dataclass
from typing import Any, Literal

from fieldzoo.configs.data import COLUMN, Data
from fieldzoo.configs.detection import ImageData
from fieldzoo.configs.model import Backbone, Model, Network
from fieldzoo.configs.schema import changed_default, setting
from fieldzoo.configs.sound import SoundData, SpectrogramCNN


@dataclass
class ImageClassData(ImageData):
    task: str = changed_default(Data, "task", "image_classes")
    path_column: str = changed_default(SoundData, "path_column", "path")
    label_column: str = setting("label", "The column of a manifest with the labels.", role=COLUMN)
    multilabel: bool | Literal["auto"] = changed_default(SoundData, "multilabel", "auto")


@dataclass
class ImageCNN(Backbone):
    FOR_THE_NETWORK = ("backbone", "pretrained", "dropout")

    family: str = changed_default(Model, "family", "image_cnn")
    network: Network = changed_default(Model, "network", Network("image_cnn"))
    image_size: int = setting(160, "Side of the square input in pixels.", 32, 2048, common=True)
    dropout: float = changed_default(SpectrogramCNN, "dropout", 0.2)

    def describe_input(self) -> dict[str, Any]:
        return {"input_shape": [3, self.image_size, self.image_size]}
