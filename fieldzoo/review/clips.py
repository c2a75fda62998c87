"""Choose detections to listen to, and cut them out of their recordings."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.sound.decoding import AudioStream
from fieldzoo.runtime.sound.records import SoundRecord

LONGEST_S = 30  # of a detection that `merge=true` has joined


def choose(
    records: list[SoundRecord], pick: str, count: int, is_new: Callable[[SoundRecord], bool]
) -> list[SoundRecord]:
    """Up to `count` of each class. No stretch is taken twice, and the rarest classes have first choice."""
    by_label: dict[str, list[SoundRecord]] = defaultdict(list)
    for record in records:
        by_label[record.label].append(record)
    chosen: dict[str, list[SoundRecord]] = defaultdict(list)

    def is_free(record: SoundRecord) -> bool:
        return not any(own.start_s < record.end_s and record.start_s < own.end_s for own in chosen[record.file])

    for own in sorted(by_label.values(), key=len):
        # Shuffled, so that equal scores do not all come from the first recording.
        own = [own[index] for index in np.random.default_rng(0).permutation(len(own))]
        scores = np.array([record.score for record in own])
        aims = np.linspace(scores.min(), scores.max(), min(count, len(own)))
        for aim in aims if pick == "spread" else np.full(len(aims), 1 if pick == "best" else 0.5):
            distances = np.abs(scores - aim)
            while np.isfinite(distances[index := distances.argmin()]):
                scores[index] = distances[index] = np.inf
                if is_free(own[index]) and is_new(own[index]):
                    chosen[own[index].file].append(own[index])
                    break
    return [record for own in chosen.values() for record in own]


def cut(
    path: Path, records: list[SoundRecord], context_s: float, channel: int | None
) -> Iterator[tuple[SoundRecord, np.ndarray, int]]:
    """Each detection with its samples, and their rate, which is the recording's own."""
    stream = AudioStream(path, None, channel)
    rate, stretch, position = stream.rate, 0, 0
    waiting = {}
    for record in records:
        first = max(0, round((record.start_s - context_s) * rate))
        last = round((min(record.end_s, record.start_s + LONGEST_S) + context_s) * rate)
        waiting[record] = first, np.zeros(max(1, last - first), np.float32)
    for chunk in stream:
        start, stretch = position if chunk.stretch == stretch else chunk.stretch, chunk.stretch
        position = start + len(chunk.samples)
        for record, (first, samples) in list(waiting.items()):
            low, high = max(first, start), min(first + len(samples), position)
            if low < high:
                samples[low - first : high - first] = chunk.samples[low - start : high - start]
            if position >= first + len(samples):
                yield record, waiting.pop(record)[1], rate
        if not waiting:
            return
    for record, (first, samples) in waiting.items():
        if record.start_s * rate >= position:
            raise FieldzooError(f"it ends before its detection at {record.start_s:g} s")
        yield record, samples[: position - first], rate
