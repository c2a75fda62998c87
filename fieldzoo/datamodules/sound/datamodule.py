"""The datamodule for every sound task."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from fieldzoo.configs.sound import SoundData
from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.batches import Batch, Draw, Example
from fieldzoo.datamodules.items import prepare_all
from fieldzoo.datamodules.sound import checks, demo
from fieldzoo.datamodules.sound.background import synthetic_background
from fieldzoo.datamodules.sound.clips import SOMEWHERE, Clip, clips_of, is_weakly_labelled
from fieldzoo.datamodules.sound.copies import Fingerprint, find_copies
from fieldzoo.datamodules.sound.crops import Crops
from fieldzoo.datamodules.sound.decoded import SoundCache
from fieldzoo.datamodules.sound.pictures import spectrogram_picture
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.datamodules.sound.recordings import RecordingReader
from fieldzoo.datamodules.splits import joined_sets
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.inventory import SOUND, Inventory
from fieldzoo.runtime.sound.clip_files import origin_of
from fieldzoo.runtime.sound.segments import Segment, segment

# The fraction that is silence or plain noise, which must score nothing: beside recorded background, and in place of it.
SYNTHETIC, SYNTHETIC_ALONE = 0.03, 0.1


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
        self._cuts: set[tuple[str, str]] = set()  # the digests of each clip and of the recording that it names
        self._decode(self.items)
        for item in self.items:
            item.take_carried_events(info.sample_rate)
        labelled = [item for item in self.items if not item.is_model_labelled]
        checks.refuse_unclear_labels(labelled, info.sample_rate, settings.annotations)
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
        families = [[digests[index] for index in own] for own in find_copies([self._fingerprints[d] for d in digests])]
        self._cuts |= {(item.digest, origin[1]) for item in recordings if (origin := origin_of(item.path))}
        family_of = {digest: family for family in joined_sets([*families, *self._cuts]) for digest in family}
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
        window = self.info.window_samples
        return self.info.multilabel and any(
            clip.window_targets(start, min(start + window, clip.end), self.info).max() < SOMEWHERE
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
                yield clip.recording, samples, clip.window_targets(start, end, self.info)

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
        self.crops.unlabelled = [
            Clip(item, self._cache.samples_of(item.digest), 0, item.length, np.zeros((0, 3), int))
            for item in recordings
        ]
        self.info.split["train"] = sorted({*self.info.split["train"], *(item.digest for item in recordings)})
        return True

    def index_training(self) -> None:
        labelled = [item for item in self.training if not item.is_model_labelled]
        self.crops = Crops(self.clips_in(labelled or self.training), self.info, self.settings, self._synthetic_share)

    @property
    def draw_for_training(self) -> Draw:
        return self.replacement or self.crops  # which is far less for a loader's workers to copy

    def draw(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        return self.crops(rng, augment, mix)

    def is_from_new_source(self, item: Recording) -> bool:
        """Recordings with only a species name are gathered one by one, so each is a source unless it has a group."""
        return super().is_from_new_source(item) or is_weakly_labelled(item, self.info)
