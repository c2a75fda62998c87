"""Training batches of sound that carry a teacher's stored outputs."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logsumexp, softmax
from torch import Tensor

from fieldzoo.compression.distillation.loss import Opinion
from fieldzoo.datamodules.sound.background import synthetic_background
from fieldzoo.datamodules.sound.clips import Clip
from fieldzoo.datamodules.sound.crops import BACKGROUND_DB, Crops, at_level
from fieldzoo.runtime.metadata import ModelInfo

QUIET_LOGIT = -3  # a span in which the teacher scores no class higher serves as background
MIXED = 0.7  # of `data.mix`: a span holds more sounds than a window does


class Span(NamedTuple):
    clip: Clip
    start: int
    end: int


class Lesson(NamedTuple):
    """The first rows are labelled examples. The rest are the windows of spans, and their targets are NaN."""

    inputs: Tensor
    targets: Tensor
    opinion: Opinion


@dataclass
class StoredOpinions:
    """The `Adviser` for lessons."""

    windows: int
    other_classes: int
    embedding_width: int

    def __call__(self, batch: Lesson, chance: Tensor) -> Opinion:
        return batch.opinion


def _window_count(length: int, window: int) -> int:
    return math.ceil(length / window - 0.05)


def windows_of(samples: np.ndarray, window: int) -> np.ndarray:
    """The fewest windows that cover the samples, evenly spread."""
    starts = np.linspace(0, len(samples) - window, _window_count(len(samples), window)).astype(int)
    return np.stack([samples[start : start + window] for start in starts])


def as_students(logits: np.ndarray, info: ModelInfo) -> np.ndarray:
    """Logits of independent probabilities -> logits of the student's kind."""
    if info.multilabel:
        return logits
    log_probabilities = -np.logaddexp(0, -logits)
    if not info.abstains:
        return log_probabilities
    return log_probabilities - np.log((1 - np.exp(logsumexp(log_probabilities, 1, keepdims=True))).clip(1e-4))


class Lessons:
    """Calling it draws a batch. Half of its spans are drawn evenly, and half for a class that the teacher hears."""

    def __init__(
        self,
        crops: Crops,
        spans: list[Span],
        length: int,
        logits: np.ndarray,
        others: np.ndarray,
        embedding: np.ndarray,
    ) -> None:
        self.crops, self.spans, self.length = crops, spans, length
        self.logits, self.embedding = np.hstack([logits, others]), embedding
        self._by_class = softmax(2 * np.log(expit(logits.astype(float)) + 1e-9), axis=0).cumsum(0).T.copy()
        self._quiet = np.flatnonzero(self.logits.max(1) < QUIET_LOGIT)
        self.windows, size = _window_count(length, crops.info.window_samples), crops.settings.batch_size
        self._has_labels = not any(clip.recording.is_model_labelled for clip in crops.clips)
        self._labelled_rows = size // 2 if self._has_labels else round(size * crops.synthetic_share)
        self._span_count = max(1, (size - self._labelled_rows) // self.windows)

    def adviser(self) -> StoredOpinions:
        return StoredOpinions(self.windows, self.logits.shape[1] - len(self._by_class), self.embedding.shape[1])

    def _choose(self, rng: np.random.Generator) -> int:
        if rng.random() < 0.5:
            return int(rng.integers(len(self.spans)))
        return int(self._by_class[rng.integers(len(self._by_class)), :-1].searchsorted(rng.random()))

    def _read(self, index: int, rng: np.random.Generator) -> np.ndarray:
        """Rolled in time, since the teacher has judged only this cut of the recording."""
        clip, start, _ = self.spans[index]
        return np.roll(clip.read(start, self.length), rng.integers(self.length))

    def _span(self, rng: np.random.Generator, mix: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        settings, parts = self.crops.settings, [self._choose(rng)]
        samples = self._read(parts[0], rng)
        if mix and rng.random() < MIXED * settings.mix:
            second = self._choose(rng)
            if (added := at_level(self._read(second, rng), samples, 10 ** rng.uniform(-0.4, 0.4))) is not None:
                samples, parts = samples + added, [*parts, second]
        if len(self._quiet) and rng.random() < settings.background:
            ratio = 10 ** (rng.uniform(*BACKGROUND_DB) / 20)
            if (added := at_level(self._read(rng.choice(self._quiet), rng), samples, ratio)) is not None:
                samples = samples + added
        return self.crops.regained(samples, rng), self.logits[parts].max(0), self.embedding[parts].mean(0)

    def _labelled(self, rng: np.random.Generator, mix: bool) -> tuple[np.ndarray, np.ndarray]:
        if self._has_labels:
            return self.crops.example(rng, True, mix)
        info = self.crops.info
        return synthetic_background(info.window_samples, info.sample_rate, rng), np.zeros(self.crops.target_shape)

    def __call__(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Lesson:
        info, examples = self.crops.info, [self._labelled(rng, mix) for _ in range(self._labelled_rows)]
        spans, logits, embeddings = zip(*(self._span(rng, mix) for _ in range(self._span_count)), strict=True)
        unknown = np.full(self.crops.target_shape, np.nan)
        examples += [(window, unknown) for span in spans for window in windows_of(span, info.window_samples)]
        own, others = np.split(np.array(logits), [len(info.labels)], axis=1)
        parts = *zip(*examples, strict=True), as_students(own, info), others, embeddings
        inputs, targets, *opinion = (torch.from_numpy(np.array(part, np.float32)) for part in parts)
        return Lesson(inputs, targets, Opinion(*opinion))
