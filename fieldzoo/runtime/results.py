"""The files that a `predict` run writes from its journal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import claim
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.records import RowRecord, passing
from fieldzoo.runtime.tables import write_csv

Writers = dict[Path, Callable[[Path], None]]


@dataclass
class Results:
    info: ModelInfo
    root: Path
    files: list[Path]
    output: Path
    threshold: float | None
    journal: Journal = field(init=False)

    def writers(self) -> Writers:
        """Each file to be written, with what writes it. The main result comes last."""
        raise NotImplementedError

    def claim(self, overwrite: bool, checkpoint: Path) -> None:
        inputs = {path.resolve() for path in (*self.files, checkpoint)}
        for path in reversed(self.writers()):
            if path.is_dir():
                raise FieldzooError(f"{path} is a folder, and the output must be a file")
            claim(path, overwrite, [path] if path.resolve() in inputs else [])

    def write(self, journal: Journal) -> None:
        self.journal = journal
        for path, write in self.writers().items():
            write(path)

    def summary(self, file: Path) -> dict[str, Any]:
        return self.journal.summary(file) or {}

    def beside(self, kind: str) -> Path:
        return self.output.absolute().with_suffix(f".{kind}.csv")


class RowResults(Results):
    def writers(self) -> Writers:
        rows = (
            (str(file), row + 1, label, score)
            for file in self.files
            for block in self.journal.blocks(file)
            for row, label, score in passing(block, self.info, self.threshold)
        )
        return {self.output: lambda path: write_csv(path, RowRecord._fields, rows)}
