from typing import Any

from fieldzoo.cli.inherit import open_model_file, refuse_ddp, require
from fieldzoo.cli.printing import print_result
from fieldzoo.datamodules.demo import with_generated_data
from fieldzoo.workflows.folds import cross_validate
from fieldzoo.workflows.training import train
from fieldzoo.zoo.speed import keep_freed_memory


def run(settings: dict[str, Any]) -> None:
    require(settings, "output")
    keep_freed_memory()
    source, settings = open_model_file(settings) if settings["checkpoint"] else (None, with_generated_data(settings))
    if settings["data"]["folds"]:
        refuse_ddp(settings, "data.folds")
    metrics = cross_validate(settings, source, train) if settings["data"]["folds"] else train(settings, source)
    if metrics:
        print_result(metrics, settings["output"])
