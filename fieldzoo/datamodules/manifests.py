"""Read a manifest: a table that gives each file its labels. Notice the tables that only nearly are one."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Protocol

from fieldzoo.datamodules.columns import LabelledByColumns, Note, apply_columns, drop_unlabelled, refuse_denied_labels
from fieldzoo.datamodules.items import AnyItem, Item
from fieldzoo.datamodules.matching import name_key
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.inventory import Inventory
from fieldzoo.runtime.labels import clean_label, labels_in
from fieldzoo.runtime.tables.csv_files import Table

LABEL_COLUMN = r"label|species|class|category|taxon|(common|scientific).?name"


class ListedInManifest(LabelledByColumns, Protocol):
    @property
    def path_column(self) -> str: ...


def head_of(path: Path) -> str:
    """Enough of a file to tell its kind, even in an encoding that will then be refused."""
    with path.open(encoding="utf-8-sig", errors="ignore") as file:
        return file.read(1 << 16).replace("\0", "")


def manifest_columns(settings: ListedInManifest) -> list[str]:
    return [settings.path_column, settings.label_column or "label"]


def path_beside(table: Path, name: str) -> Path:
    """macOS spells accents in file names differently from other systems, and a table may come from either."""
    plain = PureWindowsPath(name.replace("\0", "")).as_posix()
    forms = (plain, unicodedata.normalize("NFC", plain), unicodedata.normalize("NFD", plain))
    paths = [table.parent / Path(form).expanduser() for form in dict.fromkeys(forms)]
    return next((path for path in paths if paths[1:] and path.exists()), paths[0])


def only_manifest(inventory: Inventory, manifests: list[Path]) -> Path | None:
    if len(manifests) > 1:
        listed = truncated_list(manifests)
        raise FieldzooError(f"{inventory.root} has several manifests: give one of {listed} as data.root")
    inventory.use(manifests)
    return manifests[0] if manifests else None


def leave_out_unlisted(inventory: Inventory, paths: list[Path], items: Sequence[Item], manifest: Path) -> None:
    listed = {os.path.abspath(item.path) for item in items}  # noqa: PTH100 (it drops `..`)
    unlisted = (path for path in paths if os.path.abspath(path) not in listed)  # noqa: PTH100
    inventory.leave_out(unlisted, f"not labelled in {manifest.name}")


def read_manifest(
    table: Table, settings: ListedInManifest, note: Note, make_item: Callable[[Path], AnyItem]
) -> tuple[list[AnyItem], str]:
    """Return an item for each file, and the description of their grouping if a column gave it."""
    columns = manifest_columns(settings)
    refuse_denied_labels(table, columns[1])
    drop_unlabelled(table, columns[1], note)
    items: dict[Path, AnyItem] = {}
    rows = []
    for name, label, line in zip(*map(table.texts, columns), table.lines, strict=True):
        if not name:
            raise FieldzooError(f"{table.path}, line {line}: the path is empty")
        file = path_beside(table.path, name)  # a file may have a row for each of its labels
        rows.append(items.setdefault(file, make_item(file)))
        rows[-1].labels |= labels_in(label)
    return list(items.values()), apply_columns(rows, table, settings)


def refuse_other_labels(path: Path, head: str, items: Sequence[Item]) -> None:
    """A table that names the files and sorts them otherwise than their folders do is a manifest in disguise."""
    lines = head.splitlines()
    delimiter = max(",;\t", key=head.count)
    rows = [row for row in csv.reader((line[:10_000] for line in lines), delimiter=delimiter) if len(row) > 1]
    labels_of: dict[str, set[frozenset[str]]] = defaultdict(set)
    for item in items:
        for length in (1, 2):
            for form in (item.path, item.path.with_suffix("")):
                labels_of[name_key("/".join(form.parts[-length:]))].add(frozenset(item.labels))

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
            f"data.path_column={header[files]} and data.label_column= "
            f"({truncated_list(name for name, _ in suspects)}); otherwise move it away"
        )
