"""Cross-validation."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fieldzoo.configs.commands import Training
from fieldzoo.datamodules import open_data
from fieldzoo.evaluation.outcome import precision_recall_f1
from fieldzoo.report import write_report
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.workflows.building import describe_input
from fieldzoo.workflows.outputs import write_metrics
from fieldzoo.workflows.ownership import REPORT, owned_folder, write_config
from fieldzoo.zoo.model import ZooModel


def mean_and_spread(values: list[float | None]) -> dict[str, Any]:
    """Over the folds that could be measured."""
    known = [value for value in values if value is not None]
    return {
        "mean": statistics.fmean(known) if known else None,
        "spread": statistics.stdev(known) if known[1:] else 0.0,
        "values": values,
    }


def cross_validate(settings: Training, source: ZooModel | None, run: Callable[..., Any]) -> dict[str, Any]:
    """Call `run` with each fold held out, in a folder of its own."""
    with owned_folder(settings) as folder:
        return _cross_validate(settings, source, run, folder)


def _cross_validate(
    settings: Training, source: ZooModel | None, run: Callable[..., Any], folder: Path
) -> dict[str, Any]:
    names = list(open_data(settings.data, describe_input(settings, source)).folds())
    results = [
        run(replace(settings, output=str(folder / f"fold-{number}")), source, name)
        for number, name in enumerate(names, 1)
    ]
    if not all(result["validation"] for result in results):
        raise FieldzooError("a fold holds only what the model has been trained on, or copies of that")
    metric = results[0]["validation"]["metric"]
    metrics = {name: results[0][name] for name in ("architecture", "command", "parameters", "macs")}
    metrics["cross_validation"] = {"metric": metric, "folds": names, "grouping": results[0]["split"]["grouping"]}
    metrics["cross_validation"] |= mean_and_spread([result["validation"][metric] for result in results])
    if "confusion" in results[0]["validation"]:
        matrices = [result["validation"]["confusion"] for result in results]
        confusion = [list(map(sum, zip(*rows, strict=True))) for rows in zip(*matrices, strict=True)]
        metrics["validation"] = {"confusion": confusion, "classes": {}}
        for index, label in enumerate(results[0]["validation"]["classes"]):
            examples = sum(result["validation"]["classes"][label]["examples"] for result in results)
            predicted = sum(row[index] for row in confusion)
            figures = precision_recall_f1(confusion[index][index], predicted, examples)
            metrics["validation"]["classes"][label] = {"examples": examples, **figures}
    write_config(folder, settings)
    write_metrics(folder, metrics)
    write_report(folder / REPORT, metrics)
    return metrics
