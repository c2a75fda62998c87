"""Clips: the stretches of recordings in which we know what is present, and what is absent."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldzoo.datamodules.sound.loudness import cached_loud_spans
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.runtime.labels import is_background
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.sound.segments import Chunk, padded

# A target is how likely the labels make it that a class sounds. Timed labels give 0 or 1.
SOMEWHERE = 0.5  # on a timeline: the class is in the window, but its label does not say when
# In a weakly labelled recording: its class where it is loud, its class elsewhere, and any other class.
LOUD, QUIET, UNNAMED = 0.97, 0.3, 0.15
WEAK_WINDOWS = 4  # a label without times is weak if its recording is longer than this
LONGEST_UNEXPLAINED_GAP_S = 30
TIMELINE_STEPS = 24


@dataclass(eq=False)
class Clip:
    """Positions are samples from the start of the recording."""

    recording: Recording
    cache: Path  # the whole recording, as raw float32
    start: int
    end: int
    events: np.ndarray  # [events, 3]: start, end, class
    loud: np.ndarray | None = None  # [spans, 2], for a weakly labelled recording

    @property
    def is_annotated(self) -> bool:
        return self.recording.events is not None

    def read(self, start: int, length: int) -> np.ndarray:
        count = min(length, self.end - start)
        return padded(np.fromfile(self.cache, np.float32, count, offset=4 * start), length)

    def chunks(self) -> Iterator[Chunk]:
        for start in range(self.start, self.end, 1 << 18):
            yield Chunk(self.start, self.read(start, min(1 << 18, self.end - start)))

    def _held(self, start: int, end: int) -> np.ndarray:
        """A span holds an event if it has half of it, or if the event fills a tenth of the span."""
        first, last, _ = self.events.T
        overlap = np.minimum(last, end) - np.maximum(first, start)
        return self.events[overlap >= np.minimum((last - first) / 2, (end - start) / 10)]

    def targets(self, start: int, end: int, classes: int) -> np.ndarray:
        present = np.zeros(classes, np.float32)
        present[self._held(start, end)[:, 2]] = 1
        return present

    def window_targets(self, start: int, end: int, info: ModelInfo) -> np.ndarray:
        classes = len(info.labels)
        if not info.multilabel:
            return (np.arange(classes) == self.events[0, 2]).astype(np.float32)
        if self.loud is None:
            return self.targets(start, end, classes)
        return self.timeline(start, end, classes, max(info.window_samples, end - start)).max(axis=0)

    def timeline(self, start: int, end: int, classes: int, window: int) -> np.ndarray:
        """[steps, classes]: when each class sounds, in a window that begins with the span."""

        def steps(first: int, last: int) -> slice:
            low, high = ((edge - start) * TIMELINE_STEPS // window for edge in (max(first, start), min(last, end) - 1))
            return slice(low, high + 1)

        sounding = np.full((TIMELINE_STEPS, classes), 0 if self.loud is None else UNNAMED, np.float32)
        if self.loud is None:
            for first, last, kind in self._held(start, end).tolist():
                sounding[steps(first, last), kind] = 1 if self.is_annotated else SOMEWHERE
            return sounding
        own = np.full((TIMELINE_STEPS, 1), QUIET, np.float32)
        for first, last in self.loud[(self.loud[:, 0] < end) & (self.loud[:, 1] > start)].tolist():
            own[steps(first, last)] = LOUD
        sounding[:, self.events[:, 2]] = own
        return sounding


def is_weakly_labelled(recording: Recording, info: ModelInfo) -> bool:
    """Whether its label names a sound that is somewhere in it, among pauses and other sounds."""
    is_long = recording.length > WEAK_WINDOWS * info.window_samples
    return info.multilabel and is_long and recording.events is None and bool(recording.labels)


def longest_gap_s(recording: Recording, rate: int) -> float:
    reached = longest = 0.0
    for event in recording.events or []:
        longest, reached = max(longest, event.start_s - reached), max(reached, event.end_s)
    return max(longest, recording.length / rate - reached) if recording.events else 0.0


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def _without(spans: list[tuple[int, int]], holes: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for start, end in spans:
        for first, last in holes:
            if first < end and last > start:
                yield from [(start, first)] if first > start else []
                start = last
        yield from [(start, end)] if start < end else []


def clips_of(recording: Recording, cache: Path, info: ModelInfo, partial: bool) -> list[Clip]:
    index = {label: number for number, label in enumerate(info.labels)}
    length, window = recording.length, info.window_samples
    gaps = [(round(start * info.sample_rate), round(end * info.sample_rate)) for start, end in recording.gaps if end]
    if recording.events is None:
        whole = np.array([(0, length, index[label]) for label in recording.labels if label in index], int).reshape(
            -1, 3
        )
        # Nothing says in which piece of a damaged recording the call lies, so the longest stands for it.
        start, end = max(_without([(0, length)], gaps), key=lambda span: span[1] - span[0])
        loud = cached_loud_spans(cache, info.sample_rate, info.band_hz) if is_weakly_labelled(recording, info) else None
        return [Clip(recording, cache, start, end, whole, loud)] if len(whole) or info.multilabel else []

    marked = [
        (
            start := min(round(event.start_s * info.sample_rate), length - 1),
            min(max(round(event.end_s * info.sample_rate), start + 1), length),
            event.label,
        )
        for event in recording.events
        if event.start_s * info.sample_rate < length or not recording.gaps  # a call may lie in a lost ending
    ]
    known = np.array([(start, end, index[label]) for start, end, label in marked if label in index], int).reshape(-1, 3)

    def widened(start: int, end: int) -> tuple[int, int]:
        """A short call brings enough of its surroundings to fill a window."""
        first = max(0, min(start - max(0, window - (end - start)) // 2, length - window))
        return first, min(length, max(end, first + window))

    if not info.multilabel:  # each marked call is an example of its own
        heard = (event for event in known if any(_without([event[:2]], gaps)))
        return [Clip(recording, cache, *widened(*event[:2]), event[None]) for event in heard]
    spans = [(0, length)]
    if partial and marked:
        background = [(start, end) for start, end, label in marked if is_background(label)]
        calls = [widened(start, end) for start, end, label in marked if label and not is_background(label)]
        spans = _joined(background + calls)
    unknown = _joined([(start, end) for start, end, label in marked if not label] + gaps)
    return [
        Clip(recording, cache, start, end, known[(known[:, 0] < end) & (known[:, 1] > start)])
        for start, end in _without(spans, unknown)
    ]
