"""One self-contained HTML page about a model or a data set."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader
from PIL import Image

from fieldzoo.runtime.files import write_whole

if TYPE_CHECKING:  # it imports torch, which a summary does without
    from fieldzoo.evaluation.outcome import Outcome

WORDS = {
    "macro_ap": "mean average precision",
    "macro_auc": "mean ROC area",
    "ap": "average precision",
    "ap50": "AP50",
    "ap50_95": "AP50-95",
    "f1": "F1",
    "mean_iou": "mean IoU",
    "macs": "MACs",
    "size_mb": "size (MB)",
    "latency_ms": "latency (ms)",
}


def in_words(name: str) -> str:
    return WORDS.get(name, name.replace("_", " "))


def _figure(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if value < 100 else f"{value:,.0f}"
    return f"{value:,}" if isinstance(value, int) else "-" if not value else str(value)


def _data_url(content: Image.Image | bytes, format: str = "jpeg") -> str:
    """Of a picture, or of a WAV file."""
    if isinstance(content, bytes):
        return f"data:audio/wav;base64,{base64.b64encode(content).decode()}"
    content.save(saved := io.BytesIO(), format, quality=80)
    return f"data:image/{format};base64,{base64.b64encode(saved.getvalue()).decode()}"


def write_page(path: Path, template: str, overwrite: bool = True, **values: Any) -> None:
    pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"words": in_words, "figure": _figure, "data_url": _data_url}
    write_whole(path, pages.get_template(template).render(values), overwrite)


def write_report(
    path: Path, metrics: dict[str, Any], outcome: "Outcome | None" = None, thresholds: list[float] | None = None
) -> None:
    curves, mistakes = (outcome.curves(), outcome.mistakes(thresholds or [], 9)) if outcome else ({}, [])
    write_page(path, "model.html", m=metrics, v=metrics.get("validation", {}), curves=curves, mistakes=mistakes)
