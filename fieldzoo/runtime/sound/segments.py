"""Cut a stream of samples into the fixed-length segments that a model scores."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fieldzoo.runtime.metadata import ModelInfo

# Event finders set their thresholds per block, so memory is constant and results do not depend on the decoder's chunks.
BLOCK_S = 10
FLAT_RANGE = 2**-14  # a dead microphone varies by less than two steps of 16-bit sound
Spans = list[tuple[int, int]]


class Chunk(NamedTuple):
    """Chunks of the same `stretch` follow each other without a hole."""

    stretch: int  # the position in the recording at which the unbroken stretch begins
    samples: np.ndarray


class Segment(NamedTuple):
    start: int
    end: int
    samples: np.ndarray  # [window], padded with zeros past `end`


def segment(chunks: Iterable[Chunk], info: ModelInfo, hop: int | None = None) -> Iterator[Segment]:
    """No segment spans a hole, and all have their true positions in the recording."""
    window, hop = info.window_samples, hop or info.hop_samples
    for offset, stretch in groupby(chunks, lambda chunk: chunk.stretch):
        pieces = (chunk.samples for chunk in stretch)
        if info.segmenter == "windows":
            found = windows(pieces, window, hop)
        else:
            found = _events(pieces, window, info.sample_rate, EVENT_FINDERS[info.segmenter])
        yield from (Segment(offset + start, offset + end, samples) for start, end, samples in found)


def padded(samples: np.ndarray, window: int) -> np.ndarray:
    return samples if len(samples) == window else np.pad(samples, (0, window - len(samples)))


def is_flat(samples: np.ndarray) -> bool:
    return bool(samples.max() - samples.min() < FLAT_RANGE)


def windows(chunks: Iterable[np.ndarray], window: int, hop: int) -> Iterator[Segment]:
    """A window every `hop` samples. A last one ends with the recording, so that it holds sound and not padding."""
    buffer = np.zeros(0, np.float32)
    total = start = covered = 0
    for chunk in chunks:
        buffer = np.concatenate([buffer[-window:], chunk])
        total += len(chunk)
        while start + window <= total:
            position = start - (total - len(buffer))
            covered = start + window
            yield Segment(start, covered, buffer[position : position + window])
            start += hop
    if covered < total:
        yield Segment(max(0, total - window), total, padded(buffer[-window:], window))


def _frames(samples: np.ndarray, length: int) -> np.ndarray:
    frames = padded(samples, -(-len(samples) // length) * length).reshape(-1, length)
    return frames - frames.mean(axis=1, keepdims=True)


def find_impacts(samples: np.ndarray, window: int, rate: int) -> Spans:
    """An impact is a jump in energy: far above the noise, and above the ringing of the one before."""
    frame, history = max(8, rate // 500), 20
    energy = np.square(_frames(samples, frame)).mean(axis=1)
    noise = np.percentile(energy, 10)
    before = sliding_window_view(np.pad(energy, (history + 1, 0), constant_values=noise), history)[: len(energy)]
    onsets = (energy > max(30 * noise, energy.max() / 300, 1e-10)) & (energy > 8 * before.max(axis=1))
    spans: Spans = []
    for onset in np.flatnonzero(onsets) * frame:
        if not spans or onset >= spans[-1][1]:
            start = max(0, int(onset) - window // 16)
            spans.append((start, min(start + window, len(samples))))
    return spans


def find_calls(samples: np.ndarray, window: int, rate: int) -> Spans:
    """Double-threshold endpoint detection: a loud core, widened while energy or zero crossings stay raised."""
    frame, longest_pause = rate // 64, 16
    frames = _frames(samples, frame)
    energy = np.square(frames).mean(axis=1)
    crossings = np.diff(np.signbit(frames), axis=1).mean(axis=1)
    noise = np.percentile(energy, 10)
    quiet = crossings[energy <= noise]
    core = energy > max(8 * noise, energy.max() / 100, 1e-10)
    raised = core | (energy > max(3 * noise, energy.max() / 1000))
    raised |= (crossings > quiet.mean() + 3 * quiet.std()) & (energy > max(1.5 * noise, energy.max() / 10_000))
    active = np.flatnonzero(raised)
    spans: Spans = []
    for run in np.split(active, np.flatnonzero(np.diff(active) > longest_pause) + 1):
        if core[run].any():
            first, last = int(run[0]) * frame, min(int(run[-1] + 1) * frame, len(samples))
            spans += [(start, min(start + window, last)) for start in range(first, last, window)]
    return spans


EVENT_FINDERS = {"impacts": find_impacts, "endpoints": find_calls}


def _events(
    chunks: Iterable[np.ndarray], window: int, rate: int, find: Callable[[np.ndarray, int, int], Spans]
) -> Iterator[Segment]:
    """One segment for each event; the loudest window if the whole recording has none."""
    covered = 0
    loudest: tuple[float, Segment] | None = None
    # Blocks overlap by two windows. An event in a block's last window is left to the next, which sees it whole.
    blocks = chain(windows(chunks, BLOCK_S * rate + 2 * window, BLOCK_S * rate), [None])
    for block, following in pairwise(blocks):
        assert block is not None
        samples = block.samples[: block.end - block.start]
        for start, end in find(samples, window, rate):
            is_new = block.start + (start + end) // 2 >= covered
            if is_new and (following is None or start + window <= len(samples)):
                covered = block.start + end
                yield Segment(block.start + start, covered, padded(samples[start:end], window))
        if covered == 0:
            length = min(window, len(samples))
            total = np.concatenate([[0], np.square(samples, dtype=np.float64).cumsum()])
            energy = total[length:] - total[:-length]
            start = int(energy.argmax())
            if loudest is None or energy[start] > loudest[0]:
                piece = padded(samples[start : start + length], window)
                loudest = energy[start], Segment(block.start + start, block.start + start + length, piece)
    if covered == 0 and loudest is not None:
        yield loudest[1]
