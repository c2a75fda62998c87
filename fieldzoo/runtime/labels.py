"""The one place where the text of a label becomes a class."""

import logging
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from fieldzoo.runtime.errors import FieldzooError, suggestion, truncated_list
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.tables.csv_files import is_missing, read_text

log = logging.getLogger(__name__)
BACKGROUND_NAMES = {"noise", "background", "silence", "other", "nocall"}
INVISIBLE = ("Cf", "Cc")  # Unicode's categories of formatting and control characters
JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and in Indic scripts


@lru_cache(4096)
def _cleaned(text: str) -> str:
    # macOS spells accents in file names differently from how people type them, and web pages add invisible marks.
    letters = (" " if letter.isspace() and letter != "\t" else letter for letter in unicodedata.normalize("NFC", text))
    name = "".join(
        letter for letter in letters if letter in f"{JOINERS}\t" or unicodedata.category(letter) not in INVISIBLE
    )
    name = re.sub(rf"(?<![^\0-\x7f])[{JOINERS}]", "", name).strip()
    return "" if is_missing(name) else name


def clean_label(text: object) -> str:
    """The class that a label names. It is empty where the label is missing, however that is spelt."""
    return _cleaned(str(text))


def is_background(label: str) -> bool:
    """BirdNET writes `-Owl` for what is known not to be an owl."""
    return label.casefold() in BACKGROUND_NAMES or (label[:1] == "-" and label[1:2].isalpha())


def labels_in(text: str) -> set[str]:
    """`a,b` is two labels, but `Warbler, Garden` is one. Background has none."""
    names = map(clean_label, re.split(r",(?! )", clean_label(text)))
    return {name for name in names if name and not is_background(name)}


def spelling_key(label: str) -> str:
    """The same for names that differ only in case or spacing."""
    return re.sub(rf"[\s_{JOINERS}]", "", unicodedata.normalize("NFKC", label)).casefold().rstrip(".")


def refuse_near_misses(found: Iterable[str], named: list[str]) -> None:
    """`Owl` beside `owl` would silently become a class of its own, or background."""
    spellings = {spelling_key(label): label for label in named}
    for label in found:
        other = spellings.setdefault(spelling_key(label), label)
        if other != label and label not in named and (other in named or not named):
            raise FieldzooError(
                f"'{label}' and '{other}' look like one label: unify them, or list both in data.classes"
            )


def class_list(classes: list[str] | str | None, roots: list[Path]) -> Path | None:
    """The file that `data.classes` names, which may lie in or beside the data."""
    if not isinstance(classes, str):
        return None
    places = [Path(classes).expanduser(), *(folder / classes for root in roots for folder in (root, root.parent))]
    return existing(next((place for place in places if place.exists()), classes))


def read_classes(classes: list[str] | Path | None) -> list[str]:
    """From a list, or from a file with a name on each line."""
    names = read_text(classes).splitlines() if isinstance(classes, Path) else classes or []
    return list(dict.fromkeys(filter(None, map(clean_label, names))))


def chosen_classes(classes: list[str] | str | None, labels: list[str]) -> list[str]:
    """Those of `labels` that `classes=` asks for: a list, one label, or a file, which may be BirdNET's species list."""
    if classes is None:
        return labels
    is_file = isinstance(classes, str) and (Path(classes).is_file() or Path(classes).suffix in (".txt", ".csv"))
    given = read_classes(existing(str(classes)) if is_file else [classes] if isinstance(classes, str) else classes)
    known = {spelling_key(label): label for label in labels}
    found = {name: known.get(spelling_key(name)) or known.get(spelling_key(name.partition("_")[0])) for name in given}
    found |= {name: name for name in given if name in labels}
    if not any(found.values()):
        hint = suggestion(given[0], labels) if given else ""
        raise FieldzooError(f"classes= names none of {truncated_list(labels, 12)}{hint}")
    if unknown := [name for name in given if not found[name]]:
        log.warning(f"{len(unknown)} of classes= cannot be reported, being unknown here: {truncated_list(unknown)}.")
    return [label for label in labels if label in found.values()]


def common_names(path: str | None, labels: list[str]) -> dict[str, str]:
    """From lines such as `Parus major_Great Tit`. A label that has no line stays as it is."""
    if path is None:
        return {label: label for label in labels}
    pairs = (line.rpartition("_")[::2] for line in read_classes(existing(path)))
    listed = {spelling_key(label): name.strip() for label, name in pairs if name.strip()}
    if len(lacking := [label for label in labels if spelling_key(label) not in listed]) == len(labels):
        raise FieldzooError(f"{path} names none of the classes: it needs lines such as '{labels[0]}_Common name'")
    if lacking:
        log.warning(f"{path} has no common name for {truncated_list(lacking)}.")
    return {label: listed.get(spelling_key(label), label) for label in labels}
