"""Budgets in users' terms, as limits that the knapsack understands."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fieldzoo.compression.pruning.cost import Limit, fit_prices, prices_of
from fieldzoo.configs.compression import Limits

SIZE_MARGIN = 0.985  # a fitted size is right to about a percent, and a file must not be over


def limits_of(budget: Limits, full_work: np.ndarray, table: Mapping[str, Any] | None = None) -> dict[str, Limit]:
    """By the name of their setting. `table` is a latency table, which only the measured budgets need."""
    limits = {}

    def add(name: str, prices: np.ndarray, amount: float) -> None:
        limits[name] = Limit(f"budget.{name}={getattr(budget, name)}", prices, amount)

    for name, prices in {"macs": prices_of("dense_macs", "grouped_macs"), "params": prices_of("parameters")}.items():
        if value := getattr(budget, name):
            add(name, prices, value * (prices @ full_work if value <= 1 else 1))
    if table is not None:
        time = fit_prices(table["probes"], "latency_ms")
        if budget.latency_ms:
            add("latency_ms", time, budget.latency_ms)
        if budget.speedup:
            add("speedup", time, time @ full_work / budget.speedup)
        if budget.size_mb:
            add("size_mb", fit_prices(table["probes"], "size_mb"), budget.size_mb * SIZE_MARGIN)
    return limits
