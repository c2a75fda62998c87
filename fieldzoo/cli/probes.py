from pathlib import Path

from fieldzoo.compression.budgeting import pruner_for
from fieldzoo.compression.probes import write_probes
from fieldzoo.configs.commands import Training
from fieldzoo.runtime.files import check_writable
from fieldzoo.workflows.building import open_model_file
from fieldzoo.zoo.transfer import thawed, with_window


def run(settings: Training) -> None:
    check_writable(folder := Path(str(settings.output)), settings.overwrite)
    model = thawed(with_window(open_model_file(settings), settings.compression.window_s))
    write_probes(
        model, pruner_for(model, settings.compression.pruning), folder, settings.format or "onnx", settings.precision
    )
    print(
        f"Copy {folder} to the device, and there run: fieldzoo benchmark checkpoint={folder.name} output=latency.json"
    )
