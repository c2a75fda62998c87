"""Find the file that a label file means, by a path that is often that of another machine."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from fieldzoo.runtime.errors import FieldzooError, truncated_list

SIBLING_LIKENESS = 0.7  # of folder names such as siteA and siteB


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _folders(path: PurePath) -> list[str]:
    """From the innermost outward."""
    return [name_key(name) for name in path.parent.parts[::-1] if name not in ("..", path.anchor)]


class Finder:
    """`files` lie below `root`. `prefer` ranks those that fit equally well by their path."""

    def __init__(self, root: Path, files: Iterable[Path], prefer: Callable[[Path, Path], Any]) -> None:
        self.root, self.prefer = root, prefer
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._folders = set()
        for file in files:
            self._by_stem[name_key(file.stem)].append(file)
            self._folders.add(name_key(file.parent.name))

    def has(self, stem: str) -> bool:
        return name_key(stem) in self._by_stem

    def find(self, name: str, source: Path) -> Path | None:
        return self.find_all([name], source)[name]

    def find_all(self, names: Iterable[str], source: Path) -> dict[str, Path | None]:
        """For each path that `source` spells, the file that shares the most of it. No file answers to two paths."""
        spelled = {name: PureWindowsPath(name) for name in names}
        named_folders = {folder for path in spelled.values() for folder in _folders(path)[:1]}
        found: dict[str, Path | None] = dict.fromkeys(spelled)
        claims: dict[Path, list[tuple[int, str]]] = defaultdict(list)
        for name, path in spelled.items():
            ranked = sorted(
                (
                    (self._likeness(file, path, source), file)
                    for file in self._by_stem.get(name_key(path.stem), [])
                    if not self._lies_elsewhere(file, path, named_folders)
                ),
                reverse=True,
            )
            if ranked[1:] and ranked[0][0] == ranked[1][0]:
                raise FieldzooError(f"{source}: {name} could be any of {truncated_list(file for _, file in ranked)}")
            for likeness, file in ranked[:1]:
                claims[file].append((likeness[0], name))
        for file, rivals in claims.items():
            best = [name for shared, name in rivals if shared == max(rivals)[0]]
            if len({spelled[name].with_suffix("") for name in best}) > 1:
                raise FieldzooError(
                    f"{source}: {file} could be any of {truncated_list(best)}; put it in a folder of that name"
                )
            found |= dict.fromkeys(best, file)
        return found

    def _likeness(self, file: Path, spelled: PurePath, source: Path) -> tuple[int, bool, bool, Any]:
        pairs = zip(_folders(file.absolute()), _folders(spelled), strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        same_suffix = name_key(file.suffix) == name_key(spelled.suffix)
        return shared, file.parent == source.parent, same_suffix, self.prefer(file, source)

    def _lies_elsewhere(self, file: Path, spelled: PurePath, named_folders: set[str]) -> bool:
        """Recorders at two sites give files the same name. A folder that was only renamed is no obstacle."""
        own, other = name_key(file.parent.name), next(iter(_folders(spelled)), None)
        if file.parent == self.root or other is None or other in _folders(file.absolute()):
            return False
        is_sibling = SequenceMatcher(None, own, other).ratio() >= SIBLING_LIKENESS and abs(len(own) - len(other)) < 2
        return other in self._folders or own in named_folders or is_sibling
