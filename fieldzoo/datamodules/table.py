"""The datamodule for a CSV of ready-made features."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fieldzoo.datamodules.base import Batch, Data
from fieldzoo.datamodules.columns import apply_columns, drop_unlabelled
from fieldzoo.datamodules.items import DIGEST_LENGTH, Item
from fieldzoo.datamodules.labels import clean_label
from fieldzoo.runtime.errors import FieldzooError, some
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.tables import Table, column_key, read_table


@dataclass(eq=False)
class Row(Item):
    index: int = 0
    line: int = 0


def _feature_columns(table: Table, features: Any) -> list[str]:
    """Users must name them: a numeric column may as well be an id, or the label in another form."""
    if features is None:
        numeric = []
        for name in table.header:
            with suppress(FieldzooError):
                numeric += [name] if np.isfinite(table.numbers(name)).any() else []
        raise FieldzooError(
            f"name the measurements with data.features=FIRST:LAST or [a,b]; numeric are {some(numeric, 40)}"
        )
    if isinstance(features, list):
        return list(map(str, features))
    first, _, last = str(features).partition(":")
    for name in (first, last or first):
        table.texts(name)  # refuses an unknown column
    keys = list(map(column_key, table.header))
    start, end = sorted(keys.index(column_key(name)) for name in (first, last or first))
    return table.header[start : end + 1]


class TableData(Data[Row]):
    def __init__(self, settings: dict[str, Any], info: ModelInfo) -> None:
        super().__init__(settings, info)
        if self.root.is_dir():
            if len(tables := [path for path in self.inventory.with_suffix({".csv"}) if path.parent == self.root]) != 1:
                raise FieldzooError(f"{self.root} holds {len(tables)} CSV files: give one as data.root")
            self.root = tables[0]
        self.inventory.use([self.root])
        self.account_for_files("not the table")
        label_column = settings["label_column"]
        table = read_table(self.root, [label_column])
        drop_unlabelled(table, label_column, self.note)
        info.columns = info.columns or _feature_columns(table, settings["features"])
        if column_key(label_column) in map(column_key, info.columns):
            raise FieldzooError(f"data.features includes the label column '{label_column}'")
        info.input_shape = [len(info.columns)]
        self.features = table.matrix(info.columns)
        if unusable := table.unusable_rows(self.features):
            causes = (f"line {table.lines[index]} ({cause})" for index, cause in sorted(unusable.items()))
            self.note(f"{len(unusable)} rows are left out: {some(causes)}.")
            table.keep([index not in unusable for index in range(len(table.rows))])
            self.features = np.delete(self.features, list(unusable), axis=0)
        names = list(map(clean_label, table.texts(label_column)))
        self.settle_labels(Counter(sorted(names)), others_are="are left out")
        if len(info.labels) < 2:
            raise FieldzooError(f"the column '{label_column}' has only one class")
        self.items = [
            Row(
                self.root,
                {name},
                digest=hashlib.sha256(row.tobytes()).hexdigest()[:DIGEST_LENGTH],
                index=index,
                line=line,
            )
            for index, (name, row, line) in enumerate(zip(names, self.features, table.lines, strict=True))
        ]
        self.grouping = apply_columns(self.items, table, settings) or "row"
        if settings["group"] is not None:
            table.texts(settings["group"])  # refuses an unknown column
        self.items = [item for item in self.items if item.labels.isdisjoint(self.other_labels)]
        self.targets = (np.array(names)[:, None] == np.array(info.labels)).astype(np.float32)

    def examples(self, items: list[Row]) -> Iterator[tuple[Row, np.ndarray, np.ndarray]]:
        return ((item, self.features[item.index], self.targets[item.index]) for item in items)

    def index_training(self) -> None:
        self._rows = np.array([item.index for item in self.training])

    def draw(self, rng: np.random.Generator, augment: bool = True) -> Batch:
        rows = rng.choice(self._rows, self.settings["batch_size"])
        return torch.from_numpy(self.features[rows]), torch.from_numpy(self.targets[rows])
