"""Tell from a file's path which site, recorder or day it belongs to."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from fieldzoo.runtime.errors import FieldzooError


def groups_by_path(paths: Sequence[PurePath], root: PurePath, rule: int | str, setting: str) -> list[str]:
    """`rule` is a folder level (1 is directly below the root), or a pattern in the file name."""

    def by_level(path: PurePath) -> str:
        folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
        if not 1 <= int(rule) <= len(folders):
            raise FieldzooError(f"{setting}={rule}: {path} has no folder at that level below {root}")
        return folders[int(rule) - 1]

    def by_pattern(path: PurePath) -> str:
        if not (match := re.search(str(rule), path.name)):
            raise FieldzooError(f"{setting}={rule} is not a column, and does not match the name {path.name}")
        return match[match.lastindex or 0]

    try:
        return list(map(by_level if isinstance(rule, int) else by_pattern, paths))
    except re.error as error:
        raise FieldzooError(f"{setting}={rule} is neither a column nor a regular expression: {error}") from error
