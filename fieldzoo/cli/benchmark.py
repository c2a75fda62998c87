import json
import sys
from pathlib import Path
from typing import Any

import fieldzoo
from fieldzoo.cli.printing import print_table
from fieldzoo.configs.commands import Benchmark
from fieldzoo.runtime.entries import locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_suffix, check_writable, write_whole
from fieldzoo.runtime.latency_table import measure_probes
from fieldzoo.runtime.timing import latencies_ms


def _time_model(checkpoint: str, threads: int) -> dict[str, Any]:
    model = fieldzoo.load(path := locate(checkpoint), threads)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    info = model.info
    results = {
        "architecture": info.architecture,
        "precision": info.precision,
        "parameters": info.parameters,
        "macs": info.macs,
    }
    results |= {
        "size_mb": path.stat().st_size / 1e6,
        "threads": threads,
        "latency_ms": (latency := latencies_ms({0: model}, 1)[0]),
    }
    return results | model.analysis().speed_figures(latency)


def run(settings: Benchmark) -> None:
    threads, source = settings.threads, Path(checkpoint := str(settings.checkpoint))
    if output := settings.output and Path(settings.output):
        check_suffix("output", output, ".json")
        check_writable(output, settings.overwrite, [source])
    if source.is_dir() and any(source.glob("probe0.*")):
        if not output:
            raise FieldzooError("a folder of probes needs output=FILE.json for its latency table")
        results = measure_probes(source, threads)
        print(f"Timed {len(results['probes'])} probes. Give compress budget.latency_table={output}")
    else:
        results = _time_model(checkpoint, threads)
        print_table(["model", checkpoint], results.items())
    if output:
        write_whole(output, json.dumps(results, indent=1), settings.overwrite)
