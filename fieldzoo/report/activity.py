"""The page of `fieldzoo summary`: when each class was heard at each site."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from fieldzoo.report import write_page
from fieldzoo.review.activity import Site

NOT_RECORDED = (205, 205, 205)


def _calendar(site: Site, label: str, seconds: np.ndarray, columns: dict[Any, int]) -> tuple[Image.Image, float]:
    """A pixel for each hour of each day, and the highest rate among them."""
    rates = np.zeros_like(seconds)
    for (day, hour), count in site.counts[label].items():
        if day in columns:
            rates[hour, columns[day]] = 3600 * count / max(1, seconds[hour, columns[day]])
    shades = np.where(rates > 0, 40 + 215 * np.sqrt(rates / max(rates.max(), 1e-9)), 0)
    pixels = np.array(ImageOps.colorize(Image.fromarray(shades.astype(np.uint8)), "#ffffff", "#0b3d2e", "#2fb383"))
    pixels[(seconds == 0) & (rates == 0)] = NOT_RECORDED
    return Image.fromarray(pixels), float(rates.max())


def _describe(site: Site, labels: list[str]) -> dict[str, Any]:
    days = site.days()
    seconds = np.array([[site.seconds.get((day, hour), 0.0) for day in days] for hour in range(24)])
    totals, columns = {label: site.counts[label].total() for label in labels}, {day: n for n, day in enumerate(days)}
    heard = sorted(filter(totals.get, labels), key=lambda label: -totals[label])
    figures = {
        label: {"detections": totals[label], "days": len({day for day, _ in site.counts[label] if day})}
        for label in heard
    }
    return {
        "hours": sum(site.seconds.values()) / 3600,
        "days": days,
        "recorded_days": int(seconds.any(axis=0).sum()),
        "heard": figures,
        "calendars": {label: _calendar(site, label, seconds, columns) for label in heard if figures[label]["days"]},
        "unheard": [label for label in labels if not totals[label]],
    }


def write_activity(path: Path, sites: dict[str, Site], labels: list[str]) -> None:
    write_page(path, "activity.html", sites={name: _describe(site, labels) for name, site in sites.items()})
