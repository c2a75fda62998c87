"""The frames of an image or a video, and the names that they are saved under."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from fieldzoo.runtime.images.decoding import Frame, read_pages
from fieldzoo.runtime.inventory import is_video


def read_frames(path: Path, side: int | None = None, every_s: float | None = None) -> Iterable[Frame]:
    """With `side`, an image may be decoded at a reduced size that still covers it."""
    if not is_video(path):
        return read_pages(path, side)
    from fieldzoo.runtime.images.video import VideoStream

    return VideoStream(path, every_s)


def picture_path(stem: Path, frame: int | None) -> Path:
    """By a frame's number in its name, training keeps each video on one side of its split."""
    return Path(f"{stem}.jpg" if frame is None else f"{stem}_{frame:06d}.jpg")


def existing_pictures(stems: dict[Path, Path]) -> Iterator[Path]:
    """The files that the pictures of these sources could replace, whichever of their frames are saved."""
    numbered: dict[Path, set[str]] = defaultdict(set)
    for source, stem in stems.items():
        if source.suffix.lower() not in (".jpg", ".jpeg"):
            numbered[stem.parent].add(stem.name.casefold())  # some file systems ignore case
        if not is_video(source):
            yield picture_path(stem, None)
    for folder, names in numbered.items():
        for name in sorted(os.listdir(folder)) if folder.is_dir() else []:  # noqa: PTH208 (only names are needed)
            if (match := re.fullmatch(r"(.*)_\d{6,}\.jpg", name.casefold())) and match[1] in names:
                yield folder / name
