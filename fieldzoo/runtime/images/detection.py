"""From images and video to boxes."""

from collections.abc import Iterable, Iterator

import numpy as np

from fieldzoo.runtime.images.analysis import FrameAnalysis
from fieldzoo.runtime.images.box_results import BoxResults
from fieldzoo.runtime.images.boxes import BoxRecord, box_records, suppress, voted
from fieldzoo.runtime.images.decoding import Frame, Letterbox
from fieldzoo.runtime.images.yolo_results import YoloResults
from fieldzoo.runtime.results import Results


class DetectionAnalysis(FrameAnalysis):
    columns = BoxRecord._fields
    formats = ("csv", "yolo")
    own_settings = (*FrameAnalysis.own_settings, "interval_s", "pictures")

    def why_unused(self, name: str) -> str | None:
        if name in ("interval_s", "pictures", "every_s") and self.settings.format == "yolo":
            return "format=yolo writes only the labels of still images"
        return super().why_unused(name)

    def detect(self, frame: Frame) -> np.ndarray:
        """[boxes, 6]: class, score, corners in pixels of the original image"""
        letterbox, threshold = Letterbox(frame.size, self.side), self.settings.threshold
        boxes, scores = self.model.infer(self.as_batch(frame))
        found = suppress(boxes[0], scores[0], self.info.thresholds if threshold is None else [threshold])
        found[:, 2:] = letterbox.to_original(voted(found, boxes[0], scores[0]))
        is_reported = np.array([label in self.names for label in self.info.labels])[found[:, 0].astype(int)]
        return found[is_reported & (found[:, 4:] > found[:, 2:4]).all(axis=1)]  # a box on the padding has no size

    def block(self, frame: Frame) -> np.ndarray:
        """The first row holds the frame's number, time and size, so that a frame with no box is recorded too."""
        return np.vstack([[frame.number, frame.time_s, *frame.size, 0, 0], self.detect(frame)])

    def records(self, name: str, blocks: Iterable[np.ndarray]) -> Iterator[BoxRecord]:
        names = [self.names.get(label, "") for label in self.info.labels]
        for block in blocks:
            yield from box_records(name, int(block[0, 0]), float(block[0, 1]), block[1:], names)

    def results_class(self) -> type[Results]:
        return YoloResults if self.settings.format == "yolo" else BoxResults
