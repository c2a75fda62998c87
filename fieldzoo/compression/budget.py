"""Budgets in users' terms, as limits that the knapsack understands."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldzoo.compression.cost import Limit, fit_prices, prices_of
from fieldzoo.runtime.errors import check_range

SIZE_MARGIN = 0.985  # a fitted size is right to about a percent, and a file must not be over


@dataclass
class Budget:
    """`macs` and `params` are fractions up to 1, and counts above it. Every limit that is given holds."""

    macs: float | None = None
    params: float | None = None
    latency_ms: float | None = None
    speedup: float | None = None
    size_mb: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                check_range(f"budget.{name}", value, 1 if name == "speedup" else 1e-9)

    @property
    def needs_measuring(self) -> bool:
        return any((self.latency_ms, self.speedup, self.size_mb))

    def limits(self, full_work: np.ndarray, table: Mapping[str, Any] | None = None) -> list[Limit]:
        """`table` is a latency table, which only the measured budgets need."""
        limits = []
        for name, prices in {
            "macs": prices_of("dense_macs", "grouped_macs"),
            "params": prices_of("parameters"),
        }.items():
            if value := getattr(self, name):
                limits.append(
                    Limit(f"budget.{name}={value}", prices, value * (prices @ full_work if value <= 1 else 1))
                )
        if table is not None:
            time = fit_prices(table["probes"], "latency_ms")
            if self.latency_ms:
                limits.append(Limit(f"budget.latency_ms={self.latency_ms}", time, self.latency_ms))
            if self.speedup:
                limits.append(Limit(f"budget.speedup={self.speedup}", time, time @ full_work / self.speedup))
            if self.size_mb:
                limits.append(
                    Limit(
                        f"budget.size_mb={self.size_mb}",
                        fit_prices(table["probes"], "size_mb"),
                        self.size_mb * SIZE_MARGIN,
                    )
                )
        return limits
