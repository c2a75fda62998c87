"""Score a model, or an export of it, on labelled data."""

from typing import Any

from fieldzoo.datamodules.base import DataModule
from fieldzoo.evaluation.outcome import Outcome
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.tasks import TASKS


def score(model: Predictor, data: DataModule[Any], items: list[Any]) -> Outcome:
    return TASKS[model.info.task].load("outcome")(model, data, items)
