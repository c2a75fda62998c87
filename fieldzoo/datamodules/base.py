"""The LightningDataModule that every task's is made from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from fieldzoo.configs.data import Data
from fieldzoo.configs.schema import as_dict, parse
from fieldzoo.datamodules.batches import (
    Batch,
    CachedFeatures,
    Draw,
    Example,
    Progress,
    ordered_batches,
    random_batches,
)
from fieldzoo.datamodules.collection import ItemCollection
from fieldzoo.datamodules.items import AnyItem
from fieldzoo.runtime.analysis import batched
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.tasks import TASKS


class DataModule(ItemCollection[AnyItem], LightningDataModule):
    """Its loaders give `(inputs, targets)`. An epoch is `settings.batches_per_epoch` batches, drawn at random.

    Args:
        settings: The `data` section, or its values.
        info: The description of the model that the data is for, or its JSON.
        seed: Of the batches. By default, the seed that torch was last given.
    """

    def __init__(self, settings: Data | Mapping[str, Any], info: ModelInfo | str, seed: int | None = None) -> None:
        LightningDataModule.__init__(self)
        if isinstance(info, str):
            info = ModelInfo.from_json(info, Path("the checkpoint"))
        if not isinstance(settings, Data):
            settings = parse(TASKS[info.task].load("data_settings")(), settings)
        ItemCollection.__init__(self, settings, info)
        self.save_hyperparameters({"settings": as_dict(settings), "info": info.to_json(), "seed": seed}, logger=False)
        self.seed, self.progress = seed, Progress()
        self.replacement: Draw | None = None  # for `draw` in training: cached features, or a teacher's lessons

    def draw(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        """A batch of training examples, as raw input."""
        raise NotImplementedError

    def examples(self, items: list[AnyItem]) -> Iterator[Example]:
        """Every input in the items as the model would meet it on a device, with its targets."""
        raise NotImplementedError

    def training_examples(self) -> Iterator[Example]:
        """A fixed set that stands for what `draw` gives."""
        return self.examples(self.training)

    def collate(self, examples: list[Example]) -> Batch:
        _, inputs, targets = zip(*examples, strict=True)
        return torch.from_numpy(np.stack(inputs)), torch.from_numpy(np.stack(targets))

    def class_figures(self, label: str, items: list[AnyItem]) -> dict[str, Any]:
        """What `inspect` says of a class's items, beside their number."""
        return {}

    def picture(self, item: AnyItem, label: str = "") -> Image.Image | None:
        """What an item looks like, where it has that label."""
        return None

    def add_unlabelled(self) -> bool:
        """Take in any data that a teacher labels batch by batch. Return whether there is some."""
        if self.settings.unlabelled:
            raise FieldzooError("here data.unlabelled is for sound; `fieldzoo distill` also takes unlabelled images")
        return False

    def cache_features(self, extract: Callable[[Tensor], Tensor]) -> CachedFeatures:
        """From now on, training batches hold features that `extract` has made once."""
        self.replacement = CachedFeatures.of(self.training_examples(), extract, self.settings.batch_size)
        return self.replacement

    @property
    def draw_for_training(self) -> Draw:
        return self.replacement or self.draw

    def setup(self, stage: str | None = None) -> None:
        """Read and split the data, unless that is done."""
        if not self.items:
            self.load()
        if not self.training:
            self.split()
            self.record_split()
        if stage == "fit":
            self.progress = Progress(is_counted_by_trainer=self.trainer is not None)

    def train_dataloader(self) -> DataLoader[Batch]:
        seed = torch.initial_seed() if self.seed is None else self.seed
        return random_batches(
            self.draw_for_training, seed, self.settings.batches_per_epoch, self.progress, self.settings.workers
        )

    def _batches_of(self, items: list[AnyItem]) -> Iterator[Batch]:
        return map(self.collate, batched(self.examples(items), self.settings.batch_size))

    def val_dataloader(self) -> DataLoader[Batch]:
        return ordered_batches(partial(self._batches_of, self.deciding_items()))

    def test_dataloader(self) -> DataLoader[Batch]:
        """The data set's test part, or else all that the model was not trained on."""
        return ordered_batches(partial(self._batches_of, self.unseen()[0]))

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        self.progress.batches += bool(self.trainer and self.trainer.training)
        return batch

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.progress)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.progress = Progress(**state_dict)

    def __getstate__(self) -> dict[str, Any]:
        """A loader's workers get a copy of the datamodule, and must not be sent the Trainer too."""
        return vars(self) | {"trainer": None}
