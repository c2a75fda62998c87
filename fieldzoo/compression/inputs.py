"""The inputs of a network that takes several tensors, or tensors whose length varies."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree


class Inputs:
    """The arguments of a call, which can be counted, sliced and moved like one batch."""

    def __init__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.arguments, self.keywords = arguments, keywords
        self.tensors = tensors_in((arguments, keywords))
        self.device = self.tensors[0].device

    def map(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        return Inputs(*pytree.tree_map_only(Tensor, change, (self.arguments, self.keywords)))

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: Any) -> "Inputs":
        return self.map(lambda tensor: tensor[rows] if tensor.shape[:1] == (len(self),) else tensor)

    def to(self, *arguments: Any, **options: Any) -> "Inputs":
        return self.map(lambda tensor: tensor.to(*arguments, **options))


def tensors_in(value: Any) -> list[Tensor]:
    """Those in any nesting of tuples, lists and dicts."""
    if isinstance(value, Inputs):
        return value.tensors
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, Tensor)]


def joined(batches: Sequence[Any]) -> Any:
    """One batch of all their examples, each cut to the smallest length among them."""
    if isinstance(batches[0], Inputs):
        parts = map(joined, zip(*map(tensors_in, batches), strict=True))
        return batches[0].map(lambda _: next(parts))
    if not batches[0].ndim:
        return batches[0]
    smallest = [slice(min(sizes)) for sizes in zip(*(batch.shape[1:] for batch in batches), strict=True)]
    return torch.cat([batch[:, *smallest] for batch in batches])


def pieces(batch: Any, size: int) -> list[Any]:
    return [batch[first : first + size] for first in range(0, len(batch), size)]
