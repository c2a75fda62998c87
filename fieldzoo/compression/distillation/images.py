"""Courses on images: the teacher's scores or boxes become the targets of the task's own loss."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldzoo.compression.distillation.course import Course
from fieldzoo.compression.distillation.loss import Adviser
from fieldzoo.configs.compression import LossWeights
from fieldzoo.datamodules.images.classes import ImageClassDataModule
from fieldzoo.datamodules.images.detection import DetectionDataModule
from fieldzoo.datamodules.images.pictures import Box, Picture
from fieldzoo.datamodules.items import prepare_all
from fieldzoo.runtime.images.decoding import read_image
from fieldzoo.runtime.inventory import IMAGES


class ImageCourse(Course):
    kind, item, stored = IMAGES, Picture, ("block",)

    def ask(self, path: Path) -> dict[str, np.ndarray]:
        frame = read_image(path, self.teacher.info.input_shape[-1])
        return {"block": self.teacher.analysis().block(frame)}  # type: ignore[attr-defined]


def _teachers_share(weights: LossWeights) -> float:
    return weights.output / (weights.output + weights.task or 1)


class ImageClassCourse(ImageCourse):
    data: ImageClassDataModule

    def _scores(self, picture: Picture, classes: list[str]) -> np.ndarray:
        return self.outputs(picture)["block"][0, 2:][[self.columns[name] for name in classes]].astype(np.float32)

    def label(self, item: Picture) -> None:
        scores = self._scores(item, classes := list(self.columns))
        is_exclusive = not self.teacher.info.multilabel or self.settings.scores == "softmax"
        named = (scores == scores.max()) & (scores.sum() >= 0.5) if is_exclusive else scores >= 0.5
        item.labels = {classes[index] for index in np.flatnonzero(named)}

    def begin(self, weights: LossWeights) -> list[Adviser]:
        info = self.data.info

        def soften(picture: Picture) -> None:
            scores = self._scores(picture, info.labels)
            if not info.multilabel:
                scores = (scores + 1e-9) / max((scores + 1e-9).sum(), float(info.abstains))
            share = 1 if picture.is_model_labelled else _teachers_share(weights)
            picture.soft_targets = share * scores + (1 - share) * self.data.targets(picture)

        prepare_all(self.data.training, soften)
        return []


class BoxCourse(ImageCourse):
    data: DetectionDataModule
    finds_boxes = True

    def label(self, item: Picture) -> None:
        names = {column: name for name, column in self.columns.items()}
        found = self.outputs(item)["block"][1:].tolist()
        item.boxes = [Box(names[kind], tuple(corners)) for kind, _, *corners in found if kind in names]
        item.labels = {box.label for box in item.boxes}

    def begin(self, weights: LossWeights) -> list[Adviser]:
        """Some of the draws of a labelled picture get the teacher's boxes in place of its own."""
        labelled = [picture for picture in self.data.training if not picture.is_model_labelled]
        prepare_all(twins := list(map(replace, labelled)), self.label)
        unlabelled = [picture for picture in self.data.training if picture.is_model_labelled]
        tenths = round(10 * _teachers_share(weights))
        self.data.draw_from(unlabelled * 10 + twins * tenths + labelled * (10 - tenths))
        return []
