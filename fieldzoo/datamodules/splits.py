"""Splits that keep a group, and any byte-identical copies, on one side."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from fieldzoo.datamodules.items import AnyItem
from fieldzoo.runtime.errors import FieldzooError


def bundles(items: Sequence[AnyItem]) -> list[list[AnyItem]]:
    """The sets of items that must stay together, in an order that does not depend on file names."""
    joined = DisjointSet()
    for item in items:
        keys = [("content", item.digest), ("group", item.group) if item.group else ("content", item.digest)]
        for key in keys:
            joined.add(key)
        joined.merge(*keys)
    found: dict[object, list[AnyItem]] = {}
    for item in sorted(items, key=lambda item: item.digest):
        found.setdefault(joined["content", item.digest], []).append(item)
    return list(found.values())


def _counts(groups: list[list[AnyItem]], labels: Sequence[str]) -> np.ndarray:
    """[groups, labels + 1]: items with each label, and items with none"""
    column = {label: index for index, label in enumerate(labels)}
    counts = np.zeros((len(groups), len(labels) + 1))
    for row, group in enumerate(groups):
        for item in group:
            counts[row, [column[label] for label in item.labels if label in column] or [-1]] += 1
    return counts


def _deal(counts: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Give each group a part. Those with the rarest labels go first, each to the part that most lacks its labels."""
    totals = counts.sum(axis=0).clip(1)
    weights = counts / totals
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    held = np.zeros((len(shares), counts.shape[1]))
    parts = np.zeros(len(counts), int)
    for group in shuffled[np.argsort(-weights.max(axis=1)[shuffled], kind="stable")]:
        fullness = (held + weights[group] / 2) / shares[:, None]
        parts[group] = np.argmin(fullness @ weights[group] / weights[group].sum() + 1e-3 * held.mean(axis=1) / shares)
        held[parts[group]] += weights[group]
    return parts


def hold_out(items: Sequence[AnyItem], labels: Sequence[str], fraction: float, seed: int) -> list[AnyItem]:
    """Choose about `fraction` of each label for validation, and never the last training example of one."""
    groups = bundles(items)
    if fraction == 0 or not groups:
        return []
    counts = _counts(groups, labels)
    held = _deal(counts, np.array([1 - fraction, fraction]), seed) == 1
    for present in counts.T > 0:
        if present.any() and held[present].all():
            held[np.flatnonzero(present)[0]] = False
    # With few groups, the fair share of a label rounds to none.
    for present in counts.T > 0:
        spare = [g for g in np.flatnonzero(present) if (counts[~held].sum(axis=0) > counts[g])[counts[g] > 0].all()]
        if spare and not held[present].any():
            held[min(spare, key=lambda group: counts[group].sum())] = True
    return [item for group, chosen in zip(groups, held, strict=True) if chosen for item in group]


def folds(items: Sequence[AnyItem], labels: Sequence[str], count: int | None, seed: int) -> dict[str, list[AnyItem]]:
    """`count` stratified folds, or without it the folds that the items name."""
    groups = bundles(items)
    if count is None:
        names = [min(item.fold for item in group) for group in groups]
        for group in groups:
            if len({item.fold for item in group}) > 1:
                raise FieldzooError(f"{group[0].path} has a copy or a member of its group in another fold")
    elif len(groups) < count:
        raise FieldzooError(f"data.folds={count} needs that many groups, and there are {len(groups)}")
    else:
        parts = _deal(_counts(groups, labels), np.full(count, 1 / count), seed)
        for part in set(range(count)) - set(parts.tolist()):
            parts[np.flatnonzero(parts == np.bincount(parts).argmax())[-1]] = part
        names = [str(part + 1) for part in parts]
    found: dict[str, list[AnyItem]] = {name: [] for name in sorted(set(names))}
    for name, group in zip(names, groups, strict=True):
        found[name] += group
    return found
