"""The datamodule for classes of whole images, from class folders or a manifest."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fieldzoo.configs.image_classes import ImageClassData
from fieldzoo.datamodules.batches import Batch, Example
from fieldzoo.datamodules.folders import parts_and_folders
from fieldzoo.datamodules.images.augmentation import NO_BOXES, relit, warped
from fieldzoo.datamodules.images.background import synthetic_background
from fieldzoo.datamodules.images.datamodule import ImageDataModule
from fieldzoo.datamodules.images.pictures import Picture, boxed_picture
from fieldzoo.datamodules.manifests import (
    head_of,
    leave_out_unlisted,
    manifest_columns,
    only_manifest,
    read_manifest,
    refuse_other_labels,
)
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.images.classes import ImageRecord
from fieldzoo.runtime.images.decoding import as_input
from fieldzoo.runtime.inventory import IMAGE_SUFFIXES, IMAGES, VIDEO_SUFFIXES, Inventory
from fieldzoo.runtime.labels import clean_label, labels_in
from fieldzoo.runtime.tables.csv_files import find_header, read_table


class ImageClassDataModule(ImageDataModule):
    settings: ImageClassData
    splits_by_label = True

    def _from_manifest(self, path: Path) -> tuple[list[Picture], str]:
        return read_manifest(read_table(path, manifest_columns(self.settings)), self.settings, self.note, Picture)

    def _from_folder(self, inventory: Inventory) -> tuple[list[Picture], str]:
        root, paths = inventory.root, inventory.take(IMAGES)
        inventory.leave_out(inventory.with_suffix(VIDEO_SUFFIXES), "video: `fieldzoo frames` samples it")
        heads = {path: head_of(path) for path in inventory.with_suffix({".csv", ".tsv", ".txt"})}
        for path in [path for path, head in heads.items() if find_header(head, ImageRecord._fields[:4])]:
            inventory.leave_out([path], "fieldzoo's own results")
            del heads[path]
        columns = manifest_columns(self.settings)
        manifests = [path for path, head in heads.items() if path.parent == root and find_header(head, columns)]
        if manifest := only_manifest(inventory, manifests):
            pictures, grouping = self._from_manifest(manifest)
            leave_out_unlisted(inventory, paths, pictures, manifest)
            return pictures, grouping
        if not paths:
            raise FieldzooError(f"{root} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        names = {path: clean_label(own[0]) if own else "" for path, (_, own) in parts_and_folders(root, paths).items()}
        inventory.leave_out((path for path in paths if not names[path]), "in no class folder")
        pictures = [Picture(path, labels_in(names[path])) for path in paths if names[path]]
        for path, head in heads.items():
            refuse_other_labels(path, head, pictures or list(map(Picture, paths)))
        if not pictures:
            raise FieldzooError(
                f"{root} has no labels: it needs a folder for each class, or a CSV manifest "
                "(name its columns with data.path_column= and data.label_column=)"
            )
        return pictures, ""

    def read_root(self, inventory: Inventory) -> tuple[list[Picture], str, Inventory]:
        if inventory.is_folder:
            pictures, grouping = self._from_folder(inventory)
        elif inventory.root.suffix.lower() in IMAGE_SUFFIXES:
            raise FieldzooError(f"{inventory.root} is one image: data.root must be a folder or a CSV manifest")
        else:
            inventory.use([inventory.root])
            pictures, grouping = self._from_manifest(inventory.root)
        parts = parts_and_folders(inventory.folder, [picture.path for picture in pictures])
        for picture in pictures:
            picture.part = picture.part or parts.get(picture.path, ("", ()))[0]
        return pictures, grouping, inventory

    def _choose_scores(self) -> None:
        info, settings = self.info, self.settings
        counts = {len(picture.labels.intersection(info.labels)) for picture in self.items}
        info.multilabel = counts != {1} if settings.multilabel == "auto" else bool(settings.multilabel)
        if max(counts) > 1 and not info.multilabel:
            raise FieldzooError("some images have several labels, which needs data.multilabel=true")
        is_photographed = info.multilabel and 0 in counts
        if not is_photographed and len(info.labels) == 1:
            raise FieldzooError(f"'{info.labels[0]}' is the only class: add examples of background")
        info.has_background = is_photographed or settings.synthetic_background
        if not is_photographed:
            self.note("The data has no background, so the model may take any other photo for one of its classes.")

    def prepare_items(self) -> None:
        is_new = not self.info.labels
        found = Counter(sorted(label for picture in self.items for label in picture.labels))
        self.resolve_labels(found, others_are="count as no class")
        if is_new:
            self._choose_scores()
        if not self.info.multilabel:  # each image must then have one of the classes
            counts = {picture: len(picture.labels.intersection(self.info.labels)) for picture in self.items}
            self.leave_out([picture for picture, count in counts.items() if not count], "none of the classes")
        self.prepare_pictures()

    def targets(self, picture: Picture) -> np.ndarray:
        return np.array([label in picture.labels for label in self.info.labels], np.float32)

    def examples(self, items: list[Picture]) -> Iterator[Example]:
        return ((item, as_input(self.pixels(item)[None])[0], self.targets(item)) for item in items)

    def picture(self, item: Picture, label: str = "") -> Image.Image:
        return boxed_picture(item)

    def index_training(self) -> None:
        """Each class is drawn equally often, and so is background."""
        members: dict[str, list[Picture]] = {}
        for picture in self.training:
            for label in picture.labels.intersection(self.info.labels) or {""}:
                members.setdefault(label, []).append(picture)
        self._by_class = [members[label] for label in sorted(members)]

    def _example(self, rng: np.random.Generator, augment: bool) -> tuple[np.ndarray, np.ndarray]:
        if augment and self.generates_next(rng):
            pixels, targets = synthetic_background(self.side, rng), np.zeros(len(self.info.labels), np.float32)
        else:
            members = self._by_class[rng.integers(len(self._by_class))]
            picture = members[rng.integers(len(members))]
            pixels = self.pixels(picture)
            targets = self.targets(picture) if picture.soft_targets is None else picture.soft_targets
        return warped(pixels, NO_BOXES, self.settings, rng)[0] if augment else pixels, targets

    def draw(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        pixels, targets = zip(*(self._example(rng, augment) for _ in range(self.settings.batch_size)), strict=True)
        batch = torch.from_numpy(as_input(np.stack(pixels)))
        return relit(batch, self.settings, rng) if augment else batch, torch.from_numpy(np.stack(targets))
