"""Find a user's classes among a teacher's labels."""

import re
from collections.abc import Iterator, Mapping

from fieldzoo.runtime.errors import FieldzooError, suggestion
from fieldzoo.runtime.labels import spelling_key

# Genera between which checklists have moved species, each under its old name.
SPLIT_GENERA = """
Accipiter Astur Tachyspiza | Anas Mareca Spatula | Apus Tachymarptis | Ardea Bubulcus | Bonasa Tetrastes
| Carduelis Acanthis Chloris Linaria Spinus | Charadrius Anarhynchus Thinornis | Corvus Coloeus | Dendroica Setophaga
| Dendrocopos Dendrocoptes Dryobates Leiopicus Picoides | Emberiza Miliaria | Grus Antigone | Hippolais Iduna
| Hirundo Cecropis Ptyonoprogne | Larus Chroicocephalus Hydrocoloeus Ichthyaetus | Porzana Zapornia
| Parus Cyanistes Lophophanes Periparus Poecile | Sterna Hydroprogne Sternula Thalasseus | Streptopelia Spilopelia
| Sylvia Curruca | Tetrao Lyrurus
"""
_OLD_GENUS = {genus: group.split()[0] for group in SPLIT_GENERA.lower().split("|") for genus in group.split()}


def _species_key(name: str) -> str:
    """The same for a scientific name's synonyms. An epithet's ending follows the gender of its genus."""
    if not (match := re.fullmatch(r"([a-z]+)[ _]([a-z]{3,}?)(us|um|a|is|e)?", name.casefold())):
        return spelling_key(name)
    return f"{_OLD_GENUS.get(match[1], match[1])} {match[2]}"


def _names(label: str, has_common_name: bool) -> Iterator[str]:
    yield label
    yield from label.split("_", 1) if has_common_name else ()


def match_classes(
    classes: list[str], labels: list[str], has_common_names: bool, given: Mapping[str, str]
) -> tuple[dict[str, int], list[str]]:
    """Return the teacher's column for each class that it knows, and the synonyms that were needed, in words."""
    for name in given.keys() - set(classes):
        raise FieldzooError(f"teacher.names has '{name}', which is none of the classes{suggestion(name, classes)}")
    columns, synonyms = {}, []
    for key in (str, spelling_key, _species_key):
        index: dict[str, set[int]] = {}
        for column, label in enumerate(labels):
            for name in _names(label, has_common_names):
                index.setdefault(key(name), set()).add(column)
        for name in classes:
            if name in columns or not (found := sorted(index.get(key(str(given.get(name, name))), ()))):
                continue
            if found[1:]:
                rivals = " and ".join(f"'{labels[column]}'" for column in found[:2])
                raise FieldzooError(f"'{name}' fits the teacher's {rivals}: choose one with teacher.names")
            columns[name] = found[0]
            synonyms += [f"{name} as {labels[found[0]]}"] * (key is _species_key)
    return columns, synonyms
