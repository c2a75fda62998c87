"""What the datamodules share: labels, the split, and a seeded stream of batches."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic

import numpy as np
import torch
from lightning import LightningDataModule
from platformdirs import user_cache_path
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from fieldzoo.datamodules import splits
from fieldzoo.datamodules.items import AnyItem, read_classes
from fieldzoo.runtime.errors import FieldzooError, check_choice, check_range, some
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.metadata import ModelInfo

log = logging.getLogger(__name__)
Batch = tuple[Tensor, Tensor]
Draw = Callable[[np.random.Generator], Batch]
# Settings that belong to one data set or one machine. A model stores them empty.
NOT_STORED = ("root", "classes", "unlabelled", "folds", "part")


def cache_folder() -> Path:
    return Path(os.environ.get("FIELDZOO_CACHE") or user_cache_path("fieldzoo"))


class _Batches(Dataset[Batch]):
    """A batch depends only on its seed, so workers, ranks and resumed runs need no shared state."""

    def __init__(self, draws: dict[int, Draw], per_epoch: int) -> None:
        self.draws, self.per_epoch = draws, per_epoch

    def __getitem__(self, seed: Any) -> Batch:
        *_, epoch, step = seed
        latest = max(first for first in self.draws if first <= epoch * self.per_epoch + step)
        return self.draws[latest](np.random.default_rng(seed))


class _Seeds(Sampler[tuple[int, ...]]):
    def __init__(self, seed: int, length: int) -> None:
        self.seed, self.length, self.epoch = seed, length, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        for step in range(self.length):
            yield self.seed, rank, self.epoch, step


class Data(LightningDataModule, Generic[AnyItem]):
    """Subclasses read `items` and draw batches. `info` is the model's; if it has no labels yet, it gets them."""

    items: list[AnyItem]
    grouping: str

    def __init__(self, settings: dict[str, Any], info: ModelInfo) -> None:
        super().__init__()
        if settings["root"] is None:
            raise FieldzooError("data.root= is missing: it names the folder or table with your data")
        check_range("data.val_fraction", settings["val_fraction"], 0, 0.9)
        for name in ("batch_size", "batches_per_epoch"):
            check_range(f"data.{name}", settings[name], 1, whole=True)
        self.settings, self.info, self.root = settings, info, existing(settings["root"])
        self.training: list[AnyItem] = []
        self.validation: list[AnyItem] = []
        self.notes: list[str] = []

    def draw(self, rng: np.random.Generator, augment: bool = True) -> Batch:
        raise NotImplementedError

    def examples(self, items: list[AnyItem]) -> Iterator[tuple[AnyItem, np.ndarray, np.ndarray]]:
        """Every input in the items as it is, with its targets."""
        raise NotImplementedError

    def index_training(self) -> None:
        """Get ready to draw from `self.training`."""

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            log.warning(message)

    def _refuse_near_misses(self, found: list[str], named: list[str]) -> None:
        """`Owl` beside `owl` would silently become a class of its own, or background."""
        spellings: dict[str, str] = {label.casefold().rstrip("."): label for label in named}
        for label in found:
            other = spellings.setdefault(label.casefold().rstrip("."), label)
            if other != label and label not in named and (other in named or not named):
                raise FieldzooError(
                    f"'{label}' and '{other}' look like one label: unify them, or list both in data.classes"
                )

    def settle_labels(self, found: list[str]) -> None:
        classes = self.settings["classes"]
        named = self.info.labels or ([] if classes is None else read_classes(classes, self.root))
        self._refuse_near_misses(found, named)
        if self.info.labels:
            if found and not set(found) & set(self.info.labels):
                raise FieldzooError(
                    f"the data's labels ({some(found)}) are none of the model's ({some(self.info.labels)})"
                )
            return
        self.info.labels = found if classes is None else named
        if not self.info.labels:
            raise FieldzooError(f"{self.root} holds no labelled examples")
        if missing := [label for label in self.info.labels if label not in found]:
            raise FieldzooError(f"data.classes names {some(missing)}, but the data has only {some(found, 40)}")

    def _candidates(self) -> list[AnyItem]:
        """All but a test part, and whatever shares a group or its content with it."""
        groups = splits.bundles(self.items)
        clear = [item for group in groups if all(item.part != "test" for item in group) for item in group]
        if lost := sum(item.part != "test" for item in self.items) - len(clear):
            self.note(f"{lost} files share their content or group with the test part, and are left out.")
        return clear

    def _carve(self, items: list[AnyItem]) -> list[AnyItem]:
        return splits.hold_out(items, self.info.labels, self.settings["val_fraction"], self.settings["split_seed"])

    def split(self, held_out: list[AnyItem] | None = None) -> None:
        """Hold out the given items; else what the model held out before; else the data's own part; else a new one."""
        items = self._candidates()
        trained, validated = (set(self.info.split.get(name, ())) for name in ("train", "validation"))
        if held_out is None:
            held_out = [item for item in items if item.digest in validated] or [i for i in items if i.part == "val"]
            unseen = [g for g in splits.bundles(items) if all(item.digest not in trained for item in g)]
            held_out = held_out or self._carve([item for group in unseen for item in group])
        chosen = set(held_out)
        self.training, self.validation = [], []
        for group in splits.bundles(items):
            held = not chosen.isdisjoint(group) and all(item.digest not in trained for item in group)
            (self.validation if held else self.training).extend(group)
        if not self.training:
            raise FieldzooError(f"{self.root} has nothing to train on outside its validation and test parts")
        in_training, in_validation = (
            {label for i in side for label in i.labels} for side in (self.training, self.validation)
        )
        if untrained := [label for label in self.info.labels if label not in in_training]:
            self.note(f"No training examples of: {some(untrained)}.")
        if not self.validation:
            self.note("Nothing is held out for validation, so accuracy is unmeasured.")
        elif rare := [label for label in self.info.labels if label not in in_validation]:
            self.note(f"Too rare to split, so not validated: {some(rare, 30)}.")
        self.index_training()

    def folds(self) -> dict[str, list[AnyItem]]:
        count = self.settings["folds"]
        if isinstance(count, int):
            check_range("data.folds", count, 2, whole=True)
        elif not all(item.fold for item in self.items):
            raise FieldzooError(f"data.folds={count} must be a number, or a column with a value in every row")
        count = count if isinstance(count, int) else None
        return splits.folds(self._candidates(), self.info.labels, count, self.settings["split_seed"])

    def unseen(self) -> tuple[list[AnyItem], int]:
        """The items to evaluate on, and how many were left out because the model was trained on them."""
        part = self.settings["part"] or ("test" if any(item.part == "test" for item in self.items) else "all")
        check_choice("data.part", part, ["all", *sorted({item.part for item in self.items} - {""})])
        items = [item for item in self.items if part in ("all", item.part)]
        trained = set(self.info.split.get("train", ()))
        fresh = [item for item in items if item.digest not in trained]
        if not fresh:
            raise FieldzooError(f"the model was trained on all {len(items)} of these: evaluate it on other data")
        return fresh, len(items) - len(fresh)

    def record_split(self) -> None:
        """Store the split and the way of reading data in the model's metadata."""
        earlier = self.info.split
        trained = {*earlier.get("train", ()), *(item.digest for item in self.training)}
        validated = {*earlier.get("validation", ()), *(item.digest for item in self.validation)} - trained
        self.info.split = {"train": sorted(trained), "validation": sorted(validated)}
        self.info.data = self.settings | {name: None for name in NOT_STORED if name in self.settings}

    def train_dataloader(self, seed: int = 0, draws: dict[int, Draw] | None = None) -> DataLoader[Batch]:
        """`draws` has each way of drawing under the number of the batch at which it takes over."""
        workers, per_epoch = self.settings["workers"], self.settings["batches_per_epoch"]
        return DataLoader(
            _Batches(draws or {0: self.draw}, per_epoch),
            batch_size=None,
            sampler=_Seeds(seed, per_epoch),
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context="spawn" if workers else None,
            generator=torch.Generator(),  # or starting an epoch would move the global one
        )
