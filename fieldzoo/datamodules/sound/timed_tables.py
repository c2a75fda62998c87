"""Read tables of timed labels: Raven's selection tables, BirdNET's and Kaleidoscope's results, and their like."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PureWindowsPath

import numpy as np

from fieldzoo.configs.sound import SoundData
from fieldzoo.datamodules.columns import refuse_denied_labels
from fieldzoo.datamodules.sound.recording import Event, checked_event
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.labels import clean_label
from fieldzoo.runtime.tables.csv_files import DECIMAL, Table, column_key, find_header, read_table

RAVEN_START = "Begin Time (s)"
DATE = r"\d+[-/.]\d+[-/.]\d+"


def _in_seconds(*names: str) -> list[str]:
    units = (" (s)", "", " s", " sec", " seconds")
    return [f"{name}{time}{unit}" for name in names for time in (" time", "") for unit in units]


STARTS, ENDS = _in_seconds("begin", "start", "onset", "offset"), _in_seconds("end", "stop", "offset")
DURATIONS = _in_seconds("duration", "delta")
FILES = ["Begin Path", "Begin File", "IN FILE", "path", "filepath", "file path", "file", "filename", "file name"]
SPECIES_NAMES = ["Common Name", "Scientific Name", "Species Code"]  # one class, said in several ways
LABELS = ["Annotation", "Species", *SPECIES_NAMES, "Label", "Class", "Tags", "event label"]
CHECKED_LABEL, GUESSED_LABELS = "MANUAL ID", ["AUTO ID", "AUTO ID*", "TOP1MATCH", "TOP1MATCH*"]  # Kaleidoscope's
RAVEN_OWN = ["Selection", "View", "Channel", "Begin Path", "Begin File", "End Path", "End File", "Confidence"]


@dataclass
class Selection:
    event: Event
    source: str  # the recording, as the table spells it; empty if it names none
    runs_into: str  # the next recording of a sequence, if the event ends there
    is_heard: bool  # false on a channel that is not listened to
    is_repeat: bool  # Raven lists a selection once for each view


@dataclass
class TimedTable:
    table: Table
    selections: list[Selection]  # one for each row
    is_predictions: bool


def first_column(table: Table, names: list[str]) -> str | None:
    return next(filter(table.has, names), None)


def timed_header(head: str, settings: SoundData) -> list[str] | None:
    """The columns that show the beginning of a file to be that of a table of timed labels."""
    if find_header(head, [RAVEN_START]):
        return [RAVEN_START, "End Time (s)"]
    cells = set(map(column_key, re.split(r'[,;\t\n"]', head[:8192])))
    labels = [settings.label_column or "label", *LABELS, CHECKED_LABEL, *GUESSED_LABELS]
    starts, ends, named = ([n for n in names if column_key(n) in cells] for names in (STARTS, ENDS + DURATIONS, labels))
    ends = [name for name in ends if name not in starts[:1]]
    columns = [*starts[:1], *ends[:1], *named[:1]]
    if len(columns) < 3 or not (found := find_header(head, columns)):
        return None
    header, *rows = csv.reader(head.split("\n")[found[0] : found[0] + 2], delimiter=found[1], skipinitialspace=True)
    place = list(map(column_key, header)).index(column_key(starts[0]))
    # A date is when a whole recording began, and no place in it.
    return None if any(re.search(DATE, cell) for row in rows for cell in row[place : place + 1]) else columns


def _label_column(table: Table, preferred: str | None, classes: list[str]) -> str:
    if preferred:
        return preferred

    def filled(names: list[str]) -> list[str]:
        return [name for name in names if table.has(name) and any(map(clean_label, table.texts(name)))]

    own = set(map(column_key, RAVEN_OWN))
    custom = [name for name in table.header if name and "(" not in name and column_key(name) not in own]
    found = filled([CHECKED_LABEL, *GUESSED_LABELS])[:1] or filled(LABELS)
    found = found or ((filled(custom) or custom[:1]) if table.has(RAVEN_START) else list(filter(table.has, LABELS))[:1])
    if found and set(found) <= set(SPECIES_NAMES):
        return max(found, key=lambda name: len(set(map(clean_label, table.texts(name))) & set(classes)))
    if len(found) != 1:
        raise FieldzooError(
            f"{table.path}: say which column holds the label with data.label_column= ({truncated_list(custom)})"
        )
    return found[0]


def _sources(table: Table, path_column: str) -> list[str]:
    if not (column := first_column(table, [path_column, *FILES])):
        return [""] * len(table.rows)
    folders = table.texts("FOLDER") if column == "IN FILE" and table.has("FOLDER") else [""] * len(table.rows)
    return [f"{folder}/{name}" if folder else name for folder, name in zip(folders, table.texts(column), strict=True)]


def on_channel(table: Table, channel: int | None) -> np.ndarray:
    """Which rows are about the channel that is listened to. All are, where the channels are averaged."""
    if channel is None or not table.has("Channel"):
        return np.ones(len(table.rows), bool)
    marked = table.numbers("Channel") + table.has("IN FILE")  # Kaleidoscope counts from 0
    return np.isnan(marked) | (marked == channel)


def _following(table: Table, sources: list[str], file_starts: np.ndarray, ends: np.ndarray) -> list[str]:
    """For each row, the next file of a Raven sequence if the selection ends there. Times are those of the sequence."""
    if column := first_column(table, ["End Path", "End File"]):
        pairs = zip(sources, table.texts(column), strict=True)
        return ["" if PureWindowsPath(own).name == PureWindowsPath(last).name else last for own, last in pairs]
    start_of = dict(zip(sources, file_starts.round(3).tolist(), strict=True))
    after = dict(pairwise(sorted(start_of, key=start_of.__getitem__)))
    return [
        after[own] if own in after and start_of[own] < start_of[after[own]] < end - 0.001 else ""
        for own, end in zip(sources, ends, strict=True)
    ]


def read_timed_table(path: Path, columns: list[str], settings: SoundData, classes: list[str]) -> TimedTable:
    """`columns` are those that `timed_header` found. `classes` decide between common and scientific names."""
    table = read_table(path, columns)
    if not table.rows:
        return TimedTable(table, [], False)
    starts, ends = table.numbers(columns[0]), table.numbers(columns[1])
    ends = starts + ends if columns[1] in DURATIONS else ends
    sources, following = _sources(table, settings.path_column), [""] * len(starts)
    if table.has("File Offset (s)"):
        offsets = table.numbers("File Offset (s)")
        following = _following(table, sources, starts - offsets, ends)
        starts, ends = offsets, offsets + (ends - starts)
    elif table.has(RAVEN_START) and len(set(sources)) > 1:
        raise FieldzooError(f"{path} covers several recordings, so it needs the column 'File Offset (s)'")
    lows, highs = (table.numbers(n) if table.has(n) else starts * np.nan for n in ("Low Freq (Hz)", "High Freq (Hz)"))
    label_column = _label_column(table, settings.label_column, classes)
    refuse_denied_labels(table, label_column)
    labels = ["" if text == "NoID" else text for text in table.texts(label_column)]
    numbers = table.texts("Selection") if table.has("Selection") else [""] * len(starts)
    is_heard, selections, seen = on_channel(table, settings.channel), [], set()
    for row, line in enumerate(table.lines):
        event = checked_event(float(starts[row]), float(ends[row]), labels[row], f"{path}, line {line}")
        if highs[row] > 0:
            event = event._replace(low_hz=float(np.nan_to_num(lows[row])), high_hz=float(highs[row]))
        key = sources[row], numbers[row], event[:3], is_heard[row]
        selections.append(Selection(event, sources[row], following[row], is_heard[row], key in seen))
        seen.add(key)
    has_scores = table.has("Confidence") and any(map(DECIMAL.fullmatch, table.texts("Confidence")))
    return TimedTable(table, selections, has_scores or label_column in GUESSED_LABELS)
