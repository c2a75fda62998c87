"""Read delimited text as people save it, and write it so that text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from fieldzoo.runtime.errors import FieldzooError, some
from fieldzoo.runtime.files import atomic

MAX_TEXT_BYTES = 512 * 2**20
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null"}
HEADER_WITHIN_LINES = 30


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise FieldzooError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 2**20} MB for annotations")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FieldzooError(f"{path} is not UTF-8 text: save it again as UTF-8") from error


def parse_number(text: str, where: str, decimal_comma: bool = True) -> float:
    try:
        number = float(text.replace(",", ".") if decimal_comma else text)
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
    lines: list[int]
    delimiter: str

    def has(self, column: object) -> bool:
        return column_key(column) in map(column_key, self.header)

    def texts(self, column: object) -> list[str]:
        found = [index for index, name in enumerate(self.header) if column_key(name) == column_key(column)]
        if len(found) != 1:
            problem = "more than one column" if found else "no column"
            raise FieldzooError(f"{self.path} has {problem} '{column}'; its columns are {some(self.header, 40)}")
        return [row[found[0]] for row in self.rows]

    def numbers(self, column: str) -> np.ndarray:
        """Empty cells become NaN."""
        cells = self.texts(column)
        # A comma is the decimal mark only where it cannot be grouping thousands.
        with_comma = [cell for cell in cells if "," in cell]
        decimal_comma = not any("." in cell for cell in cells) and (
            self.delimiter != "," or not all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in with_comma)
        )
        values = np.full(len(cells), np.nan)
        for index, (cell, line) in enumerate(zip(cells, self.lines, strict=True)):
            if cell.casefold() not in MISSING_VALUES:
                values[index] = parse_number(cell, f"{self.path}, line {line}, {column}", decimal_comma)
        return values

    def matrix(self, columns: Sequence[str]) -> np.ndarray:
        return np.stack([self.numbers(column) for column in columns], axis=1).astype(np.float32)


def find_header(text: str, required: Sequence[object]) -> tuple[int, str] | None:
    """The header is the first line that names the required columns. Return its index and its delimiter."""
    wanted = set(map(column_key, required))
    for index, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN_LINES)):
        for delimiter in sorted(",;\t", key=line.count, reverse=True):
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            if wanted <= set(map(column_key, cells)):
                return index, delimiter
    return None


def read_table(path: Path, required: Sequence[object], quoted: bool = True) -> Table:
    text = read_text(path)
    if (found := find_header(text, required)) is None:
        raise FieldzooError(f"{path} has no header with the columns {some(required, 40)}; it begins {text[:200]!r}")
    skipped, delimiter = found
    reader = csv.reader(
        islice(io.StringIO(text), skipped, None),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    try:
        table = Table(path, [cell.strip() for cell in next(reader)], [], [], delimiter)
        width = len(table.header)
        for cells in reader:
            row, line = [cell.strip() for cell in cells], skipped + reader.line_num
            if any(row[width:]):
                raise FieldzooError(
                    f"{path}, line {line}: more cells than the header has; quote text that holds '{delimiter}'"
                )
            if any(row) and row != table.header:
                table.rows.append(row[:width] + [""] * (width - len(row)))
                table.lines.append(line)
    except csv.Error as error:
        raise FieldzooError(f"{path}, line {skipped + reader.line_num}: {error}") from error
    return table


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")):
        return value if re.fullmatch(r"[+-]\d*\.?\d*", value) else f"'{value}"
    return value


@contextmanager
def text_output(path: Path) -> Iterator[TextIO]:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
        yield file


def write_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file).writerows(map(as_text, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with text_output(path) as file:
        write_rows(file, [header])
        write_rows(file, rows)
