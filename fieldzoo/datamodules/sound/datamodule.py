"""The datamodule for every sound task."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image

from fieldzoo.configs.sound import SoundData
from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.batches import Batch, Example
from fieldzoo.datamodules.items import prepare_all
from fieldzoo.datamodules.sound import checks, demo
from fieldzoo.datamodules.sound.background import synthetic_background
from fieldzoo.datamodules.sound.clips import TIMELINE_STEPS, Clip, clips_of
from fieldzoo.datamodules.sound.copies import Fingerprint, find_copies
from fieldzoo.datamodules.sound.decoded import SoundCache
from fieldzoo.datamodules.sound.pictures import spectrogram_picture
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.datamodules.sound.recordings import RecordingReader
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.inventory import SOUND, Inventory
from fieldzoo.runtime.sound.segments import Segment, is_flat, padded, segment

ANYWHERE = 0.15  # the fraction of crops taken at random, and not around an event
# Where a model must name a class, a clip's pauses get one too. Crops from them teach it to be unsure there.
PAUSES = 0.5
# The fraction that is silence or plain noise, which must score nothing: beside recorded background, and in place of it.
SYNTHETIC, SYNTHETIC_ALONE = 0.03, 0.1
UNLABELLED = 0.3  # the fraction from unlabelled recordings, where there are any


class SoundDataModule(DataModule[Recording]):
    settings: SoundData

    def read_root(self, inventory: Inventory) -> tuple[list[Recording], str, Inventory]:
        if inventory.root.name.startswith(demo.FOLDER):
            self.note(demo.NOTE)
        return *RecordingReader(inventory, self.settings, self.named, self.note).read(), inventory

    def prepare_items(self) -> None:
        settings, info = self.settings, self.info
        is_new = not info.labels
        examples = Counter(label for item in self.items for label in item.examples())
        self.resolve_labels(Counter(dict(sorted(examples.items()))), others_are="count as no class")
        if is_new:
            checks.refuse_calls_outside_band(self.items, info)
        self._cache = SoundCache(info.sample_rate, settings.channel)
        self._fingerprints: dict[str, Fingerprint] = {}
        self._decode(self.items)
        for item in self.items:
            item.take_carried_events(info.sample_rate)
        checks.refuse_unclear_labels(self.items, info.sample_rate, settings.annotations)
        for message in checks.notes_on(self.items, info):
            self.note(message)
        if is_new:
            self._choose_scores()
        partial = settings.annotations == "partial"
        self.clips = {item: clips_of(item, self._cache.samples_of(item.digest), info, partial) for item in self.items}
        self.leave_out([item for item in self.items if not self.clips[item]], "none of the classes")
        self.account_for_files("neither sound nor labels that are in use")
        if copies := [item.path.name for item in self.items if item.copies]:
            self.note(
                f"{len(copies)} recordings share sound with another, and stay on its side: {truncated_list(copies)}."
            )
        is_recorded = self._holds_background()
        self._synthetic_share = settings.synthetic_background * (SYNTHETIC if is_recorded else SYNTHETIC_ALONE)
        if is_new:
            self._check_background(is_recorded)
        self._unlabelled: list[Clip] = []

    def _decode(self, recordings: list[Recording]) -> None:
        """Then find their copies: among all that are decoded, and what the model has met if that is still cached."""

        def decode(recording: Recording) -> None:
            decoded = self._cache.decode(recording.path, recording.digest)
            recording.length, recording.source_rate, recording.gaps = decoded.length, decoded.source_rate, decoded.gaps
            self._fingerprints[recording.digest] = decoded.fingerprint

        prepare_all(recordings, decode)
        for digest in {digest for side in self.info.split.values() for digest in side} - set(self._fingerprints):
            if earlier := self._cache.find(digest):
                self._fingerprints[digest] = earlier.fingerprint
        digests = sorted(self._fingerprints)
        families = [
            frozenset(digests[index] for index in members)
            for members in find_copies([self._fingerprints[digest] for digest in digests])
        ]
        family_of = {digest: family for family in families for digest in family}
        for recording in recordings:
            recording.copies = family_of.get(recording.digest, ())
            recording.original = min(recording.copies, default="")

    def _choose_scores(self) -> None:
        known = set(self.info.labels)
        mixed = any(item.events is not None or len(item.labels & known) != 1 for item in self.items)
        self.info.multilabel = mixed if self.settings.multilabel == "auto" else self.settings.multilabel
        if not self.info.multilabel and any(
            item.events is None and len(item.labels & known) > 1 for item in self.items
        ):
            raise FieldzooError("some recordings have several labels, which needs data.multilabel=true")

    def _holds_background(self) -> bool:
        window, classes = self.info.window_samples, len(self.info.labels)
        return self.info.multilabel and any(
            not clip.targets(start, min(start + window, clip.end), classes).any()
            for clip in self.clips_in(self.items)
            for start in range(clip.start, max(clip.end - window, clip.start) + 1, window)
        )

    def _check_background(self, is_recorded: bool) -> None:
        self.info.has_background = is_recorded or self.settings.synthetic_background
        if not is_recorded and len(self.info.labels) == 1:
            raise FieldzooError(f"'{self.info.labels[0]}' is the only class: add examples of background")
        if not self.info.has_background:
            self.note("The data has no background, so the model will take any sound for one of its classes.")

    def clips_in(self, recordings: list[Recording]) -> list[Clip]:
        return [clip for recording in recordings for clip in self.clips[recording]]

    def segments(self, clip: Clip, hop: int | None = None) -> Iterator[Segment]:
        """The segments that a device would score, with positions in the recording."""
        return segment(clip.chunks(), self.info, hop)

    def examples(self, items: list[Recording], hop: int | None = None) -> Iterator[Example]:
        for clip in self.clips_in(items):
            for start, end, samples in self.segments(clip, hop):
                yield clip.recording, samples, self.targets(clip, start, end)

    def training_examples(self) -> Iterator[Example]:
        """Windows that overlap by half, then generated background."""
        window, count = self.info.window_samples, 0
        for example in self.examples(self.training, window // 2):
            count += 1
            yield example
        rng, none = np.random.default_rng(0), np.zeros(len(self.info.labels), np.float32)
        if self.info.has_background and self._synthetic_share:
            for _ in range(max(64, round(count * self._synthetic_share))):
                yield None, synthetic_background(window, self.info.sample_rate, rng), none

    def class_figures(self, label: str, items: list[Recording]) -> dict[str, Any]:
        seconds = [item.length / self.info.sample_rate for item in items] or [0.0]
        marked = sum(event.label == label for item in items for event in item.events or [])
        return {"seconds": sum(seconds), "shortest_s": min(seconds), "longest_s": max(seconds), "marked_calls": marked}

    def picture(self, item: Recording, label: str = "") -> Image.Image:
        """Three seconds from just before the label's first call."""
        clip, rate = self.clips[item][0], self.info.sample_rate
        first = next((event.start_s for event in item.events or [] if event.label == label), 0)
        start = max(clip.start, min(round((first - 0.5) * rate), clip.end - 3 * rate))
        return spectrogram_picture(clip, start, min(clip.end, start + 3 * rate), rate)

    def targets(self, clip: Clip, start: int, end: int) -> np.ndarray:
        if self.info.multilabel:
            return clip.targets(start, end, len(self.info.labels))
        return (np.arange(len(self.info.labels)) == clip.events[0, 2]).astype(np.float32)

    def add_unlabelled(self) -> bool:
        """Copies of held-out recordings are skipped."""
        if not (folder := self.settings.unlabelled):
            return False
        inventory = Inventory(existing(folder))
        if not (recordings := list(map(Recording, inventory.take(SOUND)))):
            raise FieldzooError(f"{folder} holds no recordings")
        self._decode(recordings)
        held_out = {item.digest for item in self.items} - {item.digest for item in self.training}
        held_out |= set(self.info.split.get("validation", ()))
        inventory.leave_out((item.path for item in recordings if item.is_among(held_out)), "copies of held-out sound")
        for message in inventory.messages("not sound"):
            self.note(message)
        recordings = [item for item in recordings if not item.is_among(held_out)]
        self._unlabelled = [
            Clip(item, self._cache.samples_of(item.digest), 0, item.length, np.zeros((0, 3), int))
            for item in recordings
        ]
        self.info.split["train"] = sorted({*self.info.split["train"], *(item.digest for item in recordings)})
        return True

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
            is_anywhere = (
                not (self.info.multilabel or self.info.abstains or clip.is_annotated) and rng.random() < PAUSES
            )
            start = self._start_near(clip, None if is_anywhere else kind, rng)
            end = min(start + window, clip.end)
        else:
            if clip not in self._spans:
                self._spans[clip] = [piece[:2] for piece in self.segments(clip)]
            start, end = rng.choice(self._spans[clip]).tolist()
        targets = clip.timeline(start, end, classes, window) if self._has_timelines else self.targets(clip, start, end)
        samples = padded(clip.read(start, end - start), window)
        return samples, targets * (not (self.info.abstains and is_flat(samples)))

    def _example(self, rng: np.random.Generator, augment: bool, mix: bool) -> tuple[np.ndarray, np.ndarray]:
        window, classes = self.info.window_samples, len(self.info.labels)
        shape = (TIMELINE_STEPS, classes) if self._has_timelines else (classes,)
        if self._unlabelled and rng.random() < UNLABELLED:
            clip = self._unlabelled[rng.integers(len(self._unlabelled))]
            return clip.read(self._start_near(clip, None, rng), window), np.full(shape, np.nan)
        if augment and self.info.has_background and rng.random() < self._synthetic_share:
            return synthetic_background(window, self.info.sample_rate, rng), np.zeros(shape)
        samples, targets = self._crop(rng)
        if not augment:
            return samples, targets
        if mix and rng.random() < self.settings.mix:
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
        return samples * 10 ** (rng.uniform(-1, 1) * self.settings.gain_db / 20), targets

    def draw(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        examples = (self._example(rng, augment, mix) for _ in range(self.settings.batch_size))
        samples, targets = zip(*examples, strict=True)
        return torch.from_numpy(np.array(samples, np.float32)), torch.from_numpy(np.array(targets, np.float32))
