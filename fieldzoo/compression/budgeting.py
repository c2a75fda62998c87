"""Prune a model until it meets a budget. The command line and Python both come here."""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from torch import nn

from fieldzoo.compression.budget import limits_of
from fieldzoo.compression.probes import probe_file, speed_of, write_probes
from fieldzoo.compression.pruning.cost import Limit
from fieldzoo.compression.pruning.pruner import Pruner
from fieldzoo.compression.ram import arena_kb, ram_limits
from fieldzoo.configs.compression import Limits, Pruning
from fieldzoo.datamodules.batches import Batch
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.latency_table import measure_probes, read_latency_table
from fieldzoo.training.objectives import Objective
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.transfer import feeding_the_scale

LATENCY_TOLERANCE = 0.06
MARGINS = {"size_mb": 0.99, "ram_kb": 0.96}  # these must not be over at all, so a correction aims below them


def pruner_for(model: ZooModel, settings: Pruning, ignored: Collection[str] = ()) -> Pruner:
    """For one of fieldzoo's own models, which is `thawed`."""
    return Pruner(model.network, model.example_features(), settings, [*ignored, *feeding_the_scale(model.network)])


def prune_to(
    budget: Limits,
    teacher: ZooModel,
    pruner: Pruner,
    batches: Iterator[Batch],
    objective: Objective,
    format: str,
    precision: str,
    latency_table: str | None = None,
) -> tuple[nn.Module, dict[str, float]]:
    """Return the student, and its measured size, speed and RAM if the budget was in those terms."""
    if not budget.needs_measuring:
        return pruner.prune(limits_of(budget, pruner.full_work).values(), batches, objective), {}
    limits = ram_limits(budget.ram_kb, teacher, pruner, precision) if budget.ram_kb else {}
    table = reference = None
    if latency_table:
        table = read_latency_table(latency_table)
        format, precision = table["format"], table["precision"]
    elif budget.needs_probes:
        with tempfile.TemporaryDirectory() as folder:
            write_probes(teacher, pruner, Path(folder), format, precision)
            table, reference = measure_probes(Path(folder)), Path(folder, f"probe0.{format}").read_bytes()
    limits = limits_of(budget, pruner.full_work, table) | limits
    if reference and budget.speedup and pruner.settings.activation:
        # The probes have the faster activation already, but the speed-up is over the model as it came.
        faster, reference = reference, probe_file(teacher, pruner.teacher, pruner, format, precision)
        limits["speedup"].amount *= speed_of(faster, reference, format)["speedup"]
    # The fitted prices are good to several percent. Measuring the result, and pruning again, closes the gap.
    for attempt in range(4):
        student = pruner.prune(list(limits.values()), batches, objective)
        content, work = probe_file(teacher, student, pruner, format, precision), pruner.work_of(student)
        readings = {"size_mb": len(content) / 1e6} | (speed_of(content, reference, format) if reference else {})
        readings |= {"ram_kb": arena_kb(content)} if budget.ram_kb else {}
        missed: dict[str, Limit] = {}
        for name in limits.keys() & readings.keys():
            limit, used = limits[name], limits[name].prices @ work
            ratio = (readings[name] / getattr(budget, name)) ** (-1 if name == "speedup" else 1)
            over = ratio > (1 if name in MARGINS else 1 + LATENCY_TOLERANCE)
            if over or (used > 0.97 * limit.amount and ratio < 1 - LATENCY_TOLERANCE and attempt < 2):
                missed[name] = replace(limit, amount=used / ratio * MARGINS.get(name, 1))
        if not missed:
            return student, readings
        limits |= missed
    raise FieldzooError(
        f"the budget was missed four times (last: {readings}); timings may be disturbed by other programs"
    )
