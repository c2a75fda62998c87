"""The columns of a user's table that decide whether and where a row counts."""

from collections.abc import Callable, Sequence
from typing import Protocol

from fieldzoo.datamodules.items import PARTS, Item
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.labels import clean_label
from fieldzoo.runtime.tables.csv_files import Table, column_key, is_missing

Note = Callable[[str], None]
PART_COLUMNS = ["split", "part", "set", "subset", "partition"]
VERDICT_COLUMNS = ["present", "presence", "correct", "true positive"]
DENIALS = {"0", "no", "n", "false", "absent"}


class LabelledByColumns(Protocol):
    """Data settings that can name columns."""

    @property
    def label_column(self) -> str | None: ...
    @property
    def group(self) -> int | str | None: ...
    @property
    def folds(self) -> int | str | None: ...


def drop_unlabelled(table: Table, column: str, note: Note) -> None:
    """A row with no label is unknown, which is not the same as background."""
    is_labelled = [bool(clean_label(text)) for text in table.texts(column)]
    if lines := [line for line, labelled in zip(table.lines, is_labelled, strict=True) if not labelled]:
        note(f"{len(lines)} rows of {table.path.name} have no label and are left out: lines {truncated_list(lines)}.")
    table.keep(is_labelled)
    if not table.rows:
        raise FieldzooError(f"{table.path} has no labelled rows")


def refuse_denied_labels(table: Table, label_column: str) -> None:
    for column in (name for name in VERDICT_COLUMNS if table.has(name) and name != column_key(label_column)):
        for verdict, line in zip(table.texts(column), table.lines, strict=True):
            if verdict.casefold() in DENIALS:
                raise FieldzooError(
                    f"{table.path}, line {line}: the column '{column}' denies the row's label; "
                    "label such rows as background, and remove the column"
                )


def apply_columns(items: Sequence[Item | None], table: Table, settings: LabelledByColumns) -> str:
    """Give each row's item its part, fold and group. Return the grouping's description, if a column gave it."""

    def assign(field: str, column: str, values: list[str]) -> None:
        given: dict[Item, str] = {}
        for item, value, line in zip(items, values, table.lines, strict=True):
            if item and given.setdefault(item, value) != value:
                raise FieldzooError(f"{table.path}, line {line}: an earlier row gives this file another {column}")
        for item, value in given.items():
            setattr(item, field, value)

    for column in filter(table.has, PART_COLUMNS):
        names = [text.casefold() for text in table.texts(column)]
        is_taken = column in map(column_key, (settings.folds, settings.group, settings.label_column))
        if not is_taken and not PARTS.keys().isdisjoint(names):
            if others := {name for name in names if name not in PARTS and not is_missing(name)}:
                raise FieldzooError(
                    f"{table.path}: the column '{column}' has {truncated_list(sorted(others))} beside the parts"
                )
            assign("part", column, [PARTS.get(name, "") for name in names])
    if isinstance(settings.folds, str):
        assign("fold", settings.folds, ["" if is_missing(text) else text for text in table.texts(settings.folds)])
    if not isinstance(settings.group, str) or not table.has(settings.group):
        return ""
    groups = [clean_label(text).casefold() for text in table.texts(settings.group)]
    if "" in groups:
        line = table.lines[groups.index("")]
        raise FieldzooError(f"{table.path}, line {line}: the group column '{settings.group}' is empty")
    assign("group", settings.group, groups)
    return f"column {settings.group}"
