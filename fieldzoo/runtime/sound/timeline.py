"""Give each decoded frame of sound its true time, and find the stretches that are missing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from av.container import InputContainer

from fieldzoo.runtime.containers import decode_packets, stated_seconds
from fieldzoo.runtime.gaps import Gap
from fieldzoo.runtime.sound import bare_streams, ogg
from fieldzoo.runtime.sound.wav import WavHeader

JITTER_S = 0.05  # the timestamps of most containers are rounded, or follow another clock than the samples do
EXACT_S = 0.002  # the tolerance for those that count samples, and beside known damage
DELAY_S = 0.15  # an encoder's delay and padding, which the first timestamp and the stated length may include


def _flac_position(frame: memoryview, stream_info: bytes) -> int:
    """The first sample of a FLAC frame, by its own header. Beside damage, FFmpeg may give it another frame's."""
    length = 8 - (frame[4] ^ 0xFF).bit_length()  # the number is coded as in UTF-8
    number = frame[4] & 0x7F >> length
    for byte in frame[5 : 4 + length]:
        number = number << 6 | byte & 0x3F
    counts_samples = frame[1] & 1
    return number if counts_samples else number * int.from_bytes(stream_info[2:4])


class Timeline:
    """Iterate to get each frame with the time at which its unbroken stretch began. Then `gaps` is complete."""

    def __init__(self, container: InputContainer, path: Path | None, wav: WavHeader | None) -> None:
        self.container, self.path, self.stream = container, path, container.streams.audio[0]
        self.format = container.format.name
        self.gaps: list[Gap] = []
        self._stated_s = wav.stated_seconds if wav else stated_seconds(container, self.stream)
        self._breaks_off, self._last_byte = False, 0
        self._origin_s = float((self.stream.start_time or 0) * self.stream.time_base)
        # These count from zero, so a late first frame follows a hole. One cut from a long stream starts far later.
        if self.format in ("flac", "ogg") and self._origin_s < (self._stated_s or 0):
            self._origin_s = 0
        if self.format in ("flac", "wv"):
            self.stream.cctx.options = {"err_detect": "crccheck+explode"}

    def _stamped(self) -> Iterator[tuple[float, float, Any]]:
        """Yield each frame's timestamp, the error that this may have, and the frame."""
        if self.path and self.format in bare_streams.FORMATS:
            bare = bare_streams.BareStream(self.path)
            yield from ((time, EXACT_S, frame) for time, frame in bare.frames(self.container))
            self._breaks_off = bare.breaks_off
            return
        following, is_first, is_float_pcm = 0.0, True, self.stream.cctx.name.startswith("pcm_f")
        packets = decode_packets(self.container, self.stream)
        if self.path and self.format == "ogg" and self.stream.cctx.name != "opus":  # Opus is timed rightly
            packets = ogg.restamped(packets, self.path)
        for packet, frames in packets:
            if frames is None:
                self._breaks_off = True
                continue
            self._last_byte = packet.pos or self._last_byte
            if frames and self.format == "flac" and packet.size:
                frames[0].pts = _flac_position(memoryview(packet), self.stream.cctx.extradata or b"")
            for frame in frames:
                if is_float_pcm and not np.isfinite(frame.to_ndarray()).all():
                    following, self._breaks_off = following + frame.samples / frame.rate, True
                    continue
                time = following if frame.pts is None else frame.time - self._origin_s
                is_exact = self._breaks_off or self.format == "flac"
                yield time, EXACT_S if is_exact else DELAY_S if is_first else JITTER_S, frame
                following, self._breaks_off, is_first = time + frame.samples / frame.rate, False, False

    def __iter__(self) -> Iterator[tuple[float, Any]]:
        stretch = position = 0.0  # true times: where the stretch began, and how far it has come
        expected, rate = 0.0, None  # the timestamp and the sample rate that would continue it
        doubtful: tuple[float, float, Any] | None = None
        for time, tolerance, frame in self._stamped():
            if abs(time - expected) > tolerance or frame.rate != (rate or frame.rate):
                # Junk may decode too, so a jump counts only once the next frame carries on from it.
                if not (doubtful and abs(time - doubtful[1]) <= JITTER_S and frame.rate == doubtful[2].rate):
                    doubtful = time, time + frame.samples / frame.rate, frame
                    continue
                if doubtful[0] - expected > EXACT_S:  # the frame at the edge of a hole is not to be trusted
                    self.gaps.append(Gap(position, position + time - expected))
                    stretch = position = position + time - expected
                else:  # a clock that goes back was reset, as where two files are joined, and no sound is missing
                    yield stretch, doubtful[2]
                    position += doubtful[1] - doubtful[0]
            yield stretch, frame
            doubtful, rate = None, frame.rate
            position += (length := frame.samples / rate)
            expected = time + length
        if doubtful and (rate is None or abs(doubtful[0] - expected) < DELAY_S):  # a last frame, stamped loosely
            yield stretch, doubtful[2]
            position += doubtful[1] - doubtful[0]
        elif doubtful:
            self._breaks_off = True
        self._check_end(position, max(position, expected))

    def _check_end(self, position: float, reached: float) -> None:
        if self._stated_s and self._stated_s - reached > (EXACT_S if self._breaks_off else DELAY_S):
            self.gaps.append(Gap(position, self._stated_s))
        elif (self._breaks_off and not self._stated_s) or self._has_unread_end():
            self.gaps.append(Gap(position, None))

    def _has_unread_end(self) -> bool:
        """Where no stated length shows it: an Ogg stream without its last page, or much that was never decoded."""
        if not self.path or not self._last_byte or self.format == "wav":
            return False
        if self.format == "ogg":
            return not ogg.has_last_page(self.path, self._last_byte)
        with self.path.open("rb") as file:
            size = file.seek(0, 2)
            unread = size - self._last_byte
            file.seek(size - unread // 2)
            is_padding = not file.read(4096).strip(b"\0\xff")
        return len(self.container.streams) == 1 and unread > max(1 << 18, size / 3) and not is_padding
