"""Find recordings that hold the same sound, though padded, trimmed, quieter or encoded anew.

Landmarks are the peaks of a recording's loudness, so every copy has them at the same moments. The fine structure of
the spectrum at a landmark is as good as random, and gives it some hundred bits. Landmarks that share a run of those
bits are found by sorting, and the waveforms around them decide. Two calls of one bird share neither.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import maximum_filter1d

# Lengths are in samples, at whatever rate the model has.
BLOCK, FRAME = 64, 2048
SMOOTHING = np.hanning(11)[1:-1].astype(np.float32)  # over blocks
PEAK_SPACING = 24  # blocks
KEYS, KEY_BYTES = 20, 3
MOST_DIFFERING_BITS = 0.39
COMPARED, SHORT_FRAME, MOST_LAG = 12_288, 256, 512
LEAST_CORRELATION, LEAST_COHERENCE = 0.5, 0.15
MOST_TRIES = 8  # for a pair of recordings
PIECE = 1 << 22  # read at a time
LANDMARK = np.dtype([("position", np.int64), ("bits", np.uint8, KEYS * KEY_BYTES)])
HANN = np.hanning(FRAME).astype(np.float32)


class Fingerprint(NamedTuple):
    samples: Path  # raw float32
    landmarks: np.ndarray


def _read(samples: Path, start: int, length: int) -> np.ndarray:
    """With zeros outside the recording."""
    piece = np.zeros(length, np.float32)
    found = np.fromfile(samples, np.float32, max(0, length + min(0, start)), offset=4 * max(0, start))
    piece[max(0, -start) :][: len(found)] = found
    return piece


def _landmarks(sound: np.ndarray, offset: int) -> np.ndarray:
    """`sound` has half a frame of margin at either end, and begins at `offset`."""
    changes = (sound[1:] - sound[:-1])[: (len(sound) - 1) // BLOCK * BLOCK].reshape(-1, BLOCK)
    loudness = np.convolve(np.einsum("ij,ij->i", changes, changes), SMOOTHING, "same")
    is_peak = (loudness == maximum_filter1d(loudness, 2 * PEAK_SPACING + 1)) & (loudness > 1e-10)
    is_peak[1:] &= loudness[1:] > loudness[:-1]
    centres = np.flatnonzero(is_peak) * BLOCK + BLOCK // 2
    centres = centres[(centres >= FRAME // 2) & (centres <= len(sound) - FRAME // 2)]
    frames = np.lib.stride_tricks.sliding_window_view(sound, FRAME)[centres - FRAME // 2]
    level = np.abs(fft.rfft(frames * HANN)[:, 4 : 6 + 16 * KEYS * KEY_BYTES : 2])
    landmarks = np.empty(len(centres), LANDMARK)
    landmarks["position"], landmarks["bits"] = offset + centres, np.packbits(level[:, 1:] > level[:, :-1], axis=1)
    return landmarks


def fingerprint(samples: Path) -> Fingerprint:
    length = samples.stat().st_size // 4
    pieces = (
        _landmarks(_read(samples, start - FRAME // 2, min(PIECE, length - start) + FRAME), start - FRAME // 2)
        for start in range(0, length, PIECE)
    )
    return Fingerprint(samples, np.concatenate(list(pieces)))


def _candidates(bits: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """[pairs, 2]: landmarks of different recordings whose bits mostly agree, the closest first"""
    found = []
    for key in range(KEYS):
        values = bits[:, key * KEY_BYTES : (key + 1) * KEY_BYTES] @ 256 ** np.arange(KEY_BYTES)
        order = np.argsort(values, kind="stable")
        for step in (1, 2, 3):  # and no further, so that a common value costs linear time
            first, second = order[:-step], order[step:]
            same = (values[first] == values[second]) & (owners[first] != owners[second])
            first, second = first[same], second[same]
            differing = np.bitwise_count(bits[first] ^ bits[second]).sum(axis=1, dtype=np.int64)
            found.append(
                np.column_stack([differing, first, second])[differing < MOST_DIFFERING_BITS * 8 * bits.shape[1]]
            )
    return np.unique(np.concatenate(found), axis=0)[:, 1:]


def likeness(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """At the best lag: the correlation where both have sound, and how well their phases agree even in the pauses.

    The first alone would join two knocks on one plate, and the second two different calls over the same background.
    """
    first, second = np.diff(first, prepend=first[0]), np.diff(second, prepend=second[0])
    cross = fft.rfft(first) * fft.rfft(second).conj()
    lags = np.r_[0:MOST_LAG, -MOST_LAG:0]
    lag = lags[np.abs(fft.irfft(cross / np.sqrt(np.abs(cross) + 1e-30))[lags]).argmax()]
    frames = np.stack([first, np.roll(second, lag)]).astype(float).reshape(2, -1, SHORT_FRAME)
    energies = np.square(frames).sum(axis=2)
    frames = frames[:, (energies > 1e-7 * energies.max(axis=1, keepdims=True)).all(axis=0)]  # not the padding
    if frames.shape[1] < 4:
        return 0, 0
    correlation = (frames[0] * frames[1]).sum() / np.sqrt(np.square(frames).sum(axis=(1, 2)).prod())
    spectra = fft.rfft(frames * np.hanning(SHORT_FRAME))
    usual = np.median(np.abs(spectra), axis=1)
    is_filled = (usual >= 0.02 * np.percentile(usual, 90, axis=1, keepdims=True)).all(axis=0)  # by rate and codec
    agreement = np.cos(np.angle(spectra[0] * spectra[1].conj()))[:, is_filled] * np.sign(correlation)
    return abs(correlation), np.percentile(agreement.mean(axis=1), 20) if is_filled.any() else 0


def find_copies(fingerprints: Sequence[Fingerprint]) -> list[set[int]]:
    """The sets of two or more recordings that share some of their sound, by index."""
    landmarks = np.concatenate([own.landmarks for own in fingerprints])
    owners = np.repeat(np.arange(len(fingerprints)), [len(own.landmarks) for own in fingerprints])
    joined, tries = DisjointSet(range(len(fingerprints))), Counter[tuple[int, int]]()
    for pair in _candidates(landmarks["bits"], owners):
        first, second = owners[pair].tolist()
        tries[first, second] += 1
        if not joined.connected(first, second) and tries[first, second] <= MOST_TRIES:
            starts = (landmarks["position"][pair] - COMPARED // 2).tolist()
            sounds = (
                _read(fingerprints[o].samples, at, COMPARED) for o, at in zip((first, second), starts, strict=True)
            )
            correlation, coherence = likeness(*sounds)
            if correlation > LEAST_CORRELATION and coherence > LEAST_COHERENCE:
                joined.merge(first, second)
    return [members for members in joined.subsets() if len(members) > 1]
