"""What every kind of data set is made of."""

import gc
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import digest_of
from fieldzoo.runtime.grouping import groups_by_path
from fieldzoo.runtime.survey import usable_cores

PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(eq=False)
class Item:
    """A recording, an image or a row: the smallest thing that a split moves."""

    path: Path
    labels: set[str] = field(default_factory=set)
    group: str = ""
    fold: str = ""
    part: str = ""  # train, val or test, where the data set says
    source: int = 0  # the number of its root
    digest: str = ""  # of its bytes
    original: str = ""  # the same for all that were made from one recording or photo, where there are several
    copies: Collection[str] = ()  # the digests of what has the same content in another form
    is_model_labelled: bool = False  # a teacher gave its labels

    @property
    def name(self) -> str:
        return self.path.name

    def is_among(self, digests: set[str]) -> bool:
        """Itself, or as a copy."""
        return self.digest in digests or not digests.isdisjoint(self.copies)

    def truth(self) -> object:
        """All that its labels say, as plain values."""
        return sorted(self.labels)


AnyItem = TypeVar("AnyItem", bound=Item)


def prepare_all(items: Sequence[AnyItem], prepare: Callable[[AnyItem], None]) -> None:
    """Hash and prepare every file on all cores, then name all that failed at once."""
    from tqdm import tqdm

    def attempt(item: AnyItem) -> str:
        try:
            item.digest = digest_of(item.path)
            prepare(item)
        except (FieldzooError, OSError) as error:
            return f"\n  {item.path}: {getattr(error, 'strerror', None) or error}"
        return ""

    problems: list[str] = []
    pool = ThreadPoolExecutor(usable_cores())
    try:
        attempts = tqdm(pool.map(attempt, items), "Reading", len(items), unit="file", disable=None, leave=False)
        for done, problem in enumerate(attempts, 1):
            problems += [problem] if problem else []
            if done % 250 == 0:  # PyAV's decoders sit in cycles, which Python rarely collects once torch is loaded
                gc.collect()
    finally:
        pool.shutdown(cancel_futures=True)
    if problems:
        raise FieldzooError(f"{len(problems)} of the files cannot be used; move or repair them:{''.join(problems)}")


def group_by_path(items: Sequence[Item], root: Path, rule: int | str) -> str:
    """Group by a folder level (1 is directly below the root) or a pattern in the file name. Return its description."""
    for item, group in zip(items, groups_by_path([item.path for item in items], root, rule, "data.group"), strict=True):
        item.group = group
    return f"folder level {rule}" if isinstance(rule, int) else f"file-name pattern {rule}"
