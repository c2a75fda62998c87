"""What FFmpeg does not make of a WAV header: a size that is wrong, and sound that is not stored at its true time."""

import re
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from fieldzoo.runtime.errors import FieldzooError

UNKNOWN_SIZES = range(0x7FFF0000, 0x80000001), range(0xFFFFFFF0, 0x100000000)  # what programs write to a pipe
LONGEST_NOTE = 1 << 16


class WavHeader(NamedTuple):
    sound_goes_on: bool  # past the size in the header, as when the recorder lost power
    stated_seconds: float | None


def _walk(file: BinaryIO, position: int, end: int) -> tuple[dict[bytes, tuple[int, int]], int]:
    """Return the start and size of each chunk from `position` up to `data`, and where the walk stopped."""
    chunks: dict[bytes, tuple[int, int]] = {}
    while position + 8 <= end and b"data" not in chunks:
        file.seek(position)
        name, size = struct.unpack("<4sI", file.read(8))
        if not re.fullmatch(rb"[\w ]{4}", name) or (name != b"data" and position + 8 + size > end):
            break
        chunks[name] = position + 8, size
        position += 8 + size + size % 2
    return chunks, position


def _has_squeezed_silence(file: BinaryIO) -> bool:
    """An AudioMoth stores a silence as a block of 512 bytes: its length in 32 samples of 1 or -1, then zeros."""
    file.seek(0)
    while content := file.read(1 << 22):
        blocks = np.frombuffer(content, "<i2", len(content) // 512 * 256).reshape(-1, 256)
        if (~blocks[(np.abs(blocks[:, :32]) == 1).all(axis=1), 32:].any(axis=1)).any():
            return True
    return False


def read_wav_header(path: Path) -> WavHeader | None:
    """None for any other kind of file."""
    with path.open("rb") as file:
        if not re.fullmatch(rb"(RIFF|RF64)....WAVE", file.read(12), re.DOTALL):
            return None
        end = file.seek(0, 2)
        chunks, _ = _walk(file, 12, end)

        def content(name: bytes) -> bytes:
            start, size = chunks.get(name, (0, 0))
            file.seek(start)
            return file.read(min(size, LONGEST_NOTE))

        if b"data" not in chunks or len(layout := content(b"fmt ")) < 16:
            return None
        rate, bytes_per_second = struct.unpack_from("<II", layout, 4)
        start, size = chunks[b"data"]
        if len(sizes := content(b"ds64")) >= 16:
            (size,) = struct.unpack_from("<Q", sizes, 8)
        after, stopped = _walk(file, start + size + size % 2, end)
        chunks |= after
        if b"RIFF" in after:
            raise FieldzooError("it is several WAV files joined end to end: use the separate files")
        guano = dict(re.findall(rb"^(TE|Samplerate): *(\d+)", content(b"guan"), re.MULTILINE))
        if int(guano.get(b"TE", 1)) > 1 and int(guano.get(b"Samplerate", 0)) != rate:
            raise FieldzooError(
                f"it is time-expanded {int(guano[b'TE'])} times: save it at its true rate, as Kaleidoscope can"
            )
        is_triggered = path.stem.endswith("T") or re.search(rb"threshold|trigger", content(b"LIST"))
        if is_triggered and _has_squeezed_silence(file):
            raise FieldzooError(
                "it is a triggered AudioMoth recording, whose silences are cut out: "
                "expand it with the AudioMoth Configuration App"
            )
        file.seek(min(stopped, end))
        rest = file.read(8)
    sound_goes_on = not after and len(rest) == 8 and not re.match(rb"ID3|TAG|\0?(LIST|id3 |ID3 |guan)", rest)
    is_stated = bytes_per_second and not sound_goes_on and not any(size in sizes for sizes in UNKNOWN_SIZES)
    return WavHeader(sound_goes_on, size / bytes_per_second if is_stated else None)
