from typing import Any

from fieldzoo.cli.inherit import refuse_ddp, starting_point
from fieldzoo.cli.printing import print_records, print_result
from fieldzoo.workflows.folds import cross_validate
from fieldzoo.workflows.pipeline import pipeline
from fieldzoo.zoo.speed import keep_freed_memory


def run(settings: dict[str, Any]) -> None:
    refuse_ddp(settings, "run")
    keep_freed_memory()
    source, settings = starting_point(settings)
    metrics = cross_validate(settings, source, pipeline) if settings["data"]["folds"] else pipeline(settings, source)
    print_result(metrics, settings["output"])
    if "exports" in metrics:
        print_records("model", metrics["exports"])
