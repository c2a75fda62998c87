"""Where in a long recording something stands out from its background."""

from pathlib import Path

import numpy as np
from scipy.fft import rfft
from scipy.ndimage import maximum_filter1d

from fieldzoo.datamodules.cache import load_arrays, store_arrays

FRAME_S = 0.02
BLOCK = 3000  # frames that share one estimate of the background: a minute
ABOVE_BACKGROUND = 3  # times the median amplitude of a frequency
RANGE_DB = 14  # below the 99th percentile of the recording
MARGIN_FRAMES = 5  # on each side, which also closes the gaps within a call


def _excess(samples: np.ndarray, rate: int, band_hz: list[float]) -> np.ndarray:
    """For each frame, its amplitude in the band that lies above the background."""
    size = round(FRAME_S * rate)
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    low, high = (int(edge * size / rate) for edge in band_hz)
    blocks = []
    for block in np.array_split(frames, max(1, round(len(frames) / BLOCK))):
        amplitude = np.abs(rfft(block * np.hanning(size).astype(np.float32))[:, low : high + 1])
        above = (amplitude - ABOVE_BACKGROUND * np.median(amplitude[::4], axis=0)).clip(0)
        blocks.append(np.linalg.norm(above, axis=1))
    return np.concatenate(blocks)


def loud_spans(samples: np.ndarray, rate: int, band_hz: list[float]) -> np.ndarray:
    """`[spans, 2]`: first and end sample. Where nothing stands out, as in a steady sound, all of it is one span."""
    excess = _excess(samples, rate, band_hz)
    top = np.percentile(excess, 99) or excess.max()
    is_loud = maximum_filter1d(excess >= top * 10 ** (-RANGE_DB / 20), 2 * MARGIN_FRAMES + 1)
    return np.flatnonzero(np.diff(is_loud, prepend=False, append=False)).reshape(-1, 2) * round(FRAME_S * rate)


def cached_loud_spans(cache: Path, rate: int, band_hz: list[float]) -> np.ndarray:
    """Of a decoded recording."""
    path = cache.with_name(f"{cache.stem}-loud-{band_hz[0]:g}-{band_hz[1]:g}.npz")
    if not (stored := load_arrays(path, "spans")):
        store_arrays(path, **(stored := {"spans": loud_spans(np.memmap(cache, np.float32, "r"), rate, band_hz)}))
    return stored["spans"]
