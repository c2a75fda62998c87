"""From recordings to timed detections."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fieldzoo.runtime.analysis import Analysis, Map, Summary, accounted, batched
from fieldzoo.runtime.errors import FieldzooError, check_range
from fieldzoo.runtime.inventory import SOUND
from fieldzoo.runtime.sound.records import SoundRecord, clock_time, merged, recording_start
from fieldzoo.runtime.sound.segments import Chunk, Segment, is_flat, segment

if TYPE_CHECKING:
    from fieldzoo.runtime.results import Results

log = logging.getLogger(__name__)
FOR_FILES = ("format", "merge")
FOR_LIVE_SOUND = ("raw_rate", "min_duration_s", "cooldown_s", "patience_s")


class SoundAnalysis(Analysis):
    kind = SOUND
    columns = SoundRecord._fields
    formats = ("csv", "raven", "audacity")
    own_settings = ("overlap_s", "channel", "merge", *FOR_LIVE_SOUND)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        info, overlap_s = self.info, self.settings.overlap_s
        self.channel, self.hop = self.settings.channel or info.data.get("channel"), info.hop_samples
        if overlap_s is not None:
            check_range("overlap_s", overlap_s, 0, (info.window_samples - 1) / info.sample_rate)
            self.hop = info.window_samples - round(overlap_s * info.sample_rate)

    def why_unused(self, name: str) -> str | None:
        if name == "overlap_s" and self.info.segmenter != "windows":
            return f"this model cuts out {self.info.segmenter}, and has no regular windows"
        if name in FOR_FILES and self.settings.input == "-":
            return "live sound is written as CSV, row by row"
        if name in FOR_LIVE_SOUND and self.settings.input != "-":
            return "it is for live sound, with input=-"
        return super().why_unused(name)

    def chunks(self, source: Any) -> Iterable[Chunk]:
        from fieldzoo.runtime.sound.decoding import AudioStream, array_chunks

        chunks: Iterable[Chunk]
        if isinstance(source, Path):
            chunks = stream = AudioStream(source, self.info.sample_rate, self.channel)
            rate = stream.source_rate
        elif self.sample_rate is None:
            raise FieldzooError("an array needs its rate: predict(samples, sample_rate=48_000)")
        else:
            chunks = array_chunks(source, rate := self.sample_rate, self.info.sample_rate, self.channel)
        if rate / 2 < (top := self.info.band_hz[1]):
            log.warning(f"Sound sampled at {rate} Hz cannot cover this model's band, which reaches {top:g} Hz.")
        return chunks

    def score(self, segments: list[Segment]) -> np.ndarray:
        """[segments, 2 + classes]: first sample, end sample, scores"""
        starts, ends, samples = zip(*segments, strict=True)
        return np.column_stack([starts, ends, self.model.infer(np.stack(samples))[0]])

    def inputs(self, source: Any) -> Iterable[np.ndarray]:
        return (piece.samples for piece in segment(self.chunks(source), self.info))

    def blocks(self, source: Any, summary: Summary, spread: Map = map) -> Iterator[np.ndarray]:
        def counted(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
            for chunk in accounted(chunks, summary):
                summary["analysed"] += len(chunk.samples)
                summary["flat"] += len(chunk.samples) * is_flat(chunk.samples)
                yield chunk

        return spread(self.score, batched(segment(counted(self.chunks(source)), self.info, self.hop)))

    def records(self, name: str, blocks: Iterable[np.ndarray]) -> Iterable[SoundRecord]:
        began = recording_start(name)

        def records() -> Iterator[SoundRecord]:
            for block in blocks:
                times = (block[:, :2] / self.info.sample_rate).round(6).tolist()
                for row, label, score in self.passing(block[:, 2:]):
                    start, end = times[row]
                    yield SoundRecord(name, start, end, label, score, clock_time(began, start))

        return merged(records()) if self.settings.merge else records()

    def results_class(self) -> type["Results"]:
        from fieldzoo.runtime.sound.results import SoundResults

        return SoundResults

    def live_records(self) -> Iterator[SoundRecord]:
        from fieldzoo.runtime.sound import live

        settings, rate = self.settings, self.info.sample_rate
        chunks = live.watched(
            lambda: live.open_standard_input(rate, self.channel, settings.raw_rate), rate, settings.patience_s
        )
        return live.alerts(live.listen(self, chunks), settings.min_duration_s, settings.cooldown_s)

    def caveats(self) -> list[str]:
        if self.info.has_background:
            return []
        return ["This model was trained with no background, so it takes any sound for one of its classes."]

    def describe_input(self) -> str:
        return f"{self.info.window_samples / self.info.sample_rate:.3g} s of sound at {self.info.sample_rate} Hz"

    def speed_figures(self, latency_ms: float) -> dict[str, float]:
        if self.info.segmenter != "windows":
            return {}
        per_second = latency_ms * self.info.sample_rate / self.hop
        return {"ms_per_audio_second": per_second, "times_real_time": 1000 / per_second}

    def probe_inputs(self) -> np.ndarray:
        """Noise, sweeps and silence."""
        rng, length = np.random.default_rng(0), self.info.window_samples
        sweeps = np.sin(rng.uniform(0.1, 1.4, (4, 1)) * np.arange(length) ** 2 / length)
        inputs = rng.normal(size=(4, length)) * [[0.1], [0.01], [0.003], [0]] + sweeps * [[0], [0.2], [0.02], [0]]
        return inputs.astype(np.float32)
