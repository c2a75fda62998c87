"""Read back the tables that `predict` wrote for sound."""

import logging
import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from fieldzoo.configs.commands import DetectionsCommand
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.gaps import closed_gaps
from fieldzoo.runtime.labels import chosen_classes, clean_label, is_background
from fieldzoo.runtime.results import beside
from fieldzoo.runtime.sound.records import SoundRecord
from fieldzoo.runtime.tables.csv_files import Table, from_text, read_table

log = logging.getLogger(__name__)


class Coverage(NamedTuple):
    """What was analysed of one recording."""

    spans: list[tuple[float, float]]  # in seconds from its start
    live: float  # the fraction of them in which the signal was not flat


def tables_of(settings: DetectionsCommand) -> list[Path]:
    return list(map(existing, [settings.input] if isinstance(settings.input, str) else settings.input or []))


def _numbers(table: Table, column: str) -> list[float]:
    numbers = table.numbers(column).tolist()
    for line in (line for line, number in zip(table.lines, numbers, strict=True) if not 0 <= number < math.inf):
        raise FieldzooError(f"{table.path}, line {line}: {column} is missing or negative")
    return numbers


def read_detections(settings: DetectionsCommand) -> tuple[list[SoundRecord], list[str]]:
    """Return those that the settings keep, and their classes. A row that a reviewer has unlabelled is none."""
    records: list[SoundRecord] = []
    for path in tables_of(settings):
        table = read_table(path, SoundRecord._fields[:5])
        files, labels = (list(map(from_text, table.texts(column))) for column in ("file", "label"))
        starts, ends, scores = (_numbers(table, column) for column in ("start_s", "end_s", "score"))
        records += map(SoundRecord, files, starts, ends, map(clean_label, labels), scores)
    if unlabelled := sum(not record.label for record in records):
        log.warning(f"{unlabelled} rows have no label, and are left out.")
    labels = sorted(label for label in {record.label for record in records} if label and not is_background(label))
    kept = set(labels := labels and chosen_classes(settings.classes, labels))
    return [record for record in records if record.label in kept and record.score >= settings.threshold], labels


def _spans(analysed: float, gaps: str) -> list[tuple[float, float]]:
    listed = [(float(start), float(end)) for start, end in re.findall(r"(\d+\.\d+)-(\d+\.\d+)", gaps)]
    holes = closed_gaps(listed, analysed)
    last = analysed + sum(end - start for start, end in holes)
    return list(zip([0.0, *(end for _, end in holes)], [*(start for start, _ in holes), last], strict=True))


def read_coverage(settings: DetectionsCommand) -> dict[str, Coverage]:
    rows: list[tuple[str, Coverage]] = []
    for path in tables_of(settings):
        if not (account := beside(path, "coverage")).exists():
            raise FieldzooError(f"{account} is missing: predict writes it beside {path.name}, with the hours analysed")
        table = read_table(account, ["file", "seconds_analysed", "seconds_flat"])
        gaps = table.texts("gaps_s") if table.has("gaps_s") else [""] * len(table.rows)
        seconds = (_numbers(table, column) for column in ("seconds_analysed", "seconds_flat"))
        rows += [
            (from_text(file), Coverage(_spans(analysed, holes), 1 - flat / analysed if analysed else 0))
            for file, holes, analysed, flat in zip(table.texts("file"), gaps, *seconds, strict=True)
        ]
    for file in (file for file, count in Counter(file for file, _ in rows).items() if count > 1):
        raise FieldzooError(f"{file} is listed twice, and would be counted twice: give each recording's table once")
    return dict(rows)
