"""Train, compress and export in one go."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from fieldzoo.configs.commands import Training
from fieldzoo.evaluation import score
from fieldzoo.export.converter import NO_CONVERTER, can_convert, check_target
from fieldzoo.report import write_report
from fieldzoo.runtime.engines import ENGINES, Export
from fieldzoo.runtime.timing import latencies_ms
from fieldzoo.workflows.building import checkpoint_files
from fieldzoo.workflows.compressing import check_budget, compress
from fieldzoo.workflows.exporting import export_checked, split_data
from fieldzoo.workflows.outputs import write_metrics
from fieldzoo.workflows.ownership import MODEL, REPORT, check_results, owned_folder
from fieldzoo.workflows.training import train
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import load_model

log = logging.getLogger(__name__)


def pipeline(settings: Training, source: ZooModel | None = None, fold: str | None = None) -> dict[str, Any]:
    """The compressed model goes into the output folder, and the one it came from into `teacher` below it."""
    with owned_folder(settings, checkpoint_files(settings)) as folder:
        return _pipeline(settings, source, fold, folder)


def _pipeline(settings: Training, source: ZooModel | None, fold: str | None, folder: Path) -> dict[str, Any]:
    formats = [settings.format] if settings.format else list(filter(can_convert, ENGINES))
    for format in formats:
        check_target(format, settings.precision)
        for place in (folder, folder / "teacher"):
            check_results(place, settings.overwrite, settings.resume, [f"model.{format}"])
    if not settings.format and not can_convert("tflite"):
        log.warning(f"This run exports only ONNX. {NO_CONVERTER}")
    check_budget(settings)  # a mistake in it must not wait for the training
    folders = {"trained": folder / "teacher", "compressed": folder}
    train(replace(settings, output=str(folders["trained"])), source, fold)
    models = {"trained": load_model(checkpoint := folders["trained"] / MODEL)}
    metrics = compress(replace(settings, checkpoint=str(checkpoint)), models["trained"])
    assert metrics is not None
    models["compressed"] = load_model(folder / MODEL)
    data = split_data(models["compressed"], settings.data)
    # A shortened window makes other examples of the same recordings.
    whole = split_data(models["trained"], settings.data) if settings.compression.window_s else data
    stages = {"trained": (whole, "fp32"), "compressed": (data, settings.precision)}
    metric, rows, exports = metrics["validation"].get("metric", "accuracy"), {}, {}
    for format in formats:
        for stage, (own, precision) in stages.items():
            model, path = models[stage], Path(folders[stage], f"model.{format}")
            facts = export_checked(
                model, own, path, precision, settings.max_drop, settings.overwrite or settings.resume
            )
            name = f"{stage}, {format} {precision}"
            rows[name] = {metric: facts.get(metric), "parameters": model.info.parameters, "macs": model.info.macs}
            rows[name]["size_mb"], exports[name] = facts["size_mb"], Export(path)
    metrics["exports"] = {name: rows[name] | {"latency_ms": latency} for name, latency in latencies_ms(exports).items()}
    write_metrics(folder, metrics)
    outcome = score(models["compressed"], data, data.deciding_items()) if data.validation else None
    write_report(folder / REPORT, metrics, outcome, models["compressed"].info.thresholds)
    return metrics
