"""Compress a model to a budget."""

import math
import tempfile
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fieldzoo.compression.budget import Budget
from fieldzoo.compression.cost import Limit
from fieldzoo.compression.distillation import Distillation
from fieldzoo.compression.equalisation import equalise
from fieldzoo.compression.pruning import Pruner, Pruning
from fieldzoo.compression.tracing import is_dense
from fieldzoo.datamodules import open_data
from fieldzoo.datamodules.base import Batch
from fieldzoo.datamodules.sound.datamodule import AudioData
from fieldzoo.evaluation import score
from fieldzoo.evaluation.outcome import measured
from fieldzoo.runtime.errors import FieldzooError, check_range
from fieldzoo.runtime.files import write_whole
from fieldzoo.runtime.latency_table import measure_probes, read_latency_table
from fieldzoo.runtime.metadata import read_model_info
from fieldzoo.runtime.timing import latencies_ms
from fieldzoo.workflows.building import feed_for
from fieldzoo.workflows.ensemble import open_ensemble
from fieldzoo.workflows.outputs import finish, open_workspace, write_metrics
from fieldzoo.workflows.ownership import MODEL, PRUNED, REPORT, owned_folder
from fieldzoo.workflows.probes import measure_student, write_probes
from fieldzoo.workflows.training import seed_everything, validator
from fieldzoo.zoo.fitting import Workspace, fit, is_main_process
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import load_model, save_model

LATENCY_TOLERANCE = 0.06
RANK_PATIENCE_S = 3600


def pruner_for(teacher: ZooModel, settings: dict[str, Any]) -> Pruner:
    with torch.no_grad():
        example = teacher.frontend(torch.rand(1, *teacher.info.input_shape, generator=torch.Generator()))
    return Pruner(teacher.network, example, Pruning(**settings["compression"]["pruning"]))


def budget_of(settings: dict[str, Any]) -> Budget:
    given = {name: value for name, value in settings["budget"].items() if value is not None and name != "latency_table"}
    return Budget(**(given or settings["compression"]["default_budget"]))


def _prune(
    teacher: ZooModel, pruner: Pruner, batches: Iterator[Batch], settings: dict[str, Any]
) -> tuple[nn.Module, dict[str, float]]:
    """Return the student, and its measured size and speed if the budget was in those terms."""
    budget, objective = budget_of(settings), teacher.objective()
    if not budget.needs_measuring:
        return pruner.prune(budget.limits(pruner.full_work), batches, objective), {}
    with tempfile.TemporaryDirectory() as folder:
        reference = None
        if settings["budget"]["latency_table"]:
            table = read_latency_table(settings["budget"]["latency_table"])
        else:
            write_probes(teacher, pruner, Path(folder), settings["format"], settings["precision"])
            table, reference = measure_probes(Path(folder)), Path(folder, f"probe0.{settings['format']}")
        limits = {
            limit.name.split("=")[0].removeprefix("budget."): limit for limit in budget.limits(pruner.full_work, table)
        }
        # The fitted prices are good to several percent. Measuring the result, and pruning again, closes the gap.
        for attempt in range(4):
            student = pruner.prune(list(limits.values()), batches, objective)
            readings, work = measure_student(teacher, student, pruner, table, reference), pruner.work_of(student)
            missed: dict[str, Limit] = {}
            for name in limits.keys() & readings.keys():
                limit, ratio = (
                    limits[name],
                    (readings[name] / getattr(budget, name)) ** (-1 if name == "speedup" else 1),
                )
                is_binding = limit.prices @ work > 0.97 * limit.amount
                over = ratio > (1 if name == "size_mb" else 1 + LATENCY_TOLERANCE)
                if over or (is_binding and ratio < 1 - LATENCY_TOLERANCE and attempt < 2):
                    missed[name] = replace(
                        limit, amount=limit.prices @ work / ratio * (0.99 if name == "size_mb" else 1)
                    )
            if not missed:
                return student, readings
            limits |= missed
    raise FieldzooError(
        f"the budget was missed four times (last: {readings}); timings may be disturbed by other programs"
    )


def _pruned_by_main_process(path: Path, workspace: Workspace) -> ZooModel:
    """Only one rank prunes, so that all ranks distil the same shape."""
    deadline = time.monotonic() + RANK_PATIENCE_S
    while not (path.exists() and read_model_info(path).provenance["settings"] == workspace.settings):
        if time.monotonic() > deadline:
            raise FieldzooError(f"{path} did not appear: all ranks must share the output folder")
        time.sleep(1)
    return load_model(path)


def _channels(teacher: nn.Module, student: nn.Module) -> list[tuple[str, int, int]]:
    kept = {name: len(layer.weight) for name, layer in student.named_modules() if is_dense(layer)}  # type: ignore[arg-type]
    return [(name, len(layer.weight), kept.get(name, 0)) for name, layer in teacher.named_modules() if is_dense(layer)]  # type: ignore[arg-type]


def compress(settings: dict[str, Any], teacher: ZooModel) -> dict[str, Any] | None:
    """Return the metrics, on the main process."""
    ensemble = open_ensemble(settings["ensemble"], teacher)
    with owned_folder(settings, [Path(settings["checkpoint"]), *ensemble]) as folder:
        if settings["budget"]["max_drop"] is not None:
            return _smallest_within_drop(settings, teacher, folder)
        return _compress(settings, teacher, ensemble, folder)


def _compress(
    settings: dict[str, Any], teacher: ZooModel, ensemble: dict[Path, ZooModel], folder: Path
) -> dict[str, Any] | None:
    started, method, seed = time.monotonic(), settings["compression"], settings["seed"]
    seed_everything(seed)
    check_range("compression.steps", method["steps"], 0, whole=True)
    pruner = pruner_for(teacher, settings)
    pruner.refuse_impossible(budget_of(settings).limits(pruner.full_work))
    info = deepcopy(teacher.info)
    info.recipe["false_alarms_per_hour"] = settings["false_alarms_per_hour"]
    data = open_data(settings["data"], info)
    data.split()
    data.record_split()
    if isinstance(data, AudioData) and settings["data"]["unlabelled"]:
        if method["pruning"]["true_labels"]:
            raise FieldzooError("data.unlabelled cannot be used with importance from true labels")
        data.add_unlabelled(settings["data"]["unlabelled"])
    decisive = {name: settings[name] for name in ("budget", "compression", "seed")}
    decisive["ensemble"] = [member.info.provenance for member in ensemble.values()]
    decisive |= {"data": [info.data, info.split, data.truth_digest()], "checkpoint": teacher.info.provenance}
    workspace, finished = open_workspace(folder, settings, thresholds=settings["false_alarms_per_hour"], **decisive)
    if finished:
        return finished
    feed = feed_for(teacher, data)
    batches = feed.network_batches(seed)
    sample = torch.cat([next(batches)[0] for _ in range(4)])
    if not is_main_process():
        pruned = _pruned_by_main_process(folder / PRUNED, workspace)
    elif (folder / PRUNED).exists():
        pruned = load_model(folder / PRUNED)
        workspace.check_settings(pruned.info.provenance["settings"])
    else:
        network, readings = _prune(teacher, pruner, batches, settings)
        pruned = ZooModel(
            replace(info, provenance={"settings": workspace.settings}, metrics=readings), teacher.frontend, network
        )
        save_model(pruned, folder / PRUNED)
    student = ZooModel(info, teacher.frontend, pruned.network)
    validate = validator(student, data)
    facts: dict[str, Any] = {
        "after_pruning": measured(validate()) if validate else None,
        "budget_measured": pruned.info.metrics,
    }
    if method["steps"]:
        optimizer = {"optimizer": method["optimizer"], "prepare": feed.prepare, "validate": validate, "seed": seed}
        others = [member.network for member in ensemble.values()]
        module = Distillation(
            student.network, pruner.teacher, sample, student.objective(), method["weights"], others, **optimizer
        )
        trainer = settings["trainer"] | {"max_steps": method["steps"]}
        fit(module, feed.loader(seed + 1, trainer), trainer, workspace)
        facts["history"] = module.history
    if not is_main_process():
        return None
    student.eval()
    if method["pruning"]["activation"] == "relu":
        equalise(student.network, sample)
    teacher.cpu()
    latencies = latencies_ms({"before": teacher, "after": student}, 0.3)
    facts["before"] = {
        "parameters": teacher.info.parameters,
        "macs": teacher.info.macs,
        "torch_latency_ms": latencies["before"],
    }
    facts["before"]["value"] = measured(score(teacher, data, data.validation).value) if data.validation else None
    facts |= {"torch_latency_ms": latencies["after"], "channels": _channels(teacher.network, student.network)}
    return finish(
        student, data, workspace, settings["command"], facts | {"seconds": round(time.monotonic() - started, 1)}
    )


def _smallest_within_drop(settings: dict[str, Any], teacher: ZooModel, folder: Path) -> dict[str, Any]:
    """Bisect the share of the MACs, on a log scale. Each trial is a whole compression in a folder of its own."""
    check_range("budget.max_drop", max_drop := settings["budget"]["max_drop"], 0, 1)
    if any(value is not None for name, value in settings["budget"].items() if name != "max_drop"):
        raise FieldzooError("budget.max_drop cannot be combined with another budget")
    pruner = pruner_for(teacher, settings)
    prices = Budget(macs=1).limits(pruner.full_work)[0].prices
    low, high = max(0.01, 1.05 * (prices @ pruner.least_work) / (prices @ pruner.full_work)), 1.0
    trials, best = [], None
    for _ in range(settings["compression"]["trials"]):
        share = round(math.sqrt(low * high), 4)
        own = {
            "budget": settings["budget"] | {"max_drop": None, "macs": share},
            "output": str(folder / "trials" / str(share)),
        }
        metrics = compress(settings | own, teacher)
        if not metrics or metrics["before"]["value"] is None:
            raise FieldzooError("budget.max_drop needs enough validation data to measure the loss")
        drop = metrics["before"]["value"] - metrics["validation"][metrics["validation"]["metric"]]
        trials.append({"macs": share, "drop": drop})
        if drop <= max_drop + 1e-9:
            high, best = share, (Path(own["output"]), metrics)
        else:
            low = share
    if best is None:
        raise FieldzooError(
            f"even {low:.0%} of the MACs loses more than budget.max_drop={max_drop}; the trials are in {folder}"
        )
    source, metrics = best
    metrics |= {"trials": trials, "used_for_tuning": True}
    write_whole(folder / MODEL, (source / MODEL).read_bytes())
    write_metrics(folder, metrics)
    write_whole(folder / REPORT, (source / REPORT).read_bytes())
    return metrics
