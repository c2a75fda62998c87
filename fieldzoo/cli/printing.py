"""Tables and summaries for the terminal."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def _cell(value: Any) -> str:
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.3f}" if abs(value) < 100 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None or value != value else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: Sequence[int] = (0,)) -> None:
    lines = [list(header), *(list(map(_cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell.ljust(widths[i]) if i in text_columns else cell.rjust(widths[i]) for i, cell in enumerate(line))
        print("  ".join(cells).rstrip())


def print_records(first: str, records: dict[str, dict[str, Any]]) -> None:
    print_table([first, *next(iter(records.values()))], ([name, *record.values()] for name, record in records.items()))


def with_interval(figures: dict[str, Any], name: str, interval: str) -> str:
    if figures[name] is None:
        return f"{name} is unmeasured (too few examples)"
    span = (
        f"95% interval {' to '.join(map(_cell, figures[interval]))}"
        if figures[interval]
        else "too few groups for an interval"
    )
    return f"{name} {_cell(figures[name])} ({span})"


def headline(metrics: dict[str, Any]) -> tuple[str, float | None, float | None]:
    """The metric's name, its value, and its spread over folds."""
    if folds := metrics.get("cross_validation"):
        return folds["metric"], folds["mean"], folds["spread"]
    metric = metrics["validation"].get("metric", "accuracy")
    return metric, metrics["validation"].get(metric), None


def print_background(figures: dict[str, Any]) -> None:
    if "background_items" in figures:
        print(f"{figures['background_alarms']} of {figures['background_items']} with only background raise an alarm.")


def print_result(metrics: dict[str, Any], folder: str) -> None:
    metric, value, spread = headline(metrics)
    if value is None:
        print(f"Validation {metric} is unmeasured: too few examples are held out.")
    elif spread is not None:
        folds = len(metrics["cross_validation"]["folds"])
        print(f"Cross-validation {metric} {value:.3f} +- {spread:.3f} over {folds} folds.")
    else:
        before = f"; before compression {_cell(metrics['before']['value'])}" if "before" in metrics else ""
        validation = metrics["validation"]
        where = " on held-out sources" * bool(validation.get("new_sources"))
        print(f"Validation {with_interval(validation, metric, 'interval')}{where}{before}.")
        if validation.get("same_sources") is not None:
            print(f"On sources that it was trained on, {metric} {validation['same_sources']:.3f}.")
        print_background(validation)
    for licence in metrics.get("licences", ()):
        print(f"It has learnt from work under these terms: {licence}")
    print(f"{metrics['parameters']:,} parameters, {metrics['macs']:,} MACs. Results and report.html are in {folder}")


def summarise_sweep(folder: Path) -> None:
    """One table for all jobs, naming the overrides in which they differ."""
    from fieldzoo.runtime.files import check_writable
    from fieldzoo.runtime.tables.csv_files import write_csv

    paths = sorted(folder.glob("[0-9]*/metrics.json"), key=lambda path: (len(path.parent.name), path))
    jobs = {path.parent.name: json.loads(path.read_text(encoding="utf-8")) for path in paths}
    if not jobs:
        return
    shared = set.intersection(*(set(job["command"].split()) for job in jobs.values()))
    header = ["job", "overrides", headline(next(iter(jobs.values())))[0], "spread", "parameters", "macs"]
    rows = [
        [
            name,
            " ".join(word for word in job["command"].split() if word not in shared),
            *headline(job)[1:],
            job["parameters"],
            job["macs"],
        ]
        for name, job in jobs.items()
    ]
    print_table(header, rows, text_columns=(0, 1))
    check_writable(path := folder / "summary.csv", path.is_file() and path.read_bytes().startswith(b"job,overrides,"))
    write_csv(path, header, rows)
