from pathlib import Path

from fieldzoo.configs.commands import Training
from fieldzoo.runtime.files import check_writable
from fieldzoo.workflows.building import open_model_file
from fieldzoo.workflows.compressing import pruner_for
from fieldzoo.workflows.probes import write_probes


def run(settings: Training) -> None:
    check_writable(folder := Path(str(settings.output)), settings.overwrite)
    model = open_model_file(settings)
    write_probes(model, pruner_for(model, settings), folder, settings.format or "onnx", settings.precision)
    print(
        f"Copy {folder} to the device, and there run: fieldzoo benchmark checkpoint={folder.name} output=latency.json"
    )
