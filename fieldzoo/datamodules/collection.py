"""A user's data as a collection of items: which files are used, what their classes are, and how they are split."""

import hashlib
import logging
from collections import Counter
from itertools import combinations, compress
from typing import Any, Generic

from fieldzoo.configs.data import Data
from fieldzoo.datamodules import splits
from fieldzoo.datamodules.items import AnyItem
from fieldzoo.runtime.errors import FieldzooError, check_choice, truncated_list
from fieldzoo.runtime.files import digest_of, existing
from fieldzoo.runtime.inventory import Inventory
from fieldzoo.runtime.labels import class_list, read_classes, refuse_near_misses, spelling_key
from fieldzoo.runtime.metadata import ModelInfo

log = logging.getLogger(__name__)
RECOGNITION_SAMPLE = 16  # items


class ItemCollection(Generic[AnyItem]):
    """Subclasses read one root, and prepare all items. `info` is the model's; if it has no labels yet, it gets them."""

    settings: Any

    def __init__(self, settings: Data, info: ModelInfo) -> None:
        self.settings, self.info = settings, info
        self.items: list[AnyItem] = []
        self.training: list[AnyItem] = []
        self.validation: list[AnyItem] = []
        self.inventories: list[Inventory] = []  # one for each root
        self.groupings: list[str] = []  # in words, what each root keeps together
        self.notes: list[str] = []
        self.is_quiet = False  # then notes are not logged
        self.files: dict[str, int] = {}  # how many are used, and how many are left out for each reason
        self.other_labels: dict[str, int] = {}  # the examples of each label that is none of the classes
        self.named: list[str] = []  # the classes that are given, as opposed to found
        self.has_teacher = False  # then a class needs no labelled examples

    def read_root(self, inventory: Inventory) -> tuple[list[AnyItem], str, Inventory]:
        """Return the items with their labels, their grouping in words, and the account of the folder that has them."""
        raise NotImplementedError

    def prepare_items(self) -> None:
        """Resolve the labels, decode and check every item, and account for the files."""
        raise NotImplementedError

    def index_training(self) -> None:
        """Get ready to draw from `self.training`."""

    @property
    def where(self) -> str:
        return " and ".join(self.settings.roots) or self.settings.unlabelled

    @property
    def grouping(self) -> str:
        return " and ".join(dict.fromkeys(self.groupings))

    def read_items(self) -> None:
        """List the items and their labels, which decodes nothing."""
        if not (roots := list(map(existing, self.settings.roots))):
            raise FieldzooError("data.root= is missing: it names the folder or table with your data")
        for inner, outer in combinations(sorted((root.resolve() for root in roots), reverse=True), 2):
            if inner.is_relative_to(outer):
                raise FieldzooError(f"data.root names {outer} and {inner}, whose files would be read twice")
        file = class_list(self.settings.classes, roots)
        given = read_classes(file or self.settings.classes)
        if self.info.labels and given and set(given) != set(self.info.labels):
            raise FieldzooError("data.classes= would have no effect: the classes are those of checkpoint=")
        self.named, self.items, self.inventories, self.groupings = self.info.labels or given, [], [], []
        for number, root in enumerate(roots):
            items, grouping, inventory = self.read_root(Inventory(root))
            inventory.use(path for path in inventory.files if file and path.name == file.name)
            for item in items:
                item.source = number
            self.items += items
            self.groupings.append(grouping)
            self.inventories.append(inventory)

    def add_model_labelled(self, items: list[AnyItem], inventory: Inventory, grouping: str = "") -> None:
        """As one more root, before `prepare_items`."""
        for item in items:
            item.source, item.is_model_labelled = len(self.inventories), True
        self.items += items
        self.groupings.append(grouping)
        self.inventories.append(inventory)

    def load(self) -> None:
        self.read_items()
        self.prepare_items()

    def is_known_to_model(self) -> bool:
        """Whether this is the data set of the model's split, judged by the content of a few items."""
        known = {digest for side in self.info.split.values() for digest in side}
        items = [item for item in self.items if item.part != "test"] or self.items
        sample = items[:: len(items) // RECOGNITION_SAMPLE + 1]
        return 2 * sum((item.digest or digest_of(item.path)) in known for item in sample) >= max(1, len(sample))

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            if not self.is_quiet:
                log.warning(message)

    def account_for_files(self, otherwise: str) -> None:
        """Say what is left out, and why. `otherwise` is the reason for the files that no reader wanted."""
        counts = Counter({"used": 0})
        for inventory in self.inventories:
            for path, problem in inventory.problems.items():
                inventory.leave_out([path], problem)
            for message in inventory.messages(otherwise):
                self.note(f"{inventory.root}: {message}" if self.inventories[1:] else message)
            left_out = inventory.left_out(otherwise)
            counts["used"] += len(set(inventory.files).difference(*left_out.values()))
            counts.update({reason: len(paths) for reason, paths in left_out.items()})
        self.files = dict(counts)

    def leave_out(self, items: list[AnyItem], reason: str) -> None:
        for item in items:
            self.inventories[item.source].leave_out([item.path], reason)
        dropped = set(items)
        self.items = [item for item in self.items if item not in dropped]

    def resolve_labels(self, found: Counter[str], others_are: str) -> None:
        """`found` counts the examples of each label. `others_are` says what becomes of those outside the classes."""
        is_new = not self.info.labels
        # A model's own spelling is fixed, so names that differ from it only in their spacing are just pointed out.
        refuse_near_misses((name for name in found if is_new or "_" not in name), self.named)
        if is_new:
            self.info.labels = self.named or list(found)
            if not self.info.labels:
                raise FieldzooError(f"{self.where} holds no labelled examples")
            if not self.has_teacher and (missing := [label for label in self.info.labels if label not in found]):
                raise FieldzooError(
                    f"data.classes names {truncated_list(missing)}, but the data has only {truncated_list(found, 40)}"
                )
        elif found and not set(found) & set(self.info.labels):
            raise FieldzooError(
                f"the data's labels ({truncated_list(found)}) "
                f"are none of the model's ({truncated_list(self.info.labels)})"
            )
        self.other_labels = {label: count for label, count in found.most_common() if label not in self.info.labels}
        if self.other_labels:
            spelt = {spelling_key(label): f", spelt '{label}' in the model" for label in self.info.labels}
            hints = {label: spelt.get(spelling_key(label), "") for label in self.other_labels}
            listed = (f"{label} ({found[label]}{hints[label]})" for label in sorted(hints, key=lambda n: not hints[n]))
            total = sum(self.other_labels.values())
            self.note(
                f"{total} examples have labels outside the classes, and {others_are}: {truncated_list(listed, 12)}."
            )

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
        return splits.hold_out(items, self.info.labels, self.settings.val_fraction, self.settings.split_seed)

    def _keep_apart(self) -> None:
        """Take out of the two sides whatever still ties them together."""

    def split(self, held_out: list[AnyItem] | None = None) -> None:
        """Hold out the given items; else what the model held out before, and each root's own part or a new one."""
        items = self._candidates()
        groups = splits.leakage_groups(items)
        trained, validated = (set(self.info.split.get(name, ())) for name in ("train", "validation"))
        # A teacher's labels judge the model only where there are no others.
        no_judges = {item for item in items if item.is_model_labelled and self.settings.roots}
        is_unseen = [not trained or all(item.digest not in trained for item in group) for group in groups]
        if held_out is None:
            held_out = [item for item in items if item.digest in validated or item.part == "val"]
            covered = {item.source for item in held_out}  # each root gives some validation data
            free = (item for group in compress(groups, is_unseen) for item in group)
            held_out += self._carve([item for item in free if item.source not in covered and item not in no_judges])
        chosen = set(held_out)
        self.training, self.validation = [], []
        for group, unseen in zip(groups, is_unseen, strict=True):
            (self.validation if unseen and not chosen.isdisjoint(group) else self.training).extend(group)
        self._keep_apart()
        self.validation = [item for item in self.validation if item not in no_judges]
        trained |= {item.digest for item in self.training}
        if twins := {item for item in self.validation if item.is_among(trained)}:
            self.note(f"{len(twins)} files are left out of validation, since a copy of each is trained on.")
            self.validation = [item for item in self.validation if item not in twins]
        if not self.training:
            raise FieldzooError(f"{self.where} has nothing to train on outside its validation and test parts")
        in_training, in_validation = (
            {label for i in side for label in i.labels} for side in (self.training, self.validation)
        )
        if untrained := [label for label in self.info.labels if label not in in_training]:
            self.note(f"No training examples of: {truncated_list(untrained)}.")
        if not self.validation:
            self.note("Nothing is held out for validation, so accuracy is unmeasured.")
        elif rare := [label for label in self.info.labels if label not in in_validation]:
            self.note(f"Too rare to split, so unmeasured: {truncated_list(rare, 30)}.")
        self.index_training()

    def is_from_new_source(self, item: AnyItem) -> bool:
        """Whether, once it is held out, nothing else from its site or recordist is trained on."""
        return self.settings.group is not None and bool(item.group)

    @property
    def validates_on_new_sources(self) -> bool:
        return any(self.is_from_new_source(item) and item.labels & set(self.info.labels) for item in self.validation)

    def deciding_items(self) -> list[AnyItem]:
        """What weights and thresholds are chosen on: the held-out sources, if there are any, and background."""
        if not self.validates_on_new_sources:
            return self.validation
        return [item for item in self.validation if self.is_from_new_source(item) or not item.labels]

    def folds(self) -> dict[str, list[AnyItem]]:
        count = self.settings.folds
        if not isinstance(count, int) and not all(item.fold for item in self.items):
            raise FieldzooError(f"data.folds={count} must be a number, or a column with a value in every row")
        count = count if isinstance(count, int) else None
        folds = splits.folds(self._candidates(), self.info.labels, count, self.settings.split_seed)
        if moved := [
            item.path.name for name, items in folds.items() for item in items if not count and item.fold != name
        ]:
            self.note(f"{len(moved)} files join a copy of theirs in another fold: {truncated_list(moved)}.")
        return folds

    def unseen(self) -> tuple[list[AnyItem], int]:
        """The items to evaluate on, and how many were left out because the model was trained on them or on copies."""
        part = self.settings.part or ("test" if any(item.part == "test" for item in self.items) else "all")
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
        self.info.data = self.settings.stored()
