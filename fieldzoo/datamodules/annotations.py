"""Read Audacity label files and Raven selection tables."""

from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from fieldzoo.datamodules.items import clean_label
from fieldzoo.runtime.errors import FieldzooError, some
from fieldzoo.runtime.tables import Table, column_key, find_header, parse_number, read_table, read_text

RAVEN_TIMES = ["Begin Time (s)", "End Time (s)"]
RAVEN_LABEL_COLUMNS = [
    "Annotation",
    "Species",
    "Common Name",
    "Scientific Name",
    "Species Code",
    "Label",
    "Class",
    "Tags",
]
RAVEN_OWN_COLUMNS = ["Selection", "View", "Channel", "Begin Path", "Begin File", "End Path", "End File", "Confidence"]


class Event(NamedTuple):
    start_s: float
    end_s: float
    label: str  # empty for a box that nobody named
    low_hz: float | None = None
    high_hz: float | None = None


def _event(start: float, end: float, label: str, where: str) -> Event:
    if not 0 <= end >= start:
        raise FieldzooError(f"{where}: the times {start:g} and {end:g} are missing, negative or in the wrong order")
    return Event(max(0.0, start), end, clean_label(label))


def read_audacity(path: Path) -> list[Event]:
    events: list[Event] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        where = f"{path}, line {number}"
        # Spreadsheets quote cells; hand-typed lines may have spaces in place of tabs.
        cells = [cell.strip() for cell in (line.strip().split("\t") if "\t" in line.strip() else line.split(None, 2))]
        cells = [
            cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells
        ]
        if not any(cells):
            continue
        if len(cells) < 2:
            raise FieldzooError(f"{where}: expected start, end and label, separated by tabs, not {line[:80]!r}")
        if cells[0] == "\\" and events and len(cells) > 2:
            low, high = (parse_number(cell, where) for cell in cells[1:3])  # -1 where Audacity has none
            events[-1] = events[-1]._replace(low_hz=max(0.0, low), high_hz=high if high > 0 else None)
        else:
            start, end = (parse_number(cell, where) for cell in cells[:2])
            events.append(_event(start, end, cells[2] if len(cells) > 2 else "", where))
    return events


def is_raven(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return find_header(file.read(1 << 16), RAVEN_TIMES[:1]) is not None


def _label_column(table: Table, preferred: str | None) -> str:
    if preferred:
        return preferred
    own = set(map(column_key, RAVEN_OWN_COLUMNS))
    custom = [name for name in table.header if name and "(" not in name and column_key(name) not in own]
    usual = [name for name in RAVEN_LABEL_COLUMNS if table.has(name)]
    filled = (
        [name for name in usual if any(table.texts(name))] or [n for n in custom if any(table.texts(n))] or custom[:1]
    )
    if len(filled) != 1:
        raise FieldzooError(f"{table.path}: say which column holds the label with data.label_column= ({some(custom)})")
    return filled[0]


def read_raven(path: Path, label_column: str | None) -> dict[str, list[Event]]:
    """Return events by the path of their recording, as the table spells it. That is empty if it names none."""
    table = read_table(path, RAVEN_TIMES, quoted='\t"' in read_text(path) or "\t" not in read_text(path))
    if not table.rows:
        return {"": []}
    starts, ends = map(table.numbers, RAVEN_TIMES)
    sources = next((table.texts(name) for name in ("Begin Path", "Begin File") if table.has(name)), [""] * len(starts))
    if table.has("File Offset (s)"):
        offsets = table.numbers("File Offset (s)")
        starts, ends = offsets, offsets + (ends - starts)
    elif len(set(sources)) > 1:
        raise FieldzooError(f"{path} covers several recordings, so it needs the column 'File Offset (s)'")
    bands = [
        table.numbers(name) if table.has(name) else starts * np.nan for name in ("Low Freq (Hz)", "High Freq (Hz)")
    ]
    labels = table.texts(_label_column(table, label_column))
    selections = table.texts("Selection") if table.has("Selection") else [""] * len(starts)
    found: dict[str, dict[object, Event]] = {}
    for row, line in enumerate(table.lines):
        event = _event(float(starts[row]), float(ends[row]), labels[row], f"{path}, line {line}")
        if bands[1][row] > 0:
            event = event._replace(low_hz=float(np.nan_to_num(bands[0][row])), high_hz=float(bands[1][row]))
        # A selection is listed once for each view.
        found.setdefault(PureWindowsPath(sources[row]).as_posix() if sources[row] else "", {})[
            selections[row], event[:3]
        ] = event
    return {source: list(events.values()) for source, events in found.items()}
