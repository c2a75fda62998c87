"""Times for MP3 and bare AAC. They have no timestamps, so the length of a hole comes from the bytes that it spans."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from av.container import InputContainer

from fieldzoo.runtime.containers import decode_packets, open_container, stated_seconds

FORMATS = {"mp3", "aac"}
LONGEST_FRAME = 1441  # bytes of MP3
LOOK = 1 << 16  # bytes
TAGS = rb"\A(TAG|APETAGEX)|ID3[\2-\4]\0"  # they lie between two files that were joined, and are no loss
# By the index in an MP3 frame's header: for rates from 32 kHz, and for lower ones.
KILOBITS = (
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
)


def _mp3_frame_bytes(header: bytes, rate: int) -> int:
    is_low = rate < 32_000
    return (72_000 if is_low else 144_000) * KILOBITS[is_low][header[2] >> 4] // rate + (header[2] >> 1 & 1)


class BareStream:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._end = 0  # of the latest intact packet

    def _read(self, start: int, end: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(max(0, min(end - start, LOOK)))

    def _lost_at_start(self, first: int, rate: int) -> int:
        """The bytes of sound that are missing before the first frame that decodes."""
        start = 0
        while re.match(rb"ID3[\2-\4].{6}", tag := self._read(start, start + 10), re.DOTALL):
            start += 10 + sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1]))
        before = self._read(start, first)
        # An encoder's first frame holds no sound, but the length of the whole.
        if summary := re.search(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb].{11,36}?(Xing|Info|VBRI)", before, re.DOTALL):
            return max(0, first - start - summary.start() - _mp3_frame_bytes(summary[0], rate))
        is_padding = start > 0 and not before.strip(b"\0")
        return 0 if is_padding or first - start <= LONGEST_FRAME else first - start

    def _locate(self, file: BinaryIO, content: bytes) -> int:
        """The position of the next packet with this content. FFmpeg's own leaves out the junk in AAC."""
        start = file.tell()
        if file.read(len(content)) != content:
            file.seek(start)
            while (found := (block := file.read(LOOK + len(content))).find(content)) < 0 and len(block) > LOOK:
                start = file.seek(start + LOOK)
            start += max(0, found)
            file.seek(start + len(content))
        return start

    def _intact(self, container: InputContainer) -> Iterator[tuple[int, Any, list[Any]]]:
        """Yield the number of bytes lost before each intact packet, the packet, and its frames."""
        stream, is_aac = container.streams.audio[0], container.format.name == "aac"
        with self.path.open("rb") as file:
            for packet, frames in decode_packets(container, stream):
                # The decoder passes over leading zeros without a word.
                if frames is None or not packet.size or memoryview(packet)[0] != 0xFF:
                    continue
                start = self._locate(file, bytes(packet)) if is_aac else packet.pos
                lost = start - self._end if self._end else self._lost_at_start(start, stream.cctx.rate)
                if lost and self._end and re.search(TAGS, self._read(self._end, start)):
                    lost = 0
                self._end = start + packet.size
                yield lost, packet, frames

    @property
    def breaks_off(self) -> bool:
        """Whether the last intact frame is followed by the beginning of another."""
        return bool(re.match(rb"\xff[\xe0-\xfe]", self._read(self._end, self._end + 2)))

    @cached_property
    def _seconds_per_lost_byte(self) -> float:
        """Exact where the header gives the whole length or the bit rate is constant. It takes a second pass."""
        seconds = kept = lost = 0.0
        with open_container(self.path, "sound") as container:
            stream = container.streams.audio[0]
            stated, rate = stated_seconds(container, stream), stream.cctx.rate
            for missing, packet, frames in BareStream(self.path)._intact(container):
                seconds += sum(frame.samples / frame.rate for frame in frames)
                kept, lost = kept + packet.size, lost + missing
        # If the end is missing too, the header cannot say how much of the loss lies in the holes.
        if stated and stated > seconds and self._is_true_end(packet, rate):
            return (stated - seconds) / lost
        return seconds / kept

    def _is_true_end(self, packet: Any, rate: int) -> bool:
        end = packet.pos + packet.size
        return packet.size == _mp3_frame_bytes(bytes(packet), rate) and self._read(end, end + 3) in (
            b"",
            b"TAG",
            b"APE",
        )

    def frames(self, container: InputContainer) -> Iterator[tuple[float, Any]]:
        """Yield each frame with its time."""
        time = 0.0
        for lost, packet, frames in self._intact(container):
            if lost > 0:
                step = float(packet.duration * packet.time_base)
                time += max(1, round(lost * self._seconds_per_lost_byte / step)) * step
            for frame in frames:
                yield time, frame
                time += frame.samples / frame.rate
