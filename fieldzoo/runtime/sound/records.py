"""Detections in sound, with their times."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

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


def merged(records: Iterable[SoundRecord]) -> Iterator[SoundRecord]:
    """Join a label's detections that touch, keeping the highest score. They come out in the order they end."""
    running: dict[str, SoundRecord] = {}
    for record in records:
        for label in [label for label, earlier in running.items() if earlier.end_s < record.start_s]:
            yield running.pop(label)
        earlier = running.get(record.label, record)
        running[record.label] = earlier._replace(end_s=record.end_s, score=max(earlier.score, record.score))
    yield from running.values()
