"""Splits that keep a group, and any copies, on one side."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fieldzoo.datamodules.items import AnyItem, Item
from fieldzoo.runtime.errors import FieldzooError


def components(count: int, pairs: Sequence[Sequence[int]] | np.ndarray) -> np.ndarray:
    """Number `count` things so that those which the pairs link, directly or not, share a number."""
    first, second = np.asarray(pairs, np.int64).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)), directed=False)[1]


def joined_sets(sets: Sequence[Sequence[str]]) -> list[frozenset[str]]:
    """Unite those that share a member, directly or not."""
    index = {name: number for number, name in enumerate(sorted({name for own in sets for name in own}))}
    numbers = components(len(index), [(index[own[0]], index[name]) for own in sets for name in own[1:]])
    united: dict[int, set[str]] = {}
    for name, number in zip(index, numbers.tolist(), strict=True):
        united.setdefault(number, set()).add(name)
    return list(map(frozenset, united.values()))


def group_numbers(items: Sequence[Item]) -> np.ndarray:
    """The same number for the items that must stay together."""
    pairs = []
    for field in ("digest", "original", "group"):
        first: dict[str, int] = {}
        values = (getattr(item, field) for item in items)
        pairs += [
            (row, other) for row, key in enumerate(values) if key and (other := first.setdefault(key, row)) != row
        ]
    return components(len(items), pairs)


def leakage_groups(items: Sequence[AnyItem]) -> list[list[AnyItem]]:
    """The sets of items that must stay together, in an order that does not depend on file names."""
    ordered = sorted(items, key=lambda item: item.digest)
    found: dict[int, list[AnyItem]] = {}
    for item, number in zip(ordered, group_numbers(ordered).tolist(), strict=True):
        found.setdefault(number, []).append(item)
    return list(found.values())


def _counts(groups: list[list[AnyItem]], labels: Sequence[str]) -> np.ndarray:
    """[groups, labels + 1]: items with each label, and items with none"""
    column = {label: index for index, label in enumerate(labels)}
    cells = [
        (row, index)
        for row, group in enumerate(groups)
        for item in group
        for index in [column[label] for label in item.labels if label in column] or [len(labels)]
    ]
    counts = np.zeros((len(groups), len(labels) + 1))
    np.add.at(counts, tuple(np.transpose(cells)), 1)
    return counts


def _stratified_assign(counts: np.ndarray, shares: list[float], seed: int) -> np.ndarray:
    """Give each group a part. Those with the rarest labels go first, each to the part that most lacks its labels."""
    weights = counts / counts.sum(axis=0).clip(1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    own: list[list[tuple[int, float]]] = [[] for _ in counts]  # a group has few labels, so plain Python is faster
    for row, column, weight in zip(
        *(axis.tolist() for axis in weights.nonzero()), weights[weights > 0].tolist(), strict=True
    ):
        own[row].append((column, weight))
    held, totals = [[0.0] * counts.shape[1] for _ in shares], [0.0] * len(shares)
    parts = np.zeros(len(counts), int)
    for group in shuffled[np.argsort(-weights.max(axis=1)[shuffled], kind="stable")].tolist():
        size = sum(weight for _, weight in own[group])
        fullness = [
            (sum((has[column] + weight / 2) * weight for column, weight in own[group]) / size + 1e-3 * total / len(has))
            / share
            for has, total, share in zip(held, totals, shares, strict=True)
        ]
        parts[group] = part = fullness.index(min(fullness))
        totals[part] += size
        for column, weight in own[group]:
            held[part][column] += weight
    return parts


def hold_out(items: Sequence[AnyItem], labels: Sequence[str], fraction: float, seed: int) -> list[AnyItem]:
    """Choose about `fraction` of each label for validation, and never the last training example of one."""
    if fraction == 0 or not items:
        return []
    counts = _counts(groups := leakage_groups(items), labels)
    held = _stratified_assign(counts, [1 - fraction, fraction], seed) == 1
    for present in counts.T > 0:
        if present.any() and held[present].all():
            held[np.flatnonzero(present)[0]] = False
    # With few groups, the fair share of a label rounds to none.
    for present in counts.T > 0:
        if not held[present].any():
            own = counts[present]
            spare = np.flatnonzero(present)[((counts[~held].sum(axis=0) > own) | (own == 0)).all(axis=1)]
            held[spare[counts[spare].sum(axis=1).argsort(kind="stable")[:1]]] = True
    return [item for group, chosen in zip(groups, held, strict=True) if chosen for item in group]


def folds(items: Sequence[AnyItem], labels: Sequence[str], count: int | None, seed: int) -> dict[str, list[AnyItem]]:
    """`count` stratified folds, or without it the folds that the items name.

    Items that must stay together, but are named in several folds, all go to the first of those.
    """
    groups = leakage_groups(items)
    if count is None:
        names = [min(item.fold for item in group) for group in groups]
        folds_of: dict[str, str] = {}
        for item in items:
            if item.group and folds_of.setdefault(item.group, item.fold) != item.fold:
                raise FieldzooError(f"{item.path} has a member of its group in another fold")
    elif len(groups) < count:
        raise FieldzooError(f"data.folds={count} needs that many groups, and there are {len(groups)}")
    else:
        parts = _stratified_assign(_counts(groups, labels), [1 / count] * count, seed)
        for part in set(range(count)) - set(parts.tolist()):
            parts[np.flatnonzero(parts == np.bincount(parts).argmax())[-1]] = part
        names = [str(part + 1) for part in parts.tolist()]
    found: dict[str, list[AnyItem]] = {name: [] for name in sorted(set(names))}
    for name, group in zip(names, groups, strict=True):
        found[name] += group
    return found
