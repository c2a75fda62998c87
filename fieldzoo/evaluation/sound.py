"""Results on sound: by clip, and on annotated recordings by event."""

import math
from itertools import groupby
from typing import Any

import numpy as np

from fieldzoo.datamodules.sound.clips import Clip
from fieldzoo.datamodules.sound.datamodule import SoundDataModule
from fieldzoo.datamodules.sound.pictures import spectrogram_picture
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.evaluation.classification import THRESHOLDS, ClassOutcome
from fieldzoo.evaluation.outcome import Sound, measured
from fieldzoo.runtime.analysis import batched
from fieldzoo.runtime.decisions import names_a_class
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.runtime.sound.analysis import SoundAnalysis
from fieldzoo.runtime.sound.clip_files import as_wav

UNIT_S = 5  # a long annotated recording is scored in stretches of this length, since as a whole it holds everything


class SoundOutcome(ClassOutcome):
    """A clip's score is the highest of its windows where scores are independent, and otherwise their mean.

    A clip in which `predict` would report nothing is a miss, whichever class has the best mean.
    """

    def __init__(self, model: Predictor, data: SoundDataModule, recordings: list[Recording]) -> None:
        info, analysis, clips = model.info, SoundAnalysis(model), data.clips_in(recordings)
        pieces = ((clip, piece) for clip in clips for piece in data.segments(clip))
        rows = (
            (clip, row)
            for batch in batched(pieces, 16)
            for (clip, _), row in zip(batch, analysis.score([piece for _, piece in batch]), strict=True)
        )
        # For each clip, [windows, 2 + classes]: first sample, end sample, scores.
        self._windows = {clip: np.stack([row for _, row in own]) for clip, own in groupby(rows, lambda pair: pair[0])}
        self._units: list[tuple[Clip, int, int]] = []
        scores, truth, unit = [], [], UNIT_S * info.sample_rate
        for clip, windows in self._windows.items():
            is_long = clip.is_annotated and info.multilabel and clip.end - clip.start > 2 * unit
            edges: Any = np.flatnonzero(np.diff((windows[:, 0] - clip.start) // unit)) + 1 if is_long else []
            for part in np.split(windows, edges):
                start, end = (int(part[0, 0]), int(part[-1, 1])) if is_long else (clip.start, clip.end)
                self._units.append((clip, start, end))
                own = part[:, 2:]
                scores.append(own.max(axis=0) if info.multilabel else own.mean(axis=0) * names_a_class(own).any())
                truth.append(
                    clip.targets(start, end, len(info.labels))
                    if info.multilabel
                    else clip.window_targets(start, end, info)
                )
        super().__init__(info, [clip.recording for clip, _, _ in self._units], np.array(scores), np.array(truth))
        self._hours = np.array([clip.end - clip.start for clip in self._windows]) / info.sample_rate / 3600
        self._has_events = info.multilabel and any(clip.is_annotated for clip in clips)

    def _event_counts(self, kind: int, threshold: float) -> np.ndarray:
        """[clips, 3]: events, events under a detection, and runs of detections that touch no event"""
        counts = []
        for clip, windows in self._windows.items():
            events = clip.events[clip.events[:, 2] == kind]
            fired = windows[windows[:, 2 + kind] >= threshold]
            touching = (fired[:, :1] < events[:, 1]) & (fired[:, 1:2] > events[:, 0])  # [detections, events]
            false = fired[~touching.any(axis=1)]
            alarms = (false[1:, 0] > false[:-1, 1]).sum() + (len(false) > 0)
            counts.append([len(events), touching.any(axis=0).sum(), alarms])
        return np.array(counts)

    def thresholds_for(self, false_alarms_per_hour: float) -> list[float | None]:
        """For each class, the lowest threshold from which on its false alarms stay within the rate."""
        if not self._has_events:
            return super().thresholds_for(false_alarms_per_hour)
        chosen: list[float | None] = []
        for kind in range(len(self.info.labels)):
            lowest = 1.0
            for threshold in [0.9999, 0.999, 0.99, 0.98, 0.97, *THRESHOLDS[::-1].tolist()]:
                if self._event_counts(kind, threshold)[:, 2].sum() > false_alarms_per_hour * self._hours.sum():
                    break
                lowest = threshold
            chosen.append(lowest)
        return chosen

    def details(self, thresholds: list[float]) -> dict[str, Any]:
        details = super().details(thresholds)
        if not self._has_events:
            return details
        counts = np.array([self._event_counts(kind, threshold) for kind, threshold in enumerate(thresholds)])
        hours = float(self._hours.sum())
        for figures, (events, found, alarms) in zip(
            details["classes"].values(), counts.sum(axis=1).tolist(), strict=True
        ):
            figures |= {"events": events, "event_recall": found / events if events else None}
            figures["false_alarms_per_hour"] = alarms / hours
        # Each unit carries an equal share of its clip's totals, so that resampling units resamples clips.
        number = {clip: index for index, clip in enumerate(self._windows)}
        clip_of = np.array([number[clip] for clip, _, _ in self._units])
        shares = (np.column_stack([counts.sum(axis=0), self._hours]) / np.bincount(clip_of)[:, None])[clip_of]
        for name, (above, below, top) in {"event_recall": (1, 0, 1), "false_alarms_per_hour": (2, 3, None)}.items():

            def ratio(weights: np.ndarray, above: int = above, below: int = below) -> float:
                return float(weights @ shares[:, above] / total) if (total := weights @ shares[:, below]) else math.nan

            details |= {name: measured(ratio(np.ones(len(shares)))), f"{name}_interval": self.interval(ratio, top)}
        return details | {"events": int(counts[..., 0].sum()), "hours": hours}

    def _excerpt(self, unit: int) -> tuple[Clip, int, int]:
        """Of a long unit, the part around its highest score."""
        (clip, start, end), length = self._units[unit], UNIT_S * self.info.sample_rate
        windows = self._windows[clip][(self._windows[clip][:, 0] >= start) & (self._windows[clip][:, 0] < end)]
        centre = windows[windows[:, 2:].max(1).argmax(), :2].mean() if len(windows) else start
        first = int(max(start, min(centre - length / 2, end - length)))
        return clip, first, min(end, first + length)

    def _show(self, unit: int) -> tuple[str, Any, Sound]:
        (clip, start, end), rate = self._excerpt(unit), self.info.sample_rate
        samples = clip.read(start, end - start)
        sound = Sound(as_wav(0.7 * samples / max(np.abs(samples).max(), 1e-4), rate), start / rate, end / rate, rate)
        return clip.recording.path.name, spectrogram_picture(clip, start, end, rate), sound
