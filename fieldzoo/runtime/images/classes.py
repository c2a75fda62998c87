"""From images and video to the class of each frame."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fieldzoo.runtime.images.analysis import FrameAnalysis
from fieldzoo.runtime.images.decoding import Frame


class ImageRecord(NamedTuple):
    file: str
    frame: int
    label: str
    score: float
    time_s: float = 0.0


class ImageClassAnalysis(FrameAnalysis):
    columns = ImageRecord._fields

    def block(self, frame: Frame) -> np.ndarray:
        """[1, 2 + classes]: the frame's number, its time, and its scores"""
        return np.array([[frame.number, frame.time_s, *self.model.infer(self.as_batch(frame))[0][0].tolist()]])

    def records(self, name: str, blocks: Iterable[np.ndarray]) -> Iterator[ImageRecord]:
        for block in blocks:
            for _, label, score in self.passing(block[:, 2:]):
                yield ImageRecord(name, int(block[0, 0]), label, score, float(block[0, 1]))

    def caveats(self) -> list[str]:
        if self.info.has_background:
            return []
        return ["This model was trained with no background, so it takes any image for one of its classes."]
