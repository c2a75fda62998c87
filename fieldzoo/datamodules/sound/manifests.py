"""Read a manifest: a table that gives each recording its labels. Notice the tables that only nearly are one."""

import csv
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

from fieldzoo.datamodules.columns import Note, apply_columns, drop_unlabelled, refuse_denied_labels
from fieldzoo.datamodules.labels import clean_label, labels_in
from fieldzoo.datamodules.matching import name_key
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.datamodules.sound.timed_tables import on_channel
from fieldzoo.runtime.errors import FieldzooError, some
from fieldzoo.runtime.tables import column_key, read_table

LABEL_COLUMN = r"label|species|class|category|taxon|(common|scientific).?name"
TIME_COLUMN = r"(start|begin|onset|offset)\b(?!.*date).*"


def manifest_columns(settings: dict[str, Any]) -> list[str]:
    return [settings["path_column"], settings["label_column"] or "label"]


def path_beside(table: Path, name: str) -> Path:
    return table.parent / Path(PureWindowsPath(name).as_posix()).expanduser()


def read_manifest(path: Path, settings: dict[str, Any], note: Note) -> tuple[list[Recording], str]:
    """Return the recordings, and the description of their grouping if a column gave it."""
    table = read_table(path, columns := manifest_columns(settings))
    for column in table.header:
        if re.fullmatch(TIME_COLUMN, column_key(column)) and any(
            re.fullmatch(r"\d*[1-9]\d*([.,]\d+)?|0[.,]\d*[1-9]\d*", cell) for cell in table.texts(column)
        ):
            raise FieldzooError(
                f"{path}: the column '{column}' seems to say when a call sounds; "
                "give such times in seconds, in the columns start and end, or remove it"
            )
    refuse_denied_labels(table, columns[1])
    table.keep(on_channel(table, settings["channel"]).tolist())
    drop_unlabelled(table, columns[1], note)
    recordings: dict[Path, Recording] = {}
    rows = []
    for name, label, line in zip(*map(table.texts, columns), table.lines, strict=True):
        if not name:
            raise FieldzooError(f"{path}, line {line}: the path is empty")
        file = path_beside(path, name)  # a file may have a row for each of its labels
        rows.append(recordings.setdefault(file, Recording(file)))
        rows[-1].labels |= labels_in(label)
    return list(recordings.values()), apply_columns(rows, table, settings)


def refuse_other_labels(path: Path, head: str, recordings: list[Recording]) -> None:
    """A table that names the recordings and sorts them otherwise than their folders do is a manifest in disguise."""
    lines = head.splitlines()
    delimiter = max(",;\t", key=head.count)
    rows = [row for row in csv.reader((line[:10_000] for line in lines), delimiter=delimiter) if len(row) > 1]
    labels_of: dict[str, set[frozenset[str]]] = defaultdict(set)
    for recording in recordings:
        for length in (1, 2):
            for form in (recording.path, recording.path.with_suffix("")):
                labels_of[name_key("/".join(form.parts[-length:]))].add(frozenset(recording.labels))

    def folder_labels(cell: str) -> set[frozenset[str]] | None:
        parts = PureWindowsPath(cell.strip()).parts
        return labels_of.get(name_key("/".join(parts[-2:]))) or labels_of.get(name_key("".join(parts[-1:])))

    width = max(map(len, rows), default=0)
    header, *body = [row for row in rows if len(row) == width] or [[]]
    columns = list(zip(*body, strict=True))
    counts = [sum(bool(folder_labels(cell)) and not cell.strip().isdigit() for cell in cells) for cells in columns]
    if max(counts, default=0) < max(2, len(body) / 2):
        return
    files = counts.index(max(counts))
    folders = [frozenset(folder_labels(cell) or ()) for cell in columns[files]]
    suspects = []
    for name, cells in zip(header, columns, strict=True):
        is_categories = 1 < len(set(cells)) < len(cells) and any(re.search(r"[^\W\d_]{2}", cell) for cell in cells)
        if name != header[files] and (is_categories or re.search(LABEL_COLUMN, name.casefold())):
            pairs = {(clean_label(cell), own) for cell, own in zip(cells, folders, strict=True) if len(own) == 1}
            suspects.append((name, len(pairs) == len(dict(pairs)) == len({own for _, own in pairs}) > 0))
    # Where a column is called a label, it decides. Otherwise one that agrees with the folders speaks for them.
    suspects = [suspect for suspect in suspects if re.search(LABEL_COLUMN, suspect[0].casefold())] or suspects
    if suspects and not any(agrees for _, agrees in suspects):
        raise FieldzooError(
            f"{path} looks like labels, and differs from the folders: to use it, give it as data.root with "
            f"data.path_column={header[files]} and data.label_column= ({some(name for name, _ in suspects)}); "
            "otherwise move it away"
        )
