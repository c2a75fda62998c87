"""The `data` settings that every task has."""

from dataclasses import dataclass
from typing import Any

from fieldzoo.configs.schema import Section, as_dict, setting, settings_of

# What a data setting serves. That decides which commands use it, and what a model passes on to the next command.
PLACE = "place"  # where the data is and which of it to use: never stored
COLUMN = "column"  # the name of a column: passed on wherever it fits
FACT = "fact"  # true of one data set only: passed on to that same data set
SPLIT = "split"
BATCHES = "batches"
AUGMENTATION = "augmentation"


@dataclass
class Data(Section):
    task: str = setting("", "The kind of data. The `data=` group or the checkpoint sets it.")
    root: str | list[str] | None = setting(
        None, "The folder or table with your data, or a list of them.", common=True, role=PLACE
    )
    unlabelled: str | None = setting(None, "A folder of files that only the teacher labels.", role=PLACE)
    classes: list[str] | str | None = setting(
        None, "The classes to learn: a list, or a file with one on each line. By default, all.", common=True, role=PLACE
    )
    group: int | str | None = setting(
        None, "A column, folder level or file-name pattern that must not cross the split.", common=True, role=FACT
    )
    folds: int | str | None = setting(None, "Cross-validate over this many folds, or over a column.", 2, role=PLACE)
    part: str | None = setting(None, "The part to evaluate: train, val, test or all. By default, any test.", role=PLACE)
    val_fraction: float = setting(0.15, "Fraction of the data that is held out for validation.", 0, 0.9, role=SPLIT)
    split_seed: int = setting(0, "Seed of the split.", 0, 2**32 - 1, role=SPLIT)
    batch_size: int = setting(32, "Examples in each training step.", 1, role=BATCHES)
    batches_per_epoch: int = setting(250, "Training steps between validations and checkpoints.", 1, role=BATCHES)
    workers: int = setting(0, "Further processes that prepare batches.", 0, role=BATCHES)

    @property
    def roots(self) -> list[str]:
        return [self.root] if isinstance(self.root, str) else self.root or []

    def with_role(self, *roles: str) -> list[str]:
        return [name for name, spec in settings_of(self).items() if spec.metadata.get("role") in roles]

    def stored(self) -> dict[str, Any]:
        """What a model keeps of these settings."""
        return {name: value for name, value in as_dict(self).items() if name not in self.with_role(PLACE)}
