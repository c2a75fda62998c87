"""Batches for training, drawn at random from a seed, and for validation, in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler

from fieldzoo.runtime.analysis import batched

Batch = tuple[Tensor, Tensor]  # inputs and targets
Example = tuple[Any, np.ndarray, np.ndarray]  # the item that it comes from, its input and its targets


class Draw(Protocol):
    def __call__(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Any:
        """A `Batch`, or a named tuple that begins like one."""


class FeatureBatch(NamedTuple):
    """A batch that has been through the front end already, but for its scaling."""

    features: Tensor
    targets: Tensor


class CachedFeatures:
    """Features that are computed once, because an MLP trains far faster than its front end runs.

    Calling it draws each class, and background, equally often.
    """

    def __init__(self, owners: list[Any], features: Tensor, targets: Tensor, batch_size: int) -> None:
        self.owners, self.features, self.targets, self.batch_size = owners, features, targets, batch_size
        member = np.column_stack([targets.numpy(), targets.sum(1).numpy() == 0])
        weights = (member / member.sum(axis=0).clip(1)).sum(axis=1, dtype=np.float64)
        self._cumulative = weights.cumsum() / weights.sum()

    @classmethod
    @torch.no_grad()
    def of(cls, examples: Iterable[Example], extract: Callable[[Tensor], Tensor], batch_size: int) -> "CachedFeatures":
        owners, features, targets = [], [], []
        for batch in batched(examples, 32):
            owners += [owner for owner, _, _ in batch]
            features.append(extract(torch.from_numpy(np.stack([inputs for _, inputs, _ in batch]))))
            targets += [target for _, _, target in batch]
        return cls(owners, torch.cat(features), torch.from_numpy(np.stack(targets)), batch_size)

    def where(self, keep: list[bool]) -> "CachedFeatures":
        owners = [owner for owner, kept in zip(self.owners, keep, strict=True) if kept]
        return CachedFeatures(owners, self.features[keep], self.targets[keep], self.batch_size)

    def __call__(self, rng: np.random.Generator, augment: bool = True, mix: bool = True) -> Batch:
        rows = self._cumulative[:-1].searchsorted(rng.random(self.batch_size))
        return FeatureBatch(self.features[rows], self.targets[rows])


@dataclass
class Progress:
    """How far a training is. A checkpoint keeps it."""

    batches: int = 0
    unmixed_from: int | None = None  # the number of the first batch without mixtures
    is_counted_by_trainer: bool = False  # otherwise each pass over the loader counts as an epoch


class BatchSource(Dataset[Batch]):
    """A batch depends only on its key, so workers, ranks and resumed runs need no shared state."""

    def __init__(self, draw: Draw) -> None:
        self.draw = draw

    def __getitem__(self, key: Any) -> Batch:
        seed, mix = key
        return self.draw(np.random.default_rng(seed), mix=mix)


class BatchKeys(Sampler[tuple[tuple[int, ...], bool]]):
    """For an epoch from the present batch on: each batch's seed, and whether it may hold mixtures."""

    def __init__(self, seed: int, length: int, progress: Progress) -> None:
        self.seed, self.length, self.progress = seed, length, progress

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[tuple[tuple[int, ...], bool]]:
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        progress, first = self.progress, self.progress.batches
        if not progress.is_counted_by_trainer:
            progress.batches += self.length
        for number in range(first, first + self.length):
            mix = progress.unmixed_from is None or number < progress.unmixed_from
            yield (self.seed, rank, *divmod(number, self.length)), mix


def random_batches(draw: Draw, seed: int, length: int, progress: Progress, workers: int = 0) -> DataLoader[Batch]:
    return DataLoader(
        BatchSource(draw),
        batch_size=None,
        sampler=BatchKeys(seed, length, progress),
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=workers > 0 and torch.cuda.is_available(),
        multiprocessing_context="spawn" if workers else None,
        generator=torch.Generator(),  # or starting an epoch would move the global one
    )


class _InOrder(IterableDataset[Batch]):
    def __init__(self, batches: Callable[[], Iterator[Batch]]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Batch]:
        return self.batches()


def ordered_batches(batches: Callable[[], Iterator[Batch]]) -> DataLoader[Batch]:
    """They are streamed, since hours of held-out sound would not fit in memory."""
    return DataLoader(_InOrder(batches), batch_size=None, generator=torch.Generator())
