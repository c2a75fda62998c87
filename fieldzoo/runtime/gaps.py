"""The stretches of a recording or video that could not be decoded."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fieldzoo.runtime.errors import truncated_list


class Gap(NamedTuple):
    start_s: float
    end_s: float | None  # None where the file breaks off, and nothing says how long it was


def describe_gaps(gaps: Iterable[Sequence[float | None]]) -> str:
    spans = [f"{start:.3f} to {'the end' if end is None else f'{end:.3f} s'}" for start, end in gaps]
    return f"damaged or cut short: nothing could be decoded from {truncated_list(spans, 4)}" if spans else ""


def closed_gaps(gaps: Iterable[Sequence[Any]], analysed_s: float) -> list[tuple[float, float]]:
    """Of the `(start, end)` of a recording's gaps, those after which its sound goes on."""
    closed, reached = [], analysed_s
    for start, end in gaps:
        if end is not None and start < reached - 0.01:
            closed.append((start, end))
            reached += end - start
    return closed
