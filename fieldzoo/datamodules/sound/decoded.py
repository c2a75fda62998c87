"""A recording, decoded once into the cache."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldzoo.datamodules.cache import cache_folder, load_arrays, store_arrays
from fieldzoo.datamodules.sound.copies import Fingerprint, fingerprint
from fieldzoo.runtime.files import atomic
from fieldzoo.runtime.gaps import Gap
from fieldzoo.runtime.sound.decoding import AudioStream


@dataclass
class Decoded:
    samples: Path  # raw float32 at true positions, with zeros in the gaps
    length: int
    source_rate: int
    gaps: list[Gap]
    fingerprint: Fingerprint


class SoundCache:
    def __init__(self, rate: int, channel: int | None) -> None:
        self.rate, self.channel, self.folder = rate, channel, cache_folder()

    def samples_of(self, digest: str) -> Path:
        return self.folder / f"{digest}-{self.rate}-{self.channel or 0}.f32"

    def find(self, digest: str) -> Decoded | None:
        samples = self.samples_of(digest)
        stored = load_arrays(samples.with_suffix(".npz"), "sizes", "landmarks")
        if not stored or not samples.exists():
            return None
        length, source_rate, *edges = stored["sizes"].tolist()
        if samples.stat().st_size != 4 * length:
            return None
        gaps = [Gap(start, None if np.isnan(end) else end) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        return Decoded(samples, int(length), int(source_rate), gaps, Fingerprint(samples, stored["landmarks"]))

    def decode(self, path: Path, digest: str) -> Decoded:
        if found := self.find(digest):
            return found
        stream, stretch = AudioStream(path, self.rate, self.channel), 0
        with atomic(samples := self.samples_of(digest), durable=False) as scratch, scratch.open("wb") as file:
            for chunk in stream:
                if chunk.stretch != stretch:
                    file.seek(4 * (stretch := chunk.stretch))
                file.write(chunk.samples.tobytes())
            length = file.tell() // 4
        found = Decoded(samples, length, stream.source_rate, stream.gaps, fingerprint(samples))
        sizes = np.array([length, stream.source_rate, *(edge for gap in stream.gaps for edge in gap)], float)
        store_arrays(samples.with_suffix(".npz"), sizes=sizes, landmarks=found.fingerprint.landmarks)
        return found
