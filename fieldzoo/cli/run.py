from typing import Any

from fieldzoo.cli.inherit import open_model_file, refuse_ddp, require
from fieldzoo.cli.printing import print_records, print_result
from fieldzoo.datamodules.demo import with_generated_data
from fieldzoo.workflows.folds import cross_validate
from fieldzoo.workflows.pipeline import pipeline
from fieldzoo.zoo.speed import keep_freed_memory


def run(settings: dict[str, Any]) -> None:
    require(settings, "output")
    refuse_ddp(settings, "run")
    keep_freed_memory()
    source, settings = open_model_file(settings) if settings["checkpoint"] else (None, with_generated_data(settings))
    metrics = cross_validate(settings, source, pipeline) if settings["data"]["folds"] else pipeline(settings, source)
    print_result(metrics, settings["output"])
    if "exports" in metrics:
        print_records("model", metrics["exports"])
