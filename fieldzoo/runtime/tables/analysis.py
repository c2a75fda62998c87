"""From rows of features to their classes."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fieldzoo.runtime.analysis import Analysis, Map, Summary
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.inventory import TABLES
from fieldzoo.runtime.tables.csv_files import TOO_LARGE, read_table, unusable_features

log = logging.getLogger(__name__)


class RowRecord(NamedTuple):
    file: str
    row: int
    label: str
    score: float


class TableAnalysis(Analysis):
    kind = TABLES
    columns = RowRecord._fields

    def _rows(self, source: Any) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
        """Return the rows' numbers and features, and by index what is wrong with those that cannot be judged."""
        columns = self.info.columns
        table = read_table(source, columns) if isinstance(source, Path) else None
        rows = table.matrix(columns) if table else np.atleast_2d(source)
        if rows.shape[1:] != (len(columns),) or not len(rows):
            raise FieldzooError(f"expected rows of {len(columns)} features, not the shape {list(rows.shape)}")
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32)
        if not table:
            return np.arange(1, len(rows) + 1), rows, unusable_features(rows)
        if empty := sorted(set(range(1, table.positions[-1])) - set(table.positions)):
            log.warning(f"{source}: {len(empty)} empty rows are passed over: {truncated_list(empty)}.")
        return np.array(table.positions), rows, table.unusable_rows(rows)

    def inputs(self, source: Any) -> Iterable[np.ndarray]:
        return self._rows(source)[1]

    def blocks(self, source: Any, summary: Summary, spread: Map = map) -> Iterator[np.ndarray]:
        """One block `[rows, 1 + classes]`: the row's number, and its scores."""
        numbers, features, unusable = self._rows(source)
        scores = self.model.infer(features)[0]
        unusable = dict.fromkeys(np.flatnonzero(~np.isfinite(scores).all(axis=1)).tolist(), TOO_LARGE) | unusable
        causes = truncated_list((f"row {numbers[index]} ({cause})" for index, cause in sorted(unusable.items())), 20)
        block = np.delete(np.column_stack([numbers, scores]), list(unusable), axis=0)
        summary.update(analysed=len(block), problem=causes and f"{len(unusable)} rows are not scored: {causes}")
        yield block

    def records(self, name: str, blocks: Iterable[np.ndarray]) -> Iterator[RowRecord]:
        for block in blocks:
            for row, label, score in self.passing(block[:, 1:]):
                yield RowRecord(name, int(block[row, 0]), label, score)

    def describe_input(self) -> str:
        return f"a row of the columns {truncated_list(self.info.columns)}"
