"""Score a model, or an export of it, on labelled data."""

from typing import Any

from fieldzoo.datamodules.base import Data
from fieldzoo.datamodules.images.datamodule import ImageData
from fieldzoo.datamodules.sound.datamodule import AudioData
from fieldzoo.evaluation.classification import score_rows
from fieldzoo.evaluation.detection import DetectionOutcome
from fieldzoo.evaluation.outcome import Outcome
from fieldzoo.evaluation.sound import SoundOutcome
from fieldzoo.runtime.predictor import Predictor


def score(model: Predictor, data: Data[Any], items: list[Any]) -> Outcome:
    if isinstance(data, AudioData):
        return SoundOutcome(model, data, items)
    return DetectionOutcome(model, data, items) if isinstance(data, ImageData) else score_rows(model, data, items)
