"""The files that a `predict` run writes from its journal."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fieldzoo.runtime.analysis import Analysis, empty_summary
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_suffix, check_writable
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.tables.csv_files import write_csv

Writers = dict[Path, Callable[[Path], None]]


def beside(output: Path, kind: str) -> Path:
    """A further table that goes with a result."""
    return output.absolute().with_suffix(f".{kind}.csv")


@dataclass
class Results:
    """By default, the analysis's records as one CSV file."""

    analysis: Analysis
    root: Path
    files: list[Path]
    unopened: dict[Path, str]  # further inputs, with what keeps each from being read
    output: Path
    journal: Journal = field(init=False)

    def __post_init__(self) -> None:
        self.info, self.settings = self.analysis.info, self.analysis.settings

    def check_output_name(self) -> None:
        check_suffix("output", self.output, ".csv", ".txt")

    def records(self, file: Path) -> Iterable[Any]:
        return self.analysis.records(str(file), self.journal.blocks(file))

    def write_records(self, path: Path) -> None:
        write_csv(path, self.analysis.columns, (record for file in self.files for record in self.records(file)))

    def writers(self) -> Writers:
        """Each file to be written, with what writes it. The main result comes last."""
        return {self.output: self.write_records}

    def at_risk(self) -> Iterable[Path]:
        """Every path that may be written."""
        return reversed(self.writers())

    def check_writable(self, overwrite: bool, checkpoint: Path, journal: Journal | None) -> None:
        """Only what the run of this `journal` wrote itself is replaced without `overwrite`."""
        inputs = {path.resolve() for path in (*self.files, checkpoint)}
        for path in self.at_risk():
            if path.is_dir():
                raise FieldzooError(f"{path} is a folder, and the output must be a file")
            is_own = journal is not None and journal.has_written(path)
            check_writable(path, overwrite or is_own, [path] if path.exists() and path.resolve() in inputs else [])
        self.check_output_name()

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
        return beside(self.output, kind)

    def write_coverage(self, path: Path, header: list[str], figures: Callable[[Path], list[Any]]) -> None:
        """A row for each input: the task's own figures, then any problem, and the stretches that are missing."""

        def row(file: Path) -> list[Any]:
            summary = self.summary(file)
            gaps = (f"{start:.3f}-{'end' if end is None else f'{end:.3f}'}" for start, end in summary["gaps"])
            return [str(file), *figures(file), summary["problem"], " ".join(gaps)]

        write_csv(path, ["file", *header, "problem", "gaps_s"], map(row, self.inputs()))
