"""Decode and resample sound, as a stream of mono float32 chunks."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from fieldzoo.runtime.errors import FieldzooError, check_range

MIN_RATE, MAX_RATE = 1_000, 1_000_000
MAX_CHANNELS = 64
# Naming the containers keeps FFmpeg from following a playlist that poses as a recording.
CONTAINERS = {"format_whitelist": "wav,w64,flac,ogg,mp3,mov,aac,aiff,matroska,avi,mpegts,mpeg,au,caf,s16le"}


class AudioStream:
    """Iterate to get samples at `rate`. Channels are averaged unless `channel` (from 1) picks one."""

    def __init__(self, source: Path | str, rate: int, channel: int | None = None, **open_arguments: Any) -> None:
        self.rate, self.channel = rate, channel
        # An absolute path is never mistaken for a protocol.
        address = str(source.absolute()) if isinstance(source, Path) else source
        options = CONTAINERS | open_arguments.pop("options", {})
        try:
            self._container = av.open(address, container_options=options, **open_arguments)
        except av.FFmpegError as error:
            empty = isinstance(source, Path) and source.is_file() and source.stat().st_size == 0
            raise FieldzooError("the file is empty" if empty else f"not readable as sound: {error.strerror}") from error
        streams = self._container.streams.audio
        if not streams or streams[0].cctx is None:
            raise FieldzooError("the file holds no sound in a known encoding")
        self.source_rate = streams[0].cctx.rate
        _check_limits(self.source_rate, streams[0].cctx.channels, channel)

    def __iter__(self) -> Iterator[np.ndarray]:
        with self._container:
            try:
                yield from _to_mono(self._container.decode(audio=0), self.rate, self.channel)
            except (av.FFmpegError, ValueError) as error:
                raise FieldzooError(f"the sound is damaged: {getattr(error, 'strerror', error)}") from error


def array_chunks(samples: Any, source_rate: int, rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
    """Treat `[samples]`, `[samples, channels]` or `[channels, samples]` as a file of the same content."""
    samples = np.asarray(samples)
    if samples.ndim not in (1, 2) or samples.size == 0 or samples.dtype.kind not in "fi":
        raise FieldzooError(f"expected samples in one or two dimensions, not {samples.dtype} {list(samples.shape)}")
    samples = samples.reshape(len(samples), -1)
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T
    _check_limits(source_rate, samples.shape[1], channel)
    if samples.dtype == np.int64:
        raise FieldzooError("64-bit integers have no known full scale: pass floats, int16 or int32")
    full_scale = np.iinfo(samples.dtype).max + 1 if samples.dtype.kind == "i" else 1

    def frames() -> Iterator[av.AudioFrame]:
        for start in range(0, len(samples), 1 << 16):
            mono = _mix(samples[start : start + (1 << 16)].astype(np.float32) / full_scale, channel)
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(mono)[None], format="flt", layout="mono")
            frame.sample_rate = int(source_rate)
            yield frame

    return _to_mono(frames(), rate, None)


def _check_limits(rate: int, channels: int, channel: int | None) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise FieldzooError(f"a sample rate of {rate} Hz is outside the limits of {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise FieldzooError(f"{channels} channels are more than the limit of {MAX_CHANNELS}")
    if channel is not None:
        check_range("channel", channel, 1, channels, whole=True)


def _mix(samples: np.ndarray, channel: int | None) -> np.ndarray:
    """[samples, channels] -> [samples]. FFmpeg's own downmix is not a plain mean."""
    channels = samples.shape[1]
    if channel is not None or channels == 1:
        return samples[:, (channel or 1) - 1]
    return samples @ np.full(channels, 1 / channels, np.float32)


def _to_mono(frames: Iterable[av.AudioFrame], rate: int, channel: int | None) -> Iterator[np.ndarray]:
    resampler = av.AudioResampler("flt", rate=rate, frame_size=rate // 4)
    total, last = 0, None
    for frame in itertools.chain(frames, [None]):
        if frame is not None:
            frame.pts, last = None, frame  # times come from counting samples
        for resampled in resampler.resample(frame):
            chunk = _mix(resampled.to_ndarray().reshape(resampled.samples, -1), channel)
            if not np.isfinite(chunk).all():
                raise FieldzooError("the sound holds samples that are not finite numbers")
            total += len(chunk)
            yield chunk
    if last is None:
        raise FieldzooError("the file holds no samples")
    if total == 0 and last.rate != rate:  # a few samples, shorter than the resampler's filter
        yield from _to_mono([last], last.rate, channel)
