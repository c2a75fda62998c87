"""The LightningModules, with their objectives, callbacks and optimizers."""

from typing import Any

from fieldzoo.tasks import TASKS
from fieldzoo.training.module import TrainingModule
from fieldzoo.zoo.model import ZooModel


def make_module(model: ZooModel, *arguments: Any, **options: Any) -> TrainingModule:
    """The LightningModule of the model's task. The arguments are those of `TrainingModule`."""
    return TASKS[model.info.task].load("module")(model, *arguments, **options)
