"""What a torch model and an export have in common: from users' files and arrays to records."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fieldzoo.configs.commands import Predict
from fieldzoo.runtime.analysis import DEFAULTS, Analysis, empty_summary
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.tasks import TASKS

log = logging.getLogger(__name__)
# Checking takes longer than a small model does, so it is done once for each set of values.
_checked = lru_cache(64, typed=True)(Predict)


class Predictor:
    info: ModelInfo

    @classmethod
    def described_by(cls, info: ModelInfo) -> "Predictor":
        """One with no graph, which can only tell about itself."""
        predictor = cls()
        predictor.info = info
        return predictor

    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Run the graph on a float32 batch: `[probabilities]`, or `[boxes, scores]` for a detector."""
        raise NotImplementedError

    @property
    def labels(self) -> list[str]:
        return self.info.labels

    def embed(self, source: Any, sample_rate: int | None = None) -> Any:
        raise FieldzooError("an export gives only scores: embed needs the model file that it was made from")

    def analysis(self, settings: Predict = DEFAULTS, sample_rate: int | None = None) -> Analysis:
        return TASKS[self.info.task].load("analysis")(self, settings, sample_rate)

    def predict(
        self,
        source: Any,
        sample_rate: int | None = None,
        *,
        threshold: float | None = None,
        overlap_s: float | None = None,
        merge: bool = False,
        channel: int | None = None,
        every_s: float | None = None,
        classes: Iterable[str] | str | Path | None = None,
        names: str | Path | None = None,
    ) -> list[Any]:
        """Return the detections in `source` as named tuples, with the columns of the command's CSV.

        Args:
            source: A file, a folder, a list of paths, or an array: sound, a uint8 image `[height, width, 3]`, or rows
                of features.
            sample_rate: The rate of sound that is given as an array.
            threshold: In place of the model's own. 0 gives every score.
            overlap_s: Seconds by which windows of sound overlap.
            merge: Join a label's detections in sound that touch.
            channel: The channel of sound to use, from 1, in place of their average.
            every_s: Seconds between the frames of a video that are analysed.
            classes: Those to report: a list, or a file with one on each line.
            names: A file with lines such as `Parus major_Great Tit`, to report common names.
        """
        settings = _checked(threshold=threshold, overlap_s=overlap_s, merge=merge, channel=channel, every_s=every_s)
        if classes is not None:
            settings = replace(settings, classes=str(classes) if isinstance(classes, str | Path) else list(classes))
        if names is not None:
            settings = replace(settings, names=str(names))
        analysis, records = self.analysis(settings, sample_rate), list[Any]()
        analysis.refuse_unused_settings()
        for name, item in analysis.sources(source):
            summary = empty_summary()
            try:
                records += analysis.records(name, analysis.blocks(item, summary))
            except FieldzooError as error:
                summary.update(problem=str(error), failed=True)
            problem = summary["problem"]
            message = f"{name}: {problem}" if name and name not in problem else problem
            if summary["failed"]:
                raise FieldzooError(message)
            if problem:
                log.warning(message)
        return records
