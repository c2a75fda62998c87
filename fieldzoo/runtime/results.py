"""The files that a `predict` run writes from its journal."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import claim
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.records import RowRecord, row_records
from fieldzoo.runtime.survey import empty_summary
from fieldzoo.runtime.tables import write_csv

Writers = dict[Path, Callable[[Path], None]]


@dataclass
class Results:
    info: ModelInfo
    root: Path
    files: list[Path]
    unopened: dict[Path, str]  # further inputs, with what keeps each from being read
    output: Path
    threshold: float | None
    journal: Journal = field(init=False)

    def writers(self) -> Writers:
        """Each file to be written, with what writes it. The main result comes last."""
        raise NotImplementedError

    def at_risk(self) -> Iterable[Path]:
        """Every path that may be written."""
        return reversed(self.writers())

    def claim(self, overwrite: bool, checkpoint: Path, journal: Journal | None) -> None:
        """Only what the run of this `journal` wrote itself is replaced without `overwrite`."""
        inputs = {path.resolve() for path in (*self.files, checkpoint)}
        for path in self.at_risk():
            if path.is_dir():
                raise FieldzooError(f"{path} is a folder, and the output must be a file")
            is_own = journal is not None and journal.has_written(path)
            claim(path, overwrite or is_own, [path] if path.exists() and path.resolve() in inputs else [])

    def write(self, journal: Journal) -> None:
        self.journal = journal
        for path, write in self.writers().items():
            write(path)
            journal.note_written(path)

    def summary(self, file: Path) -> dict[str, Any]:
        if file in self.unopened:
            return empty_summary(self.unopened[file])
        return self.journal.summary(file) or {}

    def inputs(self) -> list[Path]:
        return sorted([*self.files, *self.unopened])

    def beside(self, kind: str) -> Path:
        return self.output.absolute().with_suffix(f".{kind}.csv")

    def write_coverage(self, path: Path, header: list[str], figures: Callable[[Path], list[Any]]) -> None:
        """A row for each input: the task's own figures, then any problem, and the stretches that are missing."""

        def row(file: Path) -> list[Any]:
            summary = self.summary(file)
            gaps = (f"{start:.3f}-{'end' if end is None else f'{end:.3f}'}" for start, end in summary["gaps"])
            return [str(file), *figures(file), summary["problem"], " ".join(gaps)]

        write_csv(path, ["file", *header, "problem", "gaps_s"], map(row, self.inputs()))


class RowResults(Results):
    def writers(self) -> Writers:
        rows = (
            record
            for file in self.files
            for block in self.journal.blocks(file)
            for record in row_records(str(file), block, self.info, self.threshold)
        )
        return {self.output: lambda path: write_csv(path, RowRecord._fields, rows)}
