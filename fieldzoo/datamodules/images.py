"""The datamodule for detection."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.cluster.vq import kmeans

from fieldzoo.datamodules.base import Batch, Data, cache_folder
from fieldzoo.datamodules.boxes import Box, BoxReader, Picture
from fieldzoo.datamodules.image_augmentation import collage, relit, warped
from fieldzoo.datamodules.items import group_by_path, prepare_all, read_classes
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import atomic
from fieldzoo.runtime.images import PADDING_GREY, Letterbox, as_input, read_image
from fieldzoo.runtime.metadata import ModelInfo


def _sequence_and_number(path: Path) -> tuple[str, int]:
    """`pen2_000120.jpg` is frame 120 of `pen2_`. Roboflow's `_jpg.rf.<hash>` ending is not part of the name."""
    stem = re.sub(r"_[a-zA-Z]+\.rf\.\w+$", "", path.stem)
    match = re.fullmatch(r"(.*?)(\d+)(\D*)", stem)
    return (f"{path.parent}/{match[1]}", int(match[2])) if match else (f"{path.parent}/{stem}", 0)


class ImageData(Data[Picture]):
    def __init__(self, settings: dict[str, Any], info: ModelInfo) -> None:
        super().__init__(settings, info)
        self.side = info.input_shape[-1]
        reader = BoxReader(self.root, self.note)
        self.items = reader.read(info.labels or (settings["classes"] and read_classes(settings["classes"], self.root)))
        present = {label for picture in self.items for label in picture.labels}
        self.settle_labels([name for name in reader.names if name in present] or sorted(present))
        info.multilabel = info.has_background = True
        self._clipped: list[Box] = []
        prepare_all(self.items, self._prepare)
        if self._clipped:
            self.note(f"{len(self._clipped)} boxes reach outside their image and are clipped.")
        self.grouping = "sequence of numbered frames"
        for picture in self.items:
            picture.group = _sequence_and_number(picture.path)[0]
        if settings["group"] is not None:
            self.grouping = group_by_path(self.items, reader.root, settings["group"])
        elif self._has_one_sequence():
            self._group_into_blocks()

    def _has_one_sequence(self) -> bool:
        """Or has sequences that the data set itself divides between its parts."""
        places = {(picture.group, picture.part) for picture in self.items}
        return sum(part != "test" for _, part in places) == 1 or len(places) > len(dict(places))

    def _group_into_blocks(self) -> None:
        """One sequence cannot be split by sequence, so it is cut into runs of neighbouring frames."""
        self.grouping = "block of neighbouring frames"
        for part in {picture.part for picture in self.items}:
            ordered = sorted((p for p in self.items if p.part == part), key=lambda p: _sequence_and_number(p.path))
            for position, picture in enumerate(ordered):
                picture.group = f"{part}-{position * 6 // len(ordered)}"

    def _carve(self, items: list[Picture]) -> list[Picture]:
        if self.grouping.startswith("block") and self.settings["val_fraction"] and len({p.group for p in items}) > 1:
            last = max(picture.group for picture in items)  # at the end, it has only one edge
            return [picture for picture in items if picture.group == last]
        return super()._carve(items)

    def _cache(self, picture: Picture) -> Path:
        return cache_folder() / f"{picture.digest}-{self.side}.npz"

    def _prepare(self, picture: Picture) -> None:
        """Cache the letterboxed image, and bring the boxes to pixels of the upright original."""
        if not (cache := self._cache(picture)).exists():
            frame = read_image(picture.path, self.side)
            with atomic(cache) as scratch:
                np.savez(scratch, pixels=Letterbox(frame.size, self.side).pixels(frame.image), size=frame.size)
        with np.load(cache) as stored:
            width, height = picture.size = tuple(stored["size"].tolist())
        if width != height and picture.extent == (height, width):
            raise FieldzooError(f"its labels were drawn at {height} x {width}, without its EXIF rotation")
        scale = np.tile(np.divide(picture.size, picture.extent or picture.size), 2)
        boxes = []
        for box in picture.boxes:
            corners = np.multiply(box.corners, scale)
            inside = corners.clip(0, picture.size * 2)
            if np.abs(inside - corners).max() > 1:
                self._clipped.append(box)
            if (inside[2:] > inside[:2]).all():
                boxes.append(Box(box.label, tuple(inside.tolist())))
        picture.boxes = boxes

    def truth(self, picture: Picture) -> np.ndarray:
        """[boxes, 5]: class, and corners in the original"""
        labels = self.info.labels
        return np.array(
            [[labels.index(label), *corners] for label, corners in picture.boxes if label in labels]
        ).reshape(-1, 5)

    def pixels(self, picture: Picture) -> np.ndarray:
        with np.load(self._cache(picture)) as stored:
            pixels = stored["pixels"]
        for box in picture.boxes:
            if not box.label:  # neither an example nor background
                x1, y1, x2, y2 = Letterbox(picture.size, self.side).to_square(np.array(box.corners)).round().astype(int)
                pixels[y1:y2, x1:x2] = PADDING_GREY
        return pixels

    def _square_truth(self, picture: Picture) -> np.ndarray:
        truth = self.truth(picture)
        truth[:, 1:] = Letterbox(picture.size, self.side).to_square(truth[:, 1:])
        return truth

    def examples(self, items: list[Picture]) -> Iterator[tuple[Picture, np.ndarray, np.ndarray]]:
        return ((item, as_input(self.pixels(item)[None])[0], self._square_truth(item)) for item in items)

    def anchors(self) -> torch.Tensor:
        """[scale, 3, 2]: k-means over the logarithms of the training boxes' sizes, the largest first"""
        boxes = np.concatenate([self._square_truth(picture) for picture in self.training])
        rng = np.random.default_rng(0)
        sizes = np.log(rng.choice(boxes[:, 3:] - boxes[:, 1:3], 2000).clip(2)) + rng.normal(0, 0.1, (2000, 2))
        centres = np.resize(kmeans(sizes, 9, iter=5, seed=0)[0], (9, 2))
        return torch.tensor(np.exp(centres[np.argsort(-centres.sum(axis=1))]), dtype=torch.float32).view(3, 3, 2)

    def draw(self, rng: np.random.Generator, augment: bool = True) -> Batch:
        def example() -> tuple[np.ndarray, np.ndarray]:
            picture = self.training[rng.integers(len(self.training))]
            plain = self.pixels(picture), self._square_truth(picture)
            return warped(*plain, self.settings, rng) if augment else plain

        images, targets = [], []
        for position in range(self.settings["batch_size"]):
            pixels, truth = example()
            if augment and rng.random() < self.settings["collage"]:
                pixels, truth = collage((pixels, truth), example(), rng)
            images.append(pixels)
            targets.append(np.column_stack([np.full(len(truth), position), truth]))
        batch = torch.from_numpy(as_input(np.stack(images)))
        return relit(batch, self.settings, rng) if augment else batch, torch.from_numpy(np.concatenate(targets)).float()
