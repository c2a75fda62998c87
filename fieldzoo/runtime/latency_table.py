"""Time a folder of probe models on the machine that will run the result."""

import json
import platform
from pathlib import Path
from typing import Any

from fieldzoo.runtime.engines import ENGINES, Export
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.inventory import Inventory
from fieldzoo.runtime.tables.csv_files import read_text
from fieldzoo.runtime.timing import latencies_ms


def measure_probes(folder: Path, threads: int = 1) -> dict[str, Any]:
    """Each probe's metadata says how much of each kind of work it does; the table adds what that cost."""
    paths = Inventory(folder).with_suffix({f".{name}" for name in ENGINES})
    probes = {path: Export(path, threads) for path in paths}
    if not probes or not all("work" in probe.info.metrics for probe in probes.values()):
        raise FieldzooError(f"{folder} is not a folder written by `fieldzoo probes`")
    first = probes[paths[0]]
    return {
        "machine": f"{platform.system()} {platform.machine()}",
        "threads": threads,
        "format": first.format,
        "precision": first.info.precision,
        "probes": [
            {"work": probes[path].info.metrics["work"], "latency_ms": latency, "size_mb": path.stat().st_size / 1e6}
            for path, latency in latencies_ms(probes).items()
        ],
    }


def read_latency_table(path: str | Path) -> dict[str, Any]:
    try:
        table = json.loads(read_text(existing(path)))
        if table["format"] in ENGINES and table["precision"] and all(row["latency_ms"] > 0 for row in table["probes"]):
            return table
    except (ValueError, KeyError, TypeError):
        pass
    raise FieldzooError(f"{path} is not a latency table written by `fieldzoo benchmark`")
