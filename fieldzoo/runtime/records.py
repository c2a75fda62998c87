"""The records that `predict` returns, and how scores become them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from fieldzoo.runtime.metadata import ModelInfo

DATE_AND_TIME = r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)\D{0,16}(\d\d)\D?(\d\d)\D?(\d\d)(?!\d)"
# Seconds since 1970 in UTC, in hexadecimal, from 2016 to 2038. A name of digits alone needs the suffix in capitals.
AUDIOMOTH_SECONDS = r"(?=5[7-9A-F]|[67])([0-9A-F]{8}\.WAV|(?=\d*[A-F])[0-9A-F]{8}\.\w+)"


class SoundRecord(NamedTuple):
    file: str
    start_s: float
    end_s: float
    label: str
    score: float
    clock_time: str = ""


class BoxRecord(NamedTuple):
    file: str
    frame: int
    label: str
    score: float
    x1: float
    y1: float
    x2: float
    y2: float
    time_s: float = 0.0


class RowRecord(NamedTuple):
    file: str
    row: int
    label: str
    score: float


def recording_start(file: str) -> datetime | None:
    """Read the time from a name such as 20240501_053000 or 2024-05-01-birdnet-05:30:00, or an old AudioMoth's."""
    name = PurePath(file)
    for fields in re.findall(DATE_AND_TIME, name.stem):
        try:
            return datetime(*map(int, fields))  # type: ignore[arg-type]
        except ValueError:
            continue
    if re.fullmatch(AUDIOMOTH_SECONDS, name.name):
        return datetime(1970, 1, 1) + timedelta(seconds=int(name.stem, 16))
    return None


def clock_time(began: datetime | None, seconds: float) -> str:
    return (began + timedelta(seconds=seconds)).isoformat(timespec="milliseconds") if began else ""


def names_a_class(scores: np.ndarray) -> np.ndarray:
    """For `[rows, classes]` that exclude each other: whether the best beats what the scores leave for "none"."""
    return scores.max(axis=1) > 1 - scores.sum(axis=1)


def passing(scores: np.ndarray, info: ModelInfo, threshold: float | None) -> Iterator[tuple[int, str, float]]:
    """Yield row, label and score for each of `[rows, classes]` that counts as a detection.

    Where classes exclude each other and no threshold is given, that is each row's best class, unless "none" is better.
    """
    if threshold is None and not info.multilabel:
        rows = np.flatnonzero(names_a_class(scores))
        classes = scores[rows].argmax(axis=1)
    else:
        rows, classes = np.nonzero(scores >= np.asarray(info.thresholds if threshold is None else threshold))
    for row, index, score in zip(rows.tolist(), classes.tolist(), scores[rows, classes].tolist(), strict=True):
        yield row, info.labels[index], float(f"{score:.6g}")


def sound_records(
    file: str, blocks: Iterable[np.ndarray], info: ModelInfo, threshold: float | None = None, merge: bool = False
) -> Iterator[SoundRecord]:
    """Each block is `[segments, 2 + classes]`: first sample, end sample, scores."""
    began = recording_start(file)

    def records() -> Iterator[SoundRecord]:
        for block in blocks:
            times = (block[:, :2] / info.sample_rate).round(6).tolist()
            for row, label, score in passing(block[:, 2:], info, threshold):
                start, end = times[row]
                yield SoundRecord(file, start, end, label, score, clock_time(began, start))

    return merged(records()) if merge else records()


def merged(records: Iterable[SoundRecord]) -> Iterator[SoundRecord]:
    """Join a label's detections that touch, keeping the highest score. They come out in the order they end."""
    running: dict[str, SoundRecord] = {}
    for record in records:
        for label in [label for label, earlier in running.items() if earlier.end_s < record.start_s]:
            yield running.pop(label)
        earlier = running.get(record.label, record)
        running[record.label] = earlier._replace(end_s=record.end_s, score=max(earlier.score, record.score))
    yield from running.values()


def box_records(file: str, frame: int, time_s: float, boxes: np.ndarray, labels: Sequence[str]) -> list[BoxRecord]:
    """`boxes` is `[n, 6]`: class, score, corners."""
    return [
        BoxRecord(file, frame, labels[int(index)], round(score, 6), *(round(x, 2) for x in (x1, y1, x2, y2)), time_s)  # type: ignore[call-arg]
        for index, score, x1, y1, x2, y2 in boxes.tolist()
    ]


def row_records(file: str, block: np.ndarray, info: ModelInfo, threshold: float | None) -> Iterator[RowRecord]:
    """`block` is `[rows, 1 + classes]`: the row's number, and its scores."""
    for row, label, score in passing(block[:, 1:], info, threshold):
        yield RowRecord(file, int(block[row, 0]), label, score)
