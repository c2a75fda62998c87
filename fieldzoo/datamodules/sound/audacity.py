"""Read Audacity label files."""

import re
from pathlib import Path

from fieldzoo.datamodules.sound.recording import Event, checked_event
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.tables.csv_files import parse_number, read_text, unquoted

NUMBER = r"\d+([.,]\d+)?"


def read_audacity(path: Path) -> tuple[list[Event], bool]:
    """Return the events, and whether they come with scores, as BirdNET writes them."""
    events: list[Event] = []
    has_scores = False
    for number, line in enumerate(read_text(path).split("\n"), 1):
        where = f"{path}, line {number}"
        # Spreadsheets quote cells; hand-typed lines may have spaces in place of tabs.
        cells = list(map(unquoted, line.strip().split("\t") if "\t" in line.strip() else line.split(None, 2)))
        if not any(cells):
            continue
        if len(cells) < 2:
            raise FieldzooError(f"{where}: expected start, end and label, separated by tabs, not {line[:80]!r}")
        if cells[0] == "\\" and events and len(cells) > 2:
            low, high = (parse_number(cell, where) for cell in cells[1:3])  # -1 where Audacity has none
            events[-1] = events[-1]._replace(low_hz=max(0.0, low), high_hz=high if high > 0 else None)
            continue
        if re.fullmatch(rf"\d+[.,]\d{{3,}}(\s.*)?|{NUMBER}\t.*[^\d.,].*", "\t".join(cells[2:])):
            raise FieldzooError(
                f"{where}: a number stands where the label belongs, as in Sonic Visualiser's regions; "
                "save the file as start, end and label"
            )
        start, end = (parse_number(cell, where) for cell in cells[:2])
        events.append(checked_event(start, end, cells[2] if len(cells) > 2 else "", where))
        has_scores |= len(cells) > 3 and re.fullmatch(NUMBER, cells[3]) is not None
    return events, has_scores
