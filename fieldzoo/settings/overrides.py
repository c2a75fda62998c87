"""Make overrides, as people type them, safe for Hydra's grammar."""

import os
import re
from pathlib import Path

from fieldzoo.runtime.errors import FieldzooError

GROUPS = ("experiment", "model", "data", "trainer", "compression", "export", "teacher")
ALIASES = {"backbone": "model.backbone"}
PATHS = {"output", "input", "checkpoint", "pictures", "save_model", "model.weights", "budget.latency_table"}
PATHS |= {"data.root", "data.classes", "data.unlabelled", "ensemble", "teacher.path", "teacher.labels"}
PATHS |= {"classes", "names", "reviewed"}
TEXTS = {
    "data.group",
    "data.folds",
    "data.features",
    "data.label_column",
    "data.path_column",
    "teacher.licence",
    "site",
}
LISTS = {"data.root", "data.classes", "data.features", "ensemble", "classes", "input"}
QUOTES = "'\""


def uninterpolated(text: str) -> str:
    """Escape `${`, which OmegaConf would take for a reference."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def quoted(text: str) -> str:
    """Hydra's grammar would reject or misread `site (2)`, `Grünfink`, `~/x`, `a,b` and `2024_05_01`."""
    escaped = re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + ("\\'" if match[2] else ""), uninterpolated(text))
    return f"'{escaped}'"


def _protected(key: str, value: str, is_sweep: bool) -> str:
    if key not in PATHS | TEXTS:
        return value
    if not value:
        raise FieldzooError(f"{key}= needs a value")

    def expanded(text: str) -> str:
        return quoted(os.path.expanduser(text) if key in PATHS else text)  # noqa: PTH111 (a Path would be tidied)

    if os.path.lexists(value) and key in PATHS:
        return expanded(value)
    if key in LISTS and value.startswith("[") and value.endswith("]"):
        if set(QUOTES) & set(value):
            return value
        # In a sweep, `[a,b],[c]` is two lists.
        lists = value[1:-1].split("],[") if is_sweep else [value[1:-1]]
        return ",".join(f"[{','.join(expanded(name.strip()) for name in own.split(',') if name)}]" for own in lists)
    was_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in QUOTES
    if was_quoted or value == "null" or (key in ("data.group", "data.folds", "site") and value.isdecimal()):
        return value
    return ",".join(map(expanded, value.split(",") if is_sweep and key in PATHS - {"output"} else [value]))


def for_hydra(override: str, is_sweep: bool = False) -> str:
    """A setting gets `++`, since its default is in a dataclass that Hydra does not see. Its name is checked later."""
    name, equals, value = override.partition("=")
    if not equals:
        raise FieldzooError(f"settings are written name=value, and a value with spaces needs quotes: '{override}'")
    key = ALIASES.get(name, name.lstrip("+"))
    if key in GROUPS and not value.startswith("{"):
        return f"{key}={value}"
    if "/" in key or key.startswith(("hydra.", "~")):
        return override
    is_own_group = name.startswith("+") and "." not in key and key not in PATHS and re.match(r"[^\W\d]", value)
    return (
        override if is_own_group and value not in ("true", "false") else f"++{key}={_protected(key, value, is_sweep)}"
    )


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def as_recorded(override: str) -> str:
    """An override without any folder in it, for the record in a model file."""
    key, value = key_of(override), override.partition("=")[2]
    if key in PATHS and value.startswith("["):
        return f"{key}=[{','.join(Path(path.strip(QUOTES)).name for path in value[1:-1].split(','))}]"
    return f"{key}={Path(value.strip(QUOTES)).name if key in PATHS else value.strip(QUOTES)}"
