"""The datamodule for a CSV of ready-made features."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from fieldzoo.configs.tables import TableData
from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.batches import Batch, Example
from fieldzoo.datamodules.columns import apply_columns, drop_unlabelled
from fieldzoo.datamodules.items import Item
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.files import DIGEST_LENGTH
from fieldzoo.runtime.inventory import Inventory
from fieldzoo.runtime.labels import clean_label
from fieldzoo.runtime.tables.csv_files import Table, column_key, read_table


@dataclass(eq=False)
class Row(Item):
    index: int = 0  # among the rows of all tables
    line: int = 0

    @property
    def name(self) -> str:
        return f"{self.path.name}, line {self.line}"


def _feature_columns(table: Table, features: list[str] | str | None) -> list[str]:
    """Users must name them: a numeric column may as well be an id, or the label in another form."""
    if features is None:
        numeric = []
        for name in table.header:
            with suppress(FieldzooError):
                numeric += [name] if np.isfinite(table.numbers(name)).any() else []
        raise FieldzooError(
            f"name the measurements with data.features=FIRST:LAST or [a,b]; numeric are {truncated_list(numeric, 40)}"
        )
    if isinstance(features, list):
        return list(map(str, features))
    first, _, last = str(features).partition(":")
    for name in (first, last or first):
        table.texts(name)  # refuses an unknown column
    keys = list(map(column_key, table.header))
    start, end = sorted(keys.index(column_key(name)) for name in (first, last or first))
    return table.header[start : end + 1]


class TableDataModule(DataModule[Row]):
    settings: TableData

    def read_items(self) -> None:
        self._matrices: list[np.ndarray] = []
        super().read_items()

    def read_root(self, inventory: Inventory) -> tuple[list[Row], str, Inventory]:
        settings, info, path = self.settings, self.info, inventory.root
        if inventory.is_folder:
            if len(tables := [file for file in inventory.with_suffix({".csv"}) if file.parent == path]) != 1:
                raise FieldzooError(f"{path} holds {len(tables)} CSV files: give one as data.root")
            path = tables[0]
        inventory.use([path])
        table = read_table(path, [settings.label_column])
        drop_unlabelled(table, settings.label_column, self.note)
        info.columns = info.columns or _feature_columns(table, settings.features)
        if column_key(settings.label_column) in map(column_key, info.columns):
            raise FieldzooError(f"data.features includes the label column '{settings.label_column}'")
        features = table.matrix(info.columns)
        if unusable := table.unusable_rows(features):
            causes = (f"line {table.lines[index]} ({cause})" for index, cause in sorted(unusable.items()))
            self.note(f"{len(unusable)} rows are left out: {truncated_list(causes)}.")
            table.keep([index not in unusable for index in range(len(table.rows))])
            features = np.delete(features, list(unusable), axis=0)
        names = map(clean_label, table.texts(settings.label_column))
        rows = [
            Row(path, {name}, digest=hashlib.sha256(row.tobytes()).hexdigest()[:DIGEST_LENGTH], index=index, line=line)
            for index, (name, row, line) in enumerate(zip(names, features, table.lines, strict=True), len(self.items))
        ]
        self._matrices.append(features)
        grouping = apply_columns(rows, table, settings) or "row"
        if settings.group is not None:
            table.texts(str(settings.group))  # refuses an unknown column
        return rows, grouping, inventory

    def prepare_items(self) -> None:
        self.account_for_files("not the table")
        info, names = self.info, [name for item in self.items for name in item.labels]
        info.input_shape = [len(info.columns)]
        self.resolve_labels(Counter(sorted(names)), others_are="are left out")
        if len(info.labels) < 2:
            raise FieldzooError(f"the column '{self.settings.label_column}' has only one class")
        self.items = [item for item in self.items if item.labels.isdisjoint(self.other_labels)]
        self.features = np.concatenate(self._matrices)
        self.targets = (np.array(names)[:, None] == np.array(info.labels)).astype(np.float32)

    def examples(self, items: list[Row]) -> Iterator[Example]:
        return ((item, self.features[item.index], self.targets[item.index]) for item in items)

    def index_training(self) -> None:
        self._rows = np.array([item.index for item in self.training])

    def draw(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        rows = rng.choice(self._rows, self.settings.batch_size)
        return torch.from_numpy(self.features[rows]), torch.from_numpy(self.targets[rows])
