"""Read delimited text as people save it, and write it so that text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import IO, TextIO

import numpy as np

from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.files import atomic

MAX_TEXT_BYTES = 512 * 2**20
# As R, pandas, SQL and Excel write it. `none` in small letters is left to be a label.
MISSING = re.compile(r"|None|NaT|(?i:na|n/a|<na>|nan|null|#n/a|#nv|#(null|ref|value|num|div/0)!|#name\?)")
HEADER_WITHIN_LINES = 30
DECIMAL = re.compile(r"[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
TOO_LARGE = "a number in it is too large"


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise FieldzooError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 2**20} MB for annotations")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FieldzooError(f"{path} is not UTF-8 text: save it again as UTF-8") from error


def is_missing(text: str) -> bool:
    return MISSING.fullmatch(text) is not None


def parse_number(text: str, where: str) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise FieldzooError(f"{where}: '{text}' is not a plain number, such as 1234.5")
    return number


def column_key(name: object) -> str:
    return " ".join(str(name).replace("_", " ").split()).casefold()


@dataclass
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # each row's line in the file
    delimiter: str
    positions: list[int] = field(default_factory=list)  # each row's number, from 1, counting the empty rows too
    cut_short: set[int] = field(default_factory=set)  # the lines that lack most of their cells

    def has(self, column: object) -> bool:
        return column_key(column) in map(column_key, self.header)

    def texts(self, column: object) -> list[str]:
        found = [index for index, name in enumerate(self.header) if column_key(name) == column_key(column)]
        if len(found) != 1:
            problem = "more than one column" if found else "no column"
            raise FieldzooError(
                f"{self.path} has {problem} '{column}'; its columns are {truncated_list(self.header, 40)}"
            )
        return [row[found[0]] for row in self.rows]

    def keep(self, wanted: Sequence[bool]) -> None:
        self.rows, self.lines = list(compress(self.rows, wanted)), list(compress(self.lines, wanted))
        self.positions = list(compress(self.positions, wanted))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return _proven_marks(cell for row in self.rows for cell in row)

    def numbers(self, column: str) -> np.ndarray:
        """Empty cells become NaN. `1.328` and `1,328` are read only where the table shows the mark to be decimal."""
        cells = self.texts(column)
        doubtful = {match[1] for match in map(MAYBE_THOUSANDS.fullmatch, cells) if match} - {
            "." * (self.delimiter == ",")
        }
        usual = {"," if self.delimiter == ";" else "."}
        marks = _proven_marks(cells) or self._decimal_marks or usual if doubtful else usual
        values = np.full(len(cells), np.nan)
        for index, (cell, line) in enumerate(zip(cells, self.lines, strict=True)):
            where = f"{self.path}, line {line}, {column}"
            if doubtful and (match := MAYBE_THOUSANDS.fullmatch(cell)) and match[1] in doubtful and marks != {match[1]}:
                raise FieldzooError(f"{where}: '{cell}' may be in thousands: save numbers without separators for those")
            if not is_missing(cell):
                values[index] = parse_number(cell, where)
        return values

    def matrix(self, columns: Sequence[str]) -> np.ndarray:
        """A number that is too large for float32 becomes infinite."""
        with np.errstate(over="ignore"):
            return np.stack([self.numbers(column) for column in columns], axis=1).astype(np.float32)

    def unusable_rows(self, features: np.ndarray) -> dict[int, str]:
        """By index, the rows of `matrix` that no model can judge, with the cause."""
        causes = {index: "it is cut short" for index, line in enumerate(self.lines) if line in self.cut_short}
        return causes | unusable_features(features)


def unusable_features(features: np.ndarray) -> dict[int, str]:
    causes = {"it holds no measurement": np.isnan(features).all(axis=1), TOO_LARGE: np.isinf(features).any(axis=1)}
    return {index: cause for cause, rows in causes.items() for index in np.flatnonzero(rows).tolist()}


def _proven_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells use for decimals, beyond doubt."""
    found = (DECIMAL.fullmatch(cell) for cell in cells if not MAYBE_THOUSANDS.fullmatch(cell))
    return {match[1] for match in found if match}


def find_header(text: str, required: Sequence[object]) -> tuple[int, str] | None:
    """The header is the first line that names the required columns. Return its index and its delimiter."""
    wanted = set(map(column_key, required))
    for index, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN_LINES)):
        for delimiter in sorted(",;\t", key=line.count, reverse=True):
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            if wanted <= set(map(column_key, cells)):
                return index, delimiter
    return None


def unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _records(path: Path, lines: list[str], skipped: int, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each record's line number and cells."""
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    records, line, width = [], skipped, lines[skipped].count(delimiter)
    try:
        for cells in reader:
            spans_lines = skipped + reader.line_num > line + 1
            if spans_lines and any("\n" in cell and cell.count(delimiter) >= max(1, width) for cell in cells):
                raise csv.Error("a quotation mark takes in the rows that follow it")
            records.append((line + 1, [cell.strip() for cell in cells]))
            line = skipped + reader.line_num
    except csv.Error as error:
        if delimiter != "\t":
            raise FieldzooError(f"{path}, line {line + 1}: {error}; check its quotation marks") from error
        # Raven knows no quoting, so a quotation mark in a note is just that.
        return [(n, list(map(unquoted, text.split("\t")))) for n, text in enumerate(lines[skipped:], skipped + 1)]
    return records


def read_table(path: Path, required: Sequence[object]) -> Table:
    text = read_text(path)
    if (found := find_header(text, required)) is None:
        raise FieldzooError(
            f"{path} has no header with the columns {truncated_list(required, 40)}; it begins {text[:200]!r}"
        )
    skipped, delimiter = found
    (_, header), *records = _records(path, list(io.StringIO(text)), skipped, delimiter)
    table, width = Table(path, header, [], [], delimiter), len(header)
    rows = ((line, row) for line, row in records if row not in ([], [""], header))  # a blank line is no row
    for position, (line, row) in enumerate(rows, 1):
        if any(row[width:]):
            raise FieldzooError(
                f"{path}, line {line}: more cells than the header has; quote text that holds '{delimiter}'"
            )
        if any(row):
            table.rows.append(row[:width] + [""] * (width - len(row)))
            table.lines.append(line)
            table.positions.append(position)
            table.cut_short |= {line} if len(row) < width / 2 else set()
    return table


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return value if re.fullmatch(r"[+-]\d*\.?\d*", value) else f"'{value}"
    return value


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


@contextmanager
def text_output(path: Path) -> Iterator[TextIO]:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
        yield file


def write_rows(file: IO[str], rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file).writerows(map(as_text, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with text_output(path) as file:
        write_rows(file, [header])
        write_rows(file, rows)
