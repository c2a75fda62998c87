"""Training examples of sound: windows that are cut at random, then mixed."""

import numpy as np
import torch

from fieldzoo.configs.sound import SoundData
from fieldzoo.datamodules.batches import Batch
from fieldzoo.datamodules.sound.background import synthetic_background
from fieldzoo.datamodules.sound.clips import SOMEWHERE, TIMELINE_STEPS, Clip
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.sound.segments import is_flat, padded, segment

ANYWHERE = 0.15  # the fraction of crops taken at random, and not around an event
NEGATIVES = 0.15  # at most this fraction comes from background, and as much again from sounds outside the classes
# Where a model must name a class, a clip's pauses get one too. Crops from them teach it to be unsure there.
PAUSES = 0.5
UNLABELLED = 0.3  # the fraction from unlabelled recordings, where there are any
BACKGROUND_DB = -34, -2  # the level of added background, against that of the example

Crop = tuple[np.ndarray, np.ndarray]  # samples and targets


def at_level(sound: np.ndarray, reference: np.ndarray, ratio: float) -> np.ndarray | None:
    """`sound`, scaled to `ratio` times the level of `reference`. None if either is silent.

    Levels are those of the first difference, which wind and hum do not dominate.
    """
    own, wanted = (np.linalg.norm(d := x[1::5] - x[:-1:5]) / len(d) ** 0.5 for x in (sound, reference))
    return sound * np.float32(ratio * wanted / own) if min(own, wanted) > 1e-6 else None


class Crops:
    """Calling it draws a batch, with each class equally often."""

    def __init__(self, clips: list[Clip], info: ModelInfo, settings: SoundData, synthetic_share: float) -> None:
        self.clips, self.info, self.settings, self.synthetic_share = clips, info, settings, synthetic_share
        self.unlabelled: list[Clip] = []
        members: dict[int, list[Clip]] = {}
        for clip in clips:
            for kind in set(clip.events[:, 2].tolist()):
                members.setdefault(kind, []).append(clip)
        self._by_class = sorted(members.items(), key=lambda member: member[0])
        empty = [clip for clip in clips if not len(clip.events)]
        self._negatives = [[clip for clip in empty if bool(clip.recording.labels) == side] for side in (False, True)]
        self._spans: dict[Clip, list[tuple[int, int]]] = {}

    @property
    def _has_timelines(self) -> bool:
        return self.info.multilabel and self.info.scores_frames

    @property
    def target_shape(self) -> tuple[int, ...]:
        return (TIMELINE_STEPS, len(self.info.labels)) if self._has_timelines else (len(self.info.labels),)

    def _start_anywhere(self, clip: Clip, rng: np.random.Generator) -> int:
        return int(rng.integers(clip.start, max(clip.start, clip.end - self.info.window_samples) + 1))

    def _start_near_call(self, clip: Clip, kind: int | None, rng: np.random.Generator) -> int:
        """Near a call of that class or, without one, near whatever is loud."""
        window = self.info.window_samples
        if clip.loud is not None:
            # A long span is likelier than a short one, but less so than its length, or short calls would drown.
            weights = np.sqrt(clip.loud[:, 1] - clip.loud[:, 0]).cumsum()
            centre = rng.uniform(*clip.loud[weights.searchsorted(rng.random() * weights[-1])])
        elif kind is None:
            return self._start_anywhere(clip, rng)
        elif clip.is_annotated:
            calls = clip.events[clip.events[:, 2] == kind]
            centre = rng.uniform(*calls[rng.integers(len(calls)), :2])
        else:  # a clip's label belongs to its loud parts, and not to the pauses between them
            first = int(rng.integers(clip.start, max(clip.start, clip.end - 4 * window) + 1))
            step = max(1, window // 32)
            loudness = clip.read(first, 128 * step).reshape(128, step)[:, ::4].std(axis=1).astype(np.float64) + 1e-9
            centre = first + (rng.choice(128, p=loudness / loudness.sum()) + 0.5) * step
        return max(clip.start, min(int(centre - rng.uniform(0.05, 0.95) * window), clip.end - window))

    def _choose(self, rng: np.random.Generator) -> tuple[Clip, int | None, bool]:
        """A clip, the class that it is chosen for, and whether the crop should hold a call."""
        chance = rng.random()
        for clips in self._negatives:
            if (chance := chance - min(NEGATIVES, len(clips) / len(self.clips) / 2)) < 0:
                return clips[rng.integers(len(clips))], None, True
        if not self._by_class:
            return self.clips[rng.integers(len(self.clips))], None, False
        kind, clips = self._by_class[rng.integers(len(self._by_class))]
        clip = clips[rng.integers(len(clips))]
        if self.info.multilabel and rng.random() < max(ANYWHERE, 1 / (len(self.info.labels) + 1)):
            return clip, None, False
        has_pauses = not (self.info.multilabel or self.info.abstains or clip.is_annotated)
        return clip, kind, not (has_pauses and rng.random() < PAUSES)

    def _targets(self, clip: Clip, start: int, end: int) -> np.ndarray:
        if self._has_timelines:
            return clip.timeline(start, end, len(self.info.labels), self.info.window_samples)
        return clip.window_targets(start, end, self.info)

    def _crop(self, rng: np.random.Generator) -> Crop:
        window, (clip, kind, is_call) = self.info.window_samples, self._choose(rng)
        if self.info.segmenter == "windows":
            start = self._start_near_call(clip, kind, rng) if is_call else self._start_anywhere(clip, rng)
            end = min(start + window, clip.end)
        else:
            if clip not in self._spans:
                self._spans[clip] = [piece[:2] for piece in segment(clip.chunks(), self.info)]
            start, end = rng.choice(self._spans[clip]).tolist()
        samples = padded(clip.read(start, end - start), window)
        if (fastest := self.settings.negative_speed) > 1 and not clip.recording.labels and rng.random() < 0.5:
            positions = np.arange(window) * fastest ** rng.uniform(-0.3, 1)
            longer = clip.read(start, int(positions[-1]) + 2)
            samples = np.interp(positions, np.arange(len(longer)), longer).astype(np.float32)
        return samples, self._targets(clip, start, end) * (not (self.info.abstains and is_flat(samples)))

    def _background(self, rng: np.random.Generator) -> Crop | None:
        """A window of any recording in which no class is known to sound, if a few tries find one."""
        window = self.info.window_samples
        for _ in range(4):
            clip = self.clips[rng.integers(len(self.clips))]
            start = self._start_anywhere(clip, rng)
            if start + window <= clip.end and (targets := self._targets(clip, start, start + window)).max() < SOMEWHERE:
                return clip.read(start, window), targets
        return None

    def _mixed(self, samples: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Crop:
        (other, other_targets), ratio = self._crop(rng), 10 ** rng.uniform(-0.4, 0.4)
        if (added := at_level(other, samples, ratio)) is None:
            return samples, targets
        if self.info.multilabel:
            return samples + added, np.maximum(targets, other_targets)
        return samples + added, (targets + ratio * other_targets) / (1 + ratio)

    def example(self, rng: np.random.Generator, augment: bool, mix: bool) -> Crop:
        info, settings = self.info, self.settings
        if self.unlabelled and rng.random() < UNLABELLED:
            clip = self.unlabelled[rng.integers(len(self.unlabelled))]
            samples = clip.read(self._start_anywhere(clip, rng), info.window_samples)
            return samples, np.full(self.target_shape, np.nan)
        if augment and info.has_background and rng.random() < self.synthetic_share:
            return synthetic_background(info.window_samples, info.sample_rate, rng), np.zeros(self.target_shape)
        samples, targets = self._crop(rng)
        if not augment:
            return samples, targets
        if mix and rng.random() < settings.mix:
            samples, targets = self._mixed(samples, targets, rng)
        if settings.background and rng.random() < settings.background and (found := self._background(rng)):
            added = at_level(found[0], samples, 10 ** (rng.uniform(*BACKGROUND_DB) / 20))
            if added is not None:
                samples, targets = samples + added, np.maximum(targets, found[1])
        return self.regained(samples, rng), targets

    def regained(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As from a recorder with another gain."""
        return samples * 10 ** (rng.uniform(-1, 1) * self.settings.gain_db / 20)

    def __call__(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        examples = (self.example(rng, augment, mix) for _ in range(self.settings.batch_size))
        samples, targets = zip(*examples, strict=True)
        return torch.from_numpy(np.array(samples, np.float32)), torch.from_numpy(np.array(targets, np.float32))
