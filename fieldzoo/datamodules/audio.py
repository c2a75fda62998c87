"""The datamodule for every sound task."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fieldzoo.datamodules import demo
from fieldzoo.datamodules.base import Batch, Data, cache_folder
from fieldzoo.datamodules.clips import LONGEST_UNEXPLAINED_GAP_S, TIMELINE_STEPS, Clip, clips_of, longest_gap_s
from fieldzoo.datamodules.items import prepare_all
from fieldzoo.datamodules.recordings import Recording, read_recordings
from fieldzoo.runtime.audio import AudioStream
from fieldzoo.runtime.errors import FieldzooError, check_choice, some
from fieldzoo.runtime.files import AUDIO_SUFFIXES, atomic, existing, find_files
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.segments import Segment, padded, segment

ANYWHERE = 0.15  # the share of crops taken at random, and not around an event
# Where scores sum to one, a clip's pauses get a class too. Crops from them teach the network to be unsure there.
PAUSES = 0.5
SYNTHETIC = 0.03  # the share that is silence or plain noise, which must score nothing
UNLABELLED = 0.3  # the share from unlabelled recordings, where there are any


class AudioData(Data[Recording]):
    def __init__(self, settings: dict[str, Any], info: ModelInfo) -> None:
        super().__init__(settings, info)
        check_choice("data.annotations", settings["annotations"], [None, "complete", "partial"])
        check_choice("data.multilabel", settings["multilabel"], ["auto", True, False])
        self.items, self.grouping = read_recordings(self.root, settings, self.note)
        if self.root.name.startswith(demo.FOLDER):
            self.note(demo.NOTE)
        is_new = not info.labels
        self.settle_labels(sorted({label for recording in self.items for label in recording.labels}))
        if is_new:
            self._check_band()
        prepare_all(self.items, self._decode)
        self._check_annotations()
        if is_new:
            self._choose_scores()
        partial = settings["annotations"] == "partial"
        self.clips = {item: clips_of(item, self._cache(item), info, partial) for item in self.items}
        if unusable := [item.path.name for item in self.items if not self.clips[item]]:
            self.note(f"{len(unusable)} recordings hold none of the classes and are left out: {some(unusable)}.")
        self.items = [item for item in self.items if self.clips[item]]
        if is_new:
            self._check_background()
        self._unlabelled: list[Clip] = []

    def _cache(self, recording: Recording) -> Path:
        return cache_folder() / f"{recording.digest}-{self.info.sample_rate}-{self.settings['channel'] or 0}.f32"

    def _decode(self, recording: Recording) -> None:
        if not (cache := self._cache(recording)).exists():
            with atomic(cache) as scratch, scratch.open("wb") as file:
                for chunk in AudioStream(recording.path, self.info.sample_rate, self.settings["channel"]):
                    file.write(chunk.tobytes())
        recording.length = cache.stat().st_size // 4

    def _check_band(self) -> None:
        """Refuse a class of which most marked calls lie mostly outside what the front end hears."""
        low, high = self.info.band_hz
        bands: dict[str, list[tuple[float, float]]] = {label: [] for label in self.info.labels}
        for event in (event for item in self.items for event in item.events or []):
            if event.high_hz and event.label in bands:
                bands[event.label].append((event.low_hz or 0, event.high_hz))
        for label, boxes in bands.items():
            if sum(min(top, high) - max(bottom, low) < (top - bottom) / 2 for bottom, top in boxes) > len(boxes) / 2:
                bottom, top = int(min(box[0] for box in boxes)), int(max(box[1] for box in boxes)) + 1
                overrides = [f"model.frontend.f_min={bottom}"] * (bottom < low) + [f"model.frontend.f_max={top}"] * (
                    top > high
                )
                overrides += [f"model.frontend.sample_rate={2 * top}"] * (2 * top > self.info.sample_rate)
                raise FieldzooError(
                    f"{label} is marked at {bottom} to {top} Hz, but the front end hears {low:g} to {high:g} Hz: "
                    f"add {' '.join(overrides)}"
                )

    def _check_annotations(self) -> None:
        rate = self.info.sample_rate
        for item in self.items:
            if late := [event for event in item.events or [] if event.start_s > item.length / rate + 0.1]:
                raise FieldzooError(
                    f"{item.path} lasts {item.length / rate:.2f} s, but has a label at {late[0].start_s:g} s"
                )
        gappy = [item.path.name for item in self.items if longest_gap_s(item, rate) > LONGEST_UNEXPLAINED_GAP_S]
        if gappy and self.settings["annotations"] is None:
            raise FieldzooError(
                f"the labels of {some(gappy, 3)} leave gaps of over {LONGEST_UNEXPLAINED_GAP_S} s: add "
                "data.annotations=complete if every call is marked, or data.annotations=partial if only some are"
            )
        if unnamed := sum(not event.label for item in self.items for event in item.events or []):
            self.note(f"{unnamed} boxes have no label; the sound in them is left out.")

    def _choose_scores(self) -> None:
        known = set(self.info.labels)
        mixed = any(item.events is not None or len(item.labels & known) != 1 for item in self.items)
        self.info.multilabel = mixed if self.settings["multilabel"] == "auto" else self.settings["multilabel"]
        if not self.info.multilabel and any(
            item.events is None and len(item.labels & known) > 1 for item in self.items
        ):
            raise FieldzooError("some recordings have several labels, which needs data.multilabel=true")

    def _check_background(self) -> None:
        window, classes = self.info.window_samples, len(self.info.labels)
        self.info.has_background = self.info.multilabel and any(
            not clip.targets(start, min(start + window, clip.end), classes).any()
            for clip in self.clips_in(self.items)
            for start in range(clip.start, max(clip.end - window, clip.start) + 1, window)
        )
        if not self.info.has_background:
            if classes == 1:
                raise FieldzooError(f"'{self.info.labels[0]}' is the only class: add examples of background")
            self.note("The data has no background, so the model will take any sound for one of its classes.")

    def clips_in(self, recordings: list[Recording]) -> list[Clip]:
        return [clip for recording in recordings for clip in self.clips[recording]]

    def segments(self, clip: Clip, hop: int | None = None) -> Iterator[Segment]:
        """The segments that a device would score, with positions in the recording."""
        for piece in segment(clip.chunks(), self.info, hop):
            yield Segment(clip.start + piece.start, clip.start + piece.end, piece.samples)

    def examples(self, items: list[Recording]) -> Iterator[tuple[Recording, np.ndarray, np.ndarray]]:
        for clip in self.clips_in(items):
            for start, end, samples in self.segments(clip, self.info.window_samples // 2):
                yield clip.recording, samples, self.targets(clip, start, end)

    def targets(self, clip: Clip, start: int, end: int) -> np.ndarray:
        if self.info.multilabel:
            return clip.targets(start, end, len(self.info.labels))
        return (np.arange(len(self.info.labels)) == clip.events[0, 2]).astype(np.float32)

    def add_unlabelled(self, folder: str) -> None:
        """Recordings that only a teacher labels. Copies of held-out recordings are skipped."""
        recordings = [Recording(path) for path in find_files(existing(folder), AUDIO_SUFFIXES)]
        if not recordings:
            raise FieldzooError(f"{folder} holds no recordings")
        prepare_all(recordings, self._decode)
        held_out = {item.digest for item in self.items} - {item.digest for item in self.training}
        held_out |= set(self.info.split.get("validation", ()))
        recordings = [item for item in recordings if item.digest not in held_out]
        self._unlabelled = [Clip(item, self._cache(item), 0, item.length, np.zeros((0, 3), int)) for item in recordings]
        self.info.split["train"] = sorted({*self.info.split["train"], *(item.digest for item in recordings)})

    def index_training(self) -> None:
        self._pool = self.clips_in(self.training)
        members: dict[int, list[Clip]] = {}
        for clip in self._pool:
            for kind in set(clip.events[:, 2].tolist()):
                members.setdefault(kind, []).append(clip)
        self._by_class = sorted(members.items(), key=lambda member: member[0])
        self._spans: dict[Clip, list[tuple[int, int]]] = {}

    def _start_near(self, clip: Clip, kind: int | None, rng: np.random.Generator) -> int:
        window = self.info.window_samples
        last = max(clip.start, clip.end - window)
        if kind is None:
            return int(rng.integers(clip.start, last + 1))
        if clip.is_annotated:
            centre = rng.uniform(*rng.choice(clip.events[clip.events[:, 2] == kind])[:2])
        else:  # a clip's label belongs to its loud parts, and not to the pauses between them
            first = int(rng.integers(clip.start, max(clip.start, clip.end - 4 * window) + 1))
            step = max(1, window // 32)
            loudness = clip.read(first, 128 * step).reshape(128, step)[:, ::4].std(axis=1).astype(np.float64) + 1e-9
            centre = first + (rng.choice(128, p=loudness / loudness.sum()) + 0.5) * step
        return int(np.clip(centre - rng.uniform(0.05, 0.95) * window, clip.start, last))

    @property
    def _has_timelines(self) -> bool:
        return self.info.multilabel and self.info.scores_frames

    def _crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        window, classes = self.info.window_samples, len(self.info.labels)
        kind = None
        if not self._by_class or (self.info.multilabel and rng.random() < max(ANYWHERE, 1 / (classes + 1))):
            clips = self._pool
        else:
            kind, clips = self._by_class[rng.integers(len(self._by_class))]
        clip = clips[rng.integers(len(clips))]
        if self.info.segmenter == "windows":
            is_anywhere = not (self.info.multilabel or clip.is_annotated) and rng.random() < PAUSES
            start = self._start_near(clip, None if is_anywhere else kind, rng)
            end = min(start + window, clip.end)
        else:
            if clip not in self._spans:
                self._spans[clip] = [piece[:2] for piece in self.segments(clip)]
            start, end = rng.choice(self._spans[clip]).tolist()
        targets = clip.timeline(start, end, classes, window) if self._has_timelines else self.targets(clip, start, end)
        return padded(clip.read(start, end - start), window), targets

    def _synthetic(self, rng: np.random.Generator) -> np.ndarray:
        """Silence, or noise from white to brown, perhaps ending early as a short file does."""
        window = self.info.window_samples
        spectrum = np.fft.rfft(rng.standard_normal(size := 1 << window.bit_length()))
        noise = np.fft.irfft(spectrum / (np.arange(len(spectrum)) + 20.0) ** max(0, rng.uniform(-0.5, 1)), size)[
            :window
        ]
        if rng.random() < 0.2:
            noise[rng.integers(window) :] = 0
        return noise / (noise.std() + 1e-9) * 10 ** rng.uniform(-5.5, -0.5) * (rng.random() > 0.15)

    def _example(self, rng: np.random.Generator, augment: bool, mix: bool) -> tuple[np.ndarray, np.ndarray]:
        window, classes = self.info.window_samples, len(self.info.labels)
        shape = (TIMELINE_STEPS, classes) if self._has_timelines else (classes,)
        if self._unlabelled and rng.random() < UNLABELLED:
            clip = self._unlabelled[rng.integers(len(self._unlabelled))]
            return clip.read(self._start_near(clip, None, rng), window), np.full(shape, np.nan)
        if augment and self.settings["synthetic_background"] and rng.random() < SYNTHETIC:
            # Where scores must sum to one, only silence is sure to be no class: rain is much like noise.
            if self.info.multilabel:
                return self._synthetic(rng), np.zeros(shape)
            return self._synthetic(rng) * 1e-4, np.full(classes, 1 / classes)
        samples, targets = self._crop(rng)
        if not augment:
            return samples, targets
        if mix and rng.random() < self.settings["mix"]:
            other, other_targets = self._crop(rng)
            # Levels are matched on the first difference, which wind and hum do not dominate.
            levels = [np.diff(sound).std() + 1e-7 for sound in (samples, other)]
            ratio = 10 ** rng.uniform(-0.4, 0.4)
            if min(levels) > 1e-6:
                samples = samples + other * np.float32(ratio * levels[0] / levels[1])
                if self.info.multilabel:
                    targets = np.maximum(targets, other_targets)
                else:
                    targets = (targets + ratio * other_targets) / (1 + ratio)
        return samples * 10 ** (rng.uniform(-1, 1) * self.settings["gain_db"] / 20), targets

    def draw(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        examples = (self._example(rng, augment, mix) for _ in range(self.settings["batch_size"]))
        samples, targets = zip(*examples, strict=True)
        return torch.from_numpy(np.array(samples, np.float32)), torch.from_numpy(np.array(targets, np.float32))
