"""Prune a model until it meets a budget. The command line and Python both come here."""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from torch import nn

from fieldzoo.compression.budget import limits_of
from fieldzoo.compression.probes import measure_student, write_probe, write_probes
from fieldzoo.compression.pruning.cost import Limit
from fieldzoo.compression.pruning.pruner import Pruner
from fieldzoo.configs.compression import Limits, Pruning
from fieldzoo.datamodules.batches import Batch
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.latency_table import measure_probes, read_latency_table
from fieldzoo.training.objectives import Objective
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.transfer import feeding_the_scale

LATENCY_TOLERANCE = 0.06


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
    """Return the student, and its measured size and speed if the budget was in those terms."""
    if not budget.needs_measuring:
        return pruner.prune(limits_of(budget, pruner.full_work).values(), batches, objective), {}
    with tempfile.TemporaryDirectory() as folder:
        reference = None
        if latency_table:
            table = read_latency_table(latency_table)
        else:
            write_probes(teacher, pruner, Path(folder), format, precision)
            table, reference = measure_probes(Path(folder)), Path(folder, f"probe0.{format}")
        limits = limits_of(budget, pruner.full_work, table)
        if reference and budget.speedup and pruner.settings.activation:
            # The probes have the faster activation already, but the speed-up is over the model as it came.
            write_probe(teacher, pruner.teacher, pruner, reference, precision)
            limits["speedup"].amount *= measure_student(teacher, pruner.student(), pruner, table, reference)["speedup"]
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
