"""The course on sound: what a teacher hears in each span of each recording."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit

from fieldzoo.compression.distillation.course import Course
from fieldzoo.compression.distillation.lessons import Lessons, Span, windows_of
from fieldzoo.compression.distillation.loss import Adviser
from fieldzoo.compression.distillation.probe import corrected
from fieldzoo.configs.compression import LossWeights
from fieldzoo.datamodules.items import prepare_all
from fieldzoo.datamodules.sound.datamodule import SoundDataModule
from fieldzoo.datamodules.sound.recording import Event, Recording
from fieldzoo.runtime.analysis import batched
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.inventory import SOUND
from fieldzoo.runtime.sound.decoding import AudioStream
from fieldzoo.runtime.sound.segments import segment
from fieldzoo.zoo.model import ZooModel

OTHER_CLASSES = 256  # of the teacher's further classes, the student also learns this many: the most active
SUREST = 1e-7  # no probability comes nearer to 0 or 1


class SoundCourse(Course):
    """A span is as long as the longer of the two models' windows, and the shorter window covers it in pieces."""

    kind, item, stored, grouping = SOUND, Recording, ("times", "logits", "embedding"), "recording"
    data: SoundDataModule

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        infos = self.teacher.info, self.data.info
        if self.data.info.segmenter != "windows":
            raise FieldzooError(f"a student that cuts out {self.data.info.segmenter} needs teacher.live=true")
        self.span_s = max(info.window_samples / info.sample_rate for info in infos)
        self.digest += f"-{self.span_s:.4f}-{self.data.settings.channel or 0}"
        self.learns_new_classes = bool(isinstance(self.teacher, ZooModel) or self.settings.embedding)
        self._embedding_lock = threading.Lock()
        self._seconds: dict[Recording, float] = {}

    def _hear(self, windows: np.ndarray) -> list[np.ndarray]:
        """Probabilities and embeddings."""
        outputs = self.teacher.infer(windows)
        if isinstance(self.teacher, ZooModel):
            with self._embedding_lock, torch.no_grad():  # it may put a hook on the network
                outputs.append(self.teacher.embed(torch.from_numpy(windows)).numpy())
        return [*outputs, np.zeros((len(windows), 0))][:2]

    def ask(self, path: Path) -> dict[str, np.ndarray]:
        rate, window = self.teacher.info.sample_rate, self.teacher.info.window_samples
        length = max(window, round(self.span_s * rate))
        spans = replace(self.teacher.info, window_samples=length, hop_samples=length, segmenter="windows")
        times, logits, embeddings = [], [], []
        for batch in batched(segment(AudioStream(path, rate, self.data.settings.channel), spans)):
            heard = self._hear(np.concatenate([windows_of(span.samples, window) for span in batch]))
            scores, embedding = (part.reshape(len(batch), len(part) // len(batch), part.shape[1]) for part in heard)
            times += [(span.start / rate, span.end / rate) for span in batch]
            logits.append(logit(scores.max(1).astype(float).clip(SUREST, 1 - SUREST)).astype(np.float16))
            embeddings.append(embedding.mean(1).astype(np.float32))
        if not times:
            raise FieldzooError("it holds no sound")
        return {"times": np.array(times), "logits": np.concatenate(logits), "embedding": np.concatenate(embeddings)}

    def label(self, item: Recording) -> None:
        outputs, names = self.outputs(item), list(self.columns)
        heard, times = np.argwhere(outputs["logits"][:, list(self.columns.values())] >= 0), outputs["times"].tolist()
        item.events = [Event(times[span][0], times[span][1], names[kind]) for span, kind in heard]
        item.labels, self._seconds[item] = {event.label for event in item.events}, float(outputs["times"][-1, 1])

    def room_for(self, labelled: list[Recording], left: int) -> int:
        """Lengths are known only once the files are read, so their number at most doubles at a time."""
        if not labelled:
            return 1
        heard = sum(map(self._seconds.__getitem__, labelled))
        wanted = np.ceil((self.settings.max_hours * 3600 / heard - 1) * len(labelled))
        return int(np.clip(wanted, 0, len(labelled)))

    def _other_columns(self) -> list[int]:
        activity = sum(expit(self.outputs(item)["logits"].astype(np.float32)).sum(0) for item in self.data.training)
        own = set(self.columns.values())
        return [column for column in np.argsort(-activity, kind="stable").tolist() if column not in own][:OTHER_CLASSES]

    def begin(self, weights: LossWeights) -> list[Adviser]:
        data, info = self.data, self.data.info
        prepare_all(data.training, self.outputs)  # type: ignore[arg-type]
        is_known = np.array([label in self.columns for label in info.labels])
        columns = [*(self.columns.get(label, 0) for label in info.labels), *self._other_columns()]
        spans, logits, embeddings, truth = [], [], [], []
        for item in data.training:
            outputs = self.outputs(item)
            edges = np.round(outputs["times"] * info.sample_rate).astype(int)
            for clip in data.clips[item]:  # what lies outside the clips may be damaged, or marked as unknown
                inside = np.flatnonzero((edges[:, 0] >= clip.start - 1) & (edges.mean(1) < clip.end))
                own = [Span(clip, max(start, clip.start), min(end, clip.end)) for start, end in edges[inside].tolist()]
                spans += own
                logits.append(outputs["logits"][inside][:, columns].astype(np.float32))
                embeddings.append(outputs["embedding"][inside])
                truth += [clip.window_targets(start, end, info) for _, start, end in own]
        if not spans:
            raise FieldzooError(f"no labelled stretch is as long as the teacher's {self.span_s:.3g} s")
        scores, others = np.split(np.concatenate(logits), [len(info.labels)], axis=1)
        embedding = np.concatenate(embeddings)
        embedding -= embedding.mean(0)
        embedding /= embedding.std() + 1e-9 if embedding.size else 1
        is_labelled = np.array([not span.clip.recording.is_model_labelled for span in spans])
        if is_labelled.any() and embedding.size:
            scores = corrected(scores, is_known, embedding, np.array(truth)[is_labelled], is_labelled)
        length = max(info.window_samples, round(self.span_s * info.sample_rate))
        data.replacement = lessons = Lessons(data.crops, spans, length, scores, others, embedding)
        return [lessons.adviser()]
