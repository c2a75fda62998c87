from typing import Any

from fieldzoo.cli.inherit import refuse_ddp, refuse_unused, starting_point
from fieldzoo.cli.printing import print_result
from fieldzoo.workflows.folds import cross_validate
from fieldzoo.workflows.training import train
from fieldzoo.zoo.speed import keep_freed_memory


def run(settings: dict[str, Any]) -> None:
    refuse_unused(settings, {"budget", "ensemble", "format", "precision"}, "it is for run, compress or export")
    keep_freed_memory()
    source, settings = starting_point(settings)
    if settings["data"]["folds"]:
        refuse_ddp(settings, "data.folds")
    metrics = cross_validate(settings, source, train) if settings["data"]["folds"] else train(settings, source)
    if metrics:
        print_result(metrics, settings["output"])
