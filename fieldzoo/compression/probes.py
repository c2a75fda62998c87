"""Learn what each kind of work costs in a runtime, by exporting randomly narrowed copies of a network."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn
from tqdm import tqdm

from fieldzoo.compression.pruning.allocation import width_options
from fieldzoo.compression.pruning.cost import WORK
from fieldzoo.compression.pruning.pruner import Pruner
from fieldzoo.export.calibration import arbitrary_ranges
from fieldzoo.export.converter import Converter, check_target
from fieldzoo.runtime.files import write_whole
from fieldzoo.runtime.latency_table import measure_probes
from fieldzoo.zoo.model import ZooModel, make_model

# The typical fraction of each width that a probe keeps, and the chance that it loses each removable block.
PROBES = [
    (1, 0),
    (0.7, 0.2),
    (0.5, 0),
    (0.5, 0.7),
    (0.35, 0.3),
    (0.3, 0),
    (0.25, 0.6),
    (0.15, 0.1),
    (0.12, 0.8),
    (0.05, 1),
]


def probe_file(model: ZooModel, network: nn.Module, pruner: Pruner, format: str, precision: str) -> bytes:
    """An export that is good only for measuring."""
    work = dict(zip(WORK, pruner.work_of(network).tolist(), strict=True))
    probe = make_model(replace(model.info, metrics={"work": work}), model.frontend, network)
    converter = Converter(probe, format)
    if precision == "int8":
        return converter.in_int8(probe.analysis().probe_inputs()[:1], arbitrary_ranges)
    return converter.in_float()


def write_probes(model: ZooModel, pruner: Pruner, folder: Path, format: str, precision: str) -> None:
    check_target(format, precision)
    rng = np.random.default_rng(0)
    for number, (share, removal) in enumerate(tqdm(PROBES, "Exporting probes", disable=None, leave=False)):
        structure = pruner.structure(network := pruner.student())
        # A tilt along the depth tells early layers, with many positions, from late ones, with many weights.
        tilt = np.linspace(-1, 1, len(structure.groups)) * 0.6 * (-1) ** number
        keep = []
        for group, lean in zip(structure.groups, tilt, strict=True):
            wanted = group.width * share * np.exp((lean + rng.normal(0, 0.25)) * (share < 1))
            width = min(filter(None, width_options(group, pruner.step)), key=lambda width: abs(width - wanted))
            keep.append(np.arange(0 if group.block and rng.random() < removal else width))
        structure.prune(keep)
        write_whole(folder / f"probe{number}.{format}", probe_file(model, network, pruner, format, precision))


def speed_of(content: bytes, reference: bytes, format: str) -> dict[str, float]:
    """The latency of a probe on this machine, and its speed-up over another."""
    with tempfile.TemporaryDirectory() as folder:
        for number, own in enumerate((reference, content)):
            Path(folder, f"{number}.{format}").write_bytes(own)
        before, after = (probe["latency_ms"] for probe in measure_probes(Path(folder))["probes"])
    return {"latency_ms": after, "speedup": before / after}
