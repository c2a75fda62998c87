"""The one error that users are meant to see, and checks that raise it."""

import difflib
import importlib
from collections.abc import Collection, Iterable
from types import ModuleType


class FieldzooError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""


def suggestion(wrong: object, choices: Iterable[object], cutoff: float = 0.6) -> str:
    """The end of a message that names the nearest choice. Empty if none is near."""
    spellings = {str(choice).casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(wrong).casefold(), spellings, 1, cutoff)
    return f"; did you mean {spellings[nearest[0]]}?" if nearest else ""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise FieldzooError(f"{name}={value} is not one of: {', '.join(map(str, choices))}{suggestion(value, choices)}")


def check_range(name: str, value: object, low: float, high: float = float("inf"), whole: bool = False) -> None:
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not low <= value <= high:
        span = f"of at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
        raise FieldzooError(f"{name}={value} must be a {'whole ' if whole else ''}number {span}")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise FieldzooError(f"{error.name} is not installed: pip install 'fieldzoo[{extra}]'") from error


def truncated_list(names: Iterable[object], limit: int = 8) -> str:
    """Name the first few things of what may be a long list."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")
