"""What the datamodules of images share: the cache of pixels, copies, and splits that respect videos."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from fieldzoo.configs.detection import ImageData
from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.cache import cache_folder, load_arrays, store_arrays
from fieldzoo.datamodules.images.copies import find_likenesses, thumbnail
from fieldzoo.datamodules.images.pictures import Picture
from fieldzoo.datamodules.images.videos import Videos, original_name
from fieldzoo.datamodules.items import group_by_path, prepare_all
from fieldzoo.runtime.images.decoding import Letterbox, read_image

SYNTHETIC = 0.08  # the fraction of the training images that are generated


class ImageDataModule(DataModule[Picture]):
    settings: ImageData
    splits_by_label = False  # whether each label needs validation pictures of its own

    @property
    def side(self) -> int:
        return self.info.input_shape[-1]

    def check_picture(self, picture: Picture) -> None:
        """Called once the picture's size is known."""

    def generates_next(self, rng: np.random.Generator) -> bool:
        """Whether the next training image is to be a generated one, which holds no class."""
        return self.info.has_background and rng.random() < SYNTHETIC * self.settings.synthetic_background

    def _cache(self, digest: str) -> Path:
        return cache_folder() / f"{digest}-{self.side}.npz"

    def _prepare(self, picture: Picture) -> None:
        if not (stored := load_arrays(self._cache(picture.digest), "pixels", "thumbnail", "size")):
            frame = read_image(picture.path, self.side)
            pixels = Letterbox(frame.size, self.side).pixels(frame.image)
            stored = {"pixels": pixels, "thumbnail": thumbnail(frame.image), "size": np.array(frame.size)}
            store_arrays(self._cache(picture.digest), **stored)
        self._thumbnails[picture.digest], picture.size = stored["thumbnail"], tuple(stored["size"].tolist())
        self.check_picture(picture)

    def pixels(self, picture: Picture) -> np.ndarray:
        """uint8 [side, side, 3], letterboxed"""
        with np.load(self._cache(picture.digest)) as stored:
            return stored["pixels"]

    def prepare_pictures(self) -> None:
        """Cache their pixels, account for the files, and give the pictures their groups."""
        self._thumbnails: dict[str, np.ndarray] = {}
        prepare_all(self.items, self._prepare)
        self.account_for_files("neither images nor labels that are in use")
        from_columns = {picture: picture.group for picture in self.items if picture.group}
        self._videos = Videos(self.items, self._thumbnails, self._find_copies(), self.splits_by_label)
        if self._videos.interleaved:
            self.note(
                f"{self._videos.interleaved} validation images lie between training frames of the same video, "
                "so they are split anew."
            )
        for picture, group in from_columns.items():
            picture.group = group
        for number, inventory in enumerate(self.inventories):
            if not self.groupings[number] and self.settings.group is not None:
                own = [picture for picture in self.items if picture.source == number]
                self.groupings[number] = group_by_path(own, inventory.folder, self.settings.group)
            self.groupings[number] = self.groupings[number] or self._videos.description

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
        """Of a video that was cut, the last block is held out, since it has only one edge."""
        blocks = [picture for picture in items if picture.group in self._videos.last_blocks]
        if not (blocks and self.settings.val_fraction) or len(blocks) == len(items):
            return super()._carve(items)
        covered = {label for picture in blocks for label in picture.labels or {""}}
        rest = [picture for picture in items if self.splits_by_label and covered.isdisjoint(picture.labels or {""})]
        return blocks + super()._carve(rest)

    def _keep_apart(self) -> None:
        tested = (picture for picture in self.items if picture.part == "test")
        close = self._videos.beside({*self.validation, *tested}).intersection(self.training)
        if 0 < len(close) < len(self.training):
            self.note(f"{len(close)} frames are left out, as a gap between training and what is held out.")
            self.training = [picture for picture in self.training if picture not in close]
