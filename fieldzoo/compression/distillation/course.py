"""A course: a teacher labels each file once, and its stored outputs become the student's training data."""

import hashlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fieldzoo.compression.distillation.loss import Adviser
from fieldzoo.compression.distillation.names import match_classes
from fieldzoo.configs.compression import LossWeights
from fieldzoo.configs.teacher import Teacher
from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.cache import cache_folder, load_arrays, store_arrays
from fieldzoo.datamodules.items import Item, group_by_path, prepare_all
from fieldzoo.runtime.errors import FieldzooError, suggestion, truncated_list
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.inventory import Inventory, Kind
from fieldzoo.runtime.labels import class_list, read_classes
from fieldzoo.runtime.predictor import Predictor

MOST_CLASSES = 1000  # of a teacher, that are taken over without a list


class Course:
    """A subclass for each task. `digest` stands for the teacher's file and its contract."""

    kind: ClassVar[Kind]  # of the files
    item: ClassVar[type[Item]]
    stored: ClassVar[tuple[str, ...]]  # the names of the arrays that `ask` gives
    finds_boxes = False
    grouping = ""

    def __init__(self, teacher: Predictor, digest: str, data: DataModule[Any], settings: Teacher) -> None:
        self.teacher, self.digest, self.data, self.settings = teacher, digest, data, settings
        self.columns: dict[str, int] = {}  # the teacher's, for each class that it knows
        self.learns_new_classes = False  # from labels, where the teacher lacks them

    def ask(self, path: Path) -> dict[str, np.ndarray]:
        """Run the teacher on one file."""
        raise NotImplementedError

    def label(self, item: Any) -> None:
        """Give an item the teacher's labels."""
        raise NotImplementedError

    def begin(self, weights: LossWeights) -> list[Adviser]:
        """From now on, the data's training batches hold what the teacher says."""
        raise NotImplementedError

    def outputs(self, item: Any) -> dict[str, np.ndarray]:
        path = cache_folder() / f"{item.digest}-teacher-{self.digest}.npz"
        if not (arrays := load_arrays(path, *self.stored)):
            store_arrays(path, **(arrays := self.ask(item.path)))
        return arrays

    def room_for(self, labelled: list[Any], left: int) -> int:
        """How many more unlabelled files to take."""
        return left

    def _match(self) -> None:
        data, settings, labels = self.data, self.settings, self.teacher.labels
        labelled = {label for item in data.items for label in item.labels}
        if not data.items:
            given = data.settings.classes
            data.named = data.info.labels or read_classes(class_list(given, []) or given)
            if not data.named and len(labels) > MOST_CLASSES:
                raise FieldzooError(f"the teacher has {len(labels):,} classes: list yours with data.classes=")
            data.named = data.named or list(dict.fromkeys(filter(None, labels)))
        classes, has_common_names = data.named or sorted(labelled), settings.label_format == "scientific_common"
        self.columns, synonyms = match_classes(classes, labels, has_common_names, settings.names)
        lacking = [name for name in classes if name not in self.columns]
        if hopeless := [name for name in lacking if not (self.learns_new_classes and name in labelled)]:
            hint = suggestion(hopeless[0], [label.split("_")[0] for label in labels] if has_common_names else labels)
            raise FieldzooError(
                f"the teacher lacks {truncated_list(hopeless, 30)}{hint}. Give its own name with teacher.names, "
                f"{'add labelled examples with data.root, ' * self.learns_new_classes}or leave it out of data.classes"
            )
        if synonyms:
            data.note(f"The teacher knows {truncated_list(synonyms, 30)}.")
        if lacking:
            data.note(f"The teacher lacks {truncated_list(lacking, 30)}, so they are learnt from your labels.")

    def _add_unlabelled(self, folder: Path) -> None:
        data, inventory = self.data, Inventory(folder)
        if not (paths := inventory.take(self.kind)):
            raise FieldzooError(f"{folder} holds no {self.kind.name}")
        known = {item.path.resolve() for item in data.items}
        waiting = [self.item(path) for path in paths if path.resolve() not in known]
        waiting.sort(key=lambda item: hashlib.sha256(bytes(item.path.relative_to(inventory.folder))).digest())
        items: list[Any] = []

        def label(item: Any) -> None:
            try:
                self.label(item)
            except FieldzooError as error:  # a season's files always include a few broken ones
                inventory.problems[item.path] = str(error).removeprefix(f"{item.path}").strip(": ")

        while waiting and (count := self.room_for(items, len(waiting))):
            chosen, waiting = waiting[:count], waiting[count:]
            prepare_all(chosen, label)
            items += [item for item in chosen if item.path not in inventory.problems]
        inventory.leave_out((item.path for item in waiting), "past teacher.max_hours")
        if not (items or data.items):
            raise FieldzooError(f"no file in {folder} can be used: {truncated_list(inventory.problems.values(), 2)}")
        grouping = self.grouping
        if not data.items:
            data.note("All labels are the teacher's, so validation measures agreement with it, and not accuracy.")
            if data.settings.group is not None:
                grouping = group_by_path(items, inventory.folder, data.settings.group)
        data.add_model_labelled(sorted(items, key=lambda item: item.path), inventory, grouping)

    def load(self) -> None:
        """Read the labelled data, and let the teacher label the rest. What it lacks is named before it runs."""
        data = self.data
        if not (data.settings.roots or data.settings.unlabelled):
            raise FieldzooError("give labelled data with data.root=, unlabelled data with data.unlabelled=, or both")
        data.has_teacher = True
        if data.settings.roots:
            data.read_items()
        self._match()
        if data.settings.unlabelled:
            self._add_unlabelled(existing(data.settings.unlabelled))
        data.prepare_items()
