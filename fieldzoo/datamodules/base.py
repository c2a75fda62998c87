"""What the datamodules share: labels, the split, and a seeded stream of batches."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any, Generic

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from fieldzoo.datamodules import splits
from fieldzoo.datamodules.items import AnyItem
from fieldzoo.datamodules.labels import class_list, read_classes, refuse_near_misses, spelling_key
from fieldzoo.runtime.errors import FieldzooError, check_choice, check_range, some
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.inventory import Inventory
from fieldzoo.runtime.metadata import ModelInfo

log = logging.getLogger(__name__)
Batch = tuple[Tensor, Tensor]
Draw = Callable[[np.random.Generator], Batch]
# Settings that belong to one data set or one machine. A model stores them empty.
NOT_STORED = ("root", "classes", "unlabelled", "folds", "part")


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
        self.inventory = Inventory(self.root)
        self.files: dict[str, int] = {}  # how many are used, and how many are left out for each reason
        self.other_labels: dict[str, int] = {}  # the examples of each label that is none of the classes
        # The classes that are given, as opposed to found.
        self.named = info.labels or read_classes(settings["classes"], self.root)
        if file := class_list(settings["classes"], self.root):
            self.inventory.use(path for path in self.inventory.files if path.name == file.name)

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

    def account_for_files(self, otherwise: str) -> None:
        """Say what is left out, and why. `otherwise` is the reason for the files that no reader wanted."""
        for path, problem in self.inventory.problems.items():
            self.inventory.leave_out([path], problem)
        for message in self.inventory.messages(otherwise):
            self.note(message)
        left_out = self.inventory.left_out(otherwise)
        used = set(self.inventory.files).difference(*left_out.values())
        self.files = {"used": len(used)} | {reason: len(paths) for reason, paths in left_out.items()}

    def settle_labels(self, found: Counter[str], others_are: str) -> None:
        """`found` counts the examples of each label. `others_are` says what becomes of those outside the classes."""
        is_new = not self.info.labels
        # A model's own spelling is fixed, so names that differ from it only in their spacing are just pointed out.
        refuse_near_misses((name for name in found if is_new or "_" not in name), self.named)
        if is_new:
            self.info.labels = self.named or list(found)
            if not self.info.labels:
                raise FieldzooError(f"{self.root} holds no labelled examples")
            if missing := [label for label in self.info.labels if label not in found]:
                raise FieldzooError(f"data.classes names {some(missing)}, but the data has only {some(found, 40)}")
        elif found and not set(found) & set(self.info.labels):
            raise FieldzooError(f"the data's labels ({some(found)}) are none of the model's ({some(self.info.labels)})")
        self.other_labels = {label: count for label, count in found.most_common() if label not in self.info.labels}
        if self.other_labels:
            spelt = {spelling_key(label): f", spelt '{label}' in the model" for label in self.info.labels}
            hints = {label: spelt.get(spelling_key(label), "") for label in self.other_labels}
            listed = (f"{label} ({found[label]}{hints[label]})" for label in sorted(hints, key=lambda n: not hints[n]))
            total = sum(self.other_labels.values())
            self.note(f"{total} examples have labels outside the classes, and {others_are}: {some(listed, 12)}.")

    def _candidates(self) -> list[AnyItem]:
        """All but a test part, and whatever shares a group or its content with it."""
        if not (tested := [item for item in self.items if item.part == "test"]):
            return self.items
        digests = {item.digest for item in tested}
        groups, originals = ({getattr(item, field) for item in tested} - {""} for field in ("group", "original"))
        clear = [
            item
            for item in self.items
            if not (item.is_among(digests) or item.group in groups or item.original in originals)
        ]
        if lost := len(self.items) - len(tested) - len(clear):
            self.note(f"{lost} files share their content or group with the test part, and are left out.")
        return clear

    def _carve(self, items: list[AnyItem]) -> list[AnyItem]:
        return splits.hold_out(items, self.info.labels, self.settings["val_fraction"], self.settings["split_seed"])

    def _keep_apart(self) -> None:
        """Take out of the two sides whatever still ties them together."""

    def split(self, held_out: list[AnyItem] | None = None) -> None:
        """Hold out the given items; else what the model held out before; else the data's own part; else a new one."""
        items = self._candidates()
        groups = splits.leakage_groups(items)
        trained, validated = (set(self.info.split.get(name, ())) for name in ("train", "validation"))
        is_unseen = [not trained or all(item.digest not in trained for item in group) for group in groups]
        if held_out is None:
            held_out = [item for item in items if item.digest in validated] or [i for i in items if i.part == "val"]
            held_out = held_out or self._carve([item for group in compress(groups, is_unseen) for item in group])
        chosen = set(held_out)
        self.training, self.validation = [], []
        for group, unseen in zip(groups, is_unseen, strict=True):
            (self.validation if unseen and not chosen.isdisjoint(group) else self.training).extend(group)
        self._keep_apart()
        trained |= {item.digest for item in self.training}
        if twins := {item for item in self.validation if item.is_among(trained)}:
            self.note(f"{len(twins)} files are left out of validation, since a copy of each is trained on.")
            self.validation = [item for item in self.validation if item not in twins]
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
            self.note(f"Too rare to split, so unmeasured: {some(rare, 30)}.")
        self.index_training()

    def folds(self) -> dict[str, list[AnyItem]]:
        count = self.settings["folds"]
        if isinstance(count, int):
            check_range("data.folds", count, 2, whole=True)
        elif not all(item.fold for item in self.items):
            raise FieldzooError(f"data.folds={count} must be a number, or a column with a value in every row")
        count = count if isinstance(count, int) else None
        folds = splits.folds(self._candidates(), self.info.labels, count, self.settings["split_seed"])
        if moved := [
            item.path.name for name, items in folds.items() for item in items if not count and item.fold != name
        ]:
            self.note(f"{len(moved)} files join a copy of theirs in another fold: {some(moved)}.")
        return folds

    def unseen(self) -> tuple[list[AnyItem], int]:
        """The items to evaluate on, and how many were left out because the model was trained on them or on copies."""
        part = self.settings["part"] or ("test" if any(item.part == "test" for item in self.items) else "all")
        check_choice("data.part", part, ["all", *sorted({item.part for item in self.items} - {""})])
        items = [item for item in self.items if part in ("all", item.part)]
        trained = set(self.info.split.get("train", ()))
        originals = {item.original for item in self.items if item.digest in trained} - {""}
        fresh = [item for item in items if not (item.is_among(trained) or item.original in originals)]
        if not fresh:
            raise FieldzooError(f"the model was trained on all {len(items)} of these: evaluate it on other data")
        return fresh, len(items) - len(fresh)

    def truth_digest(self) -> str:
        """It changes with any label, time or box of the present split."""
        content = [[(item.digest, item.truth()) for item in side] for side in (self.training, self.validation)]
        return hashlib.sha256(repr(content).encode()).hexdigest()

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
