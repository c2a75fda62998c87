from pathlib import Path
from typing import Any

from fieldzoo.cli.inherit import open_model_file, require
from fieldzoo.runtime.files import claim
from fieldzoo.workflows.compressing import pruner_for
from fieldzoo.workflows.probes import write_probes


def run(settings: dict[str, Any]) -> None:
    require(settings, "checkpoint", "output")
    claim(folder := Path(settings["output"]), settings["overwrite"])
    model, settings = open_model_file(settings)
    write_probes(model, pruner_for(model, settings), folder, settings["format"], settings["precision"])
    print(
        f"Copy {folder} to the device, and there run: fieldzoo benchmark checkpoint={folder.name} output=latency.json"
    )
