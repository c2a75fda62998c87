"""What FFmpeg does not make of Ogg pages: the time of the first one after a hole, and a missing last one."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

LONGEST_PAGE = 65_307  # bytes
SHORTEST_HOLE_S = 0.02
Decoded = tuple[Any, list[Any] | None]


def restamped(packets: Iterable[Decoded], path: Path) -> Iterator[Decoded]:
    """FFmpeg times a page from the end of the one before, even across a hole. Its own header says where it ends."""
    with path.open("rb") as file:
        for position, group in groupby(packets, lambda pair: pair[0] and pair[0].pos):
            page = list(group)
            frames = [frame for _, decoded in page for frame in decoded or [] if frame.pts is not None]
            if position and frames:
                file.seek(position + 6)
                missing = int.from_bytes(file.read(8), "little", signed=True) - frames[-1].pts - frames[-1].samples
                for frame in frames if missing > SHORTEST_HOLE_S * frames[-1].rate else []:
                    frame.pts += missing
            yield from page


def has_last_page(path: Path, position: int) -> bool:
    """Whether a whole page that is marked as the end of its stream lies at `position`, or soon after."""
    with path.open("rb") as file:
        file.seek(position)
        rest = file.read(4 * LONGEST_PAGE)
    if not (header := re.search(rb"OggS\0[\4-\7].{20}(.)", rest, re.DOTALL)):
        return False
    segments, body = header[1][0], rest[header.end() :]
    return len(body) >= segments + sum(body[:segments])
