"""The datamodule for detection."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.cluster.vq import kmeans

from fieldzoo.datamodules.base import Batch, Data
from fieldzoo.datamodules.cache import cache_folder, load_arrays, store_arrays
from fieldzoo.datamodules.images.augmentation import collage, relit, warped
from fieldzoo.datamodules.images.copies import find_likenesses, thumbnail
from fieldzoo.datamodules.images.layouts import image_inventory, read_pictures
from fieldzoo.datamodules.images.pictures import Box, Picture
from fieldzoo.datamodules.images.videos import Videos, original_name
from fieldzoo.datamodules.items import group_by_path, prepare_all
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.images import PADDING_GREY, Letterbox, as_input, read_image
from fieldzoo.runtime.metadata import ModelInfo


class ImageData(Data[Picture]):
    def __init__(self, settings: dict[str, Any], info: ModelInfo) -> None:
        super().__init__(settings, info)
        self.side, self.inventory = info.input_shape[-1], image_inventory(self.inventory)
        self.items, names = read_pictures(self.inventory, self.root, self.named)
        counts = Counter(box.label for picture in self.items for box in picture.boxes)
        if unnamed := counts.pop("", 0):
            self.note(f"{unnamed} boxes have no label or mark a crowd; they are greyed out, and not scored.")
        order = [name for name in names if name in counts] or sorted(counts)
        self.settle_labels(Counter({name: counts[name] for name in order}), others_are="count as background")
        info.multilabel = info.has_background = True
        self._clipped: list[Box] = []
        self._thumbnails: dict[str, np.ndarray] = {}
        prepare_all(self.items, self._prepare)
        if self._clipped:
            self.note(f"{len(self._clipped)} boxes reach outside their image and are clipped.")
        self.account_for_files("neither images nor labels that are in use")
        self._videos = Videos(self.items, self._thumbnails, self._find_copies())
        if self._videos.interleaved:
            self.note(
                f"{self._videos.interleaved} validation images lie between training frames of the same video, "
                "so they are split anew."
            )
        self.grouping = self._videos.description
        if settings["group"] is not None:
            self.grouping = group_by_path(self.items, self.inventory.root, settings["group"])

    def _find_copies(self) -> np.ndarray:
        """Among these and, if they are still cached, those that the model has met. Return the pairs that are alike."""
        for digest in {digest for side in self.info.split.values() for digest in side} - set(self._thumbnails):
            if stored := load_arrays(self._cache(digest), "thumbnail"):
                self._thumbnails[digest] = stored["thumbnail"]
        digests = [picture.digest for picture in self.items]
        digests += sorted(set(self._thumbnails) - set(digests))
        found = find_likenesses(np.stack([self._thumbnails[digest] for digest in digests]))
        copies: dict[str, set[str]] = defaultdict(set)
        for first, second in found.copies.tolist():
            copies[digests[first]].add(digests[second])
            copies[digests[second]].add(digests[first])
        for picture in self.items:
            picture.copies = copies[picture.digest] - {picture.digest}
            picture.original = original_name(picture.path) if ".rf." in picture.path.name else ""
        return found.alike[(found.alike < len(self.items)).all(axis=1)]

    def _carve(self, items: list[Picture]) -> list[Picture]:
        if self.settings["val_fraction"] and len({picture.group for picture in items}) > 1:
            last = self._videos.last_block  # at the end, it has only one edge
            if block := [picture for picture in items if last and picture.group == last]:
                return block
        return super()._carve(items)

    def _keep_apart(self) -> None:
        tested = (picture for picture in self.items if picture.part == "test")
        close = self._videos.beside({*self.validation, *tested}).intersection(self.training)
        if 0 < len(close) < len(self.training):
            self.note(f"{len(close)} frames are left out, as a gap between training and what is held out.")
            self.training = [picture for picture in self.training if picture not in close]

    def _cache(self, digest: str) -> Path:
        return cache_folder() / f"{digest}-{self.side}.npz"

    def _prepare(self, picture: Picture) -> None:
        """Cache the letterboxed image, and bring the boxes to pixels of the upright original."""
        if not (stored := load_arrays(self._cache(picture.digest), "pixels", "thumbnail", "size")):
            frame = read_image(picture.path, self.side)
            pixels = Letterbox(frame.size, self.side).pixels(frame.image)
            stored = {"pixels": pixels, "thumbnail": thumbnail(frame.image), "size": np.array(frame.size)}
            store_arrays(self._cache(picture.digest), **stored)
        self._thumbnails[picture.digest] = stored["thumbnail"]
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
                boxes.append(box._replace(corners=tuple(inside.tolist())))
        picture.boxes = boxes

    def truth(self, picture: Picture, difficult: bool | None = None) -> np.ndarray:
        """[boxes, 5]: class, and corners in the original. Of all boxes, or of those that are `difficult` or not."""
        labels = self.info.labels
        boxes = (box for box in picture.boxes if box.label in labels and difficult in (None, box.difficult))
        return np.array([[labels.index(box.label), *box.corners] for box in boxes]).reshape(-1, 5)

    def pixels(self, picture: Picture) -> np.ndarray:
        with np.load(self._cache(picture.digest)) as stored:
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
