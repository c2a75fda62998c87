"""What the benchmarks share. Each takes a data folder and a work folder, and reuses finished runs in the latter."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from fieldzoo.cli.printing import print_records
from fieldzoo.configs.commands import Training
from fieldzoo.settings.composing import compose

COMMAND = str(Path(sys.executable).with_name("fieldzoo"))


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="the folder that holds the data sets")
    arguments.add_argument("--work", type=Path, required=True)
    return arguments


def settings_of(model: Path | str, root: Path, *overrides: str) -> Training:
    """Those that `compress` would use for the model on that data."""
    return compose("compress", f"checkpoint={model}", f"data.root={root}", *overrides).settings


def timed(*arguments: object) -> tuple[float, float]:
    """Run the command. Return its seconds, and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(errors.decode())
    return time.perf_counter() - started, usage.ru_maxrss / 1000


def made(output: Path, *arguments: object) -> Path:
    """Run the command, unless its output is there already."""
    if not (output / "metrics.json" if output.is_dir() else output).exists():
        timed(*arguments, f"output={output}", "overwrite=true")
    return output


def home_model(options: argparse.Namespace, experiment: str) -> Path:
    """That experiment, trained on `birds/train` alone."""
    data = [f"data.root={options.data / 'birds/train'}", "data.classes=species.txt"]
    return made(options.work / "birds" / experiment, "train", f"experiment={experiment}", *data)


def exported(folder: Path, format: str, precision: str = "fp32", data: Path | None = None) -> Path:
    options = [f"precision={precision}", *([f"data.root={data}"] if data else [])]
    return made(folder / f"{precision}.{format}", "export", f"checkpoint={folder}", *options)


def metrics_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "metrics.json").read_text(encoding="utf-8"))


def report(path: Path, records: dict[str, dict[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(records, indent=1))
    columns = dict.fromkeys(name for record in records.values() for name in record)
    print_records(path.stem, {name: columns | record for name, record in records.items()})
