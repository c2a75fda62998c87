from typing import Any

from fieldzoo.cli.inherit import open_model_file, refuse_ddp, refuse_unused, require
from fieldzoo.cli.printing import print_result
from fieldzoo.workflows.compressing import compress
from fieldzoo.zoo.speed import keep_freed_memory


def run(settings: dict[str, Any]) -> None:
    require(settings, "checkpoint", "output")
    refuse_unused(settings, {"model", "optimizer", "search"}, "it is for train; see compression.* in --help")
    keep_freed_memory()
    teacher, settings = open_model_file(settings)
    if "trainer.max_steps" in settings["chosen"]:
        settings["compression"]["steps"] = settings["trainer"]["max_steps"]
    if settings["budget"]["max_drop"] is not None:
        refuse_ddp(settings, "budget.max_drop")
    if metrics := compress(settings, teacher):
        print_result(metrics, settings["output"])
