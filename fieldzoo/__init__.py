"""Small, fast, verified models for field recordings and images."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from fieldzoo.runtime.entries import list_models, locate
from fieldzoo.runtime.errors import FieldzooError

if TYPE_CHECKING:
    from fieldzoo.runtime.predictor import Predictor

__all__ = ["FieldzooError", "list_models", "load"]
__version__ = "0.2.0.dev0"


def load(model: str | Path, threads: int = 1) -> Predictor:
    """Open a zoo entry, a model file, an export or `hf://owner/repo`.

    An entry or a model file gives an `nn.Module` in eval mode. An export gives a predictor that needs no torch and
    runs each call on `threads` threads.
    """
    from fieldzoo.runtime.engines import ENGINES, Export

    path = locate(model)
    if path.suffix.lower().removeprefix(".") in ENGINES:
        return Export(path, threads)
    try:
        from fieldzoo.zoo.storage import load_model
    except ModuleNotFoundError as error:
        raise FieldzooError(f"{model} needs {error.name}; without it, use an .onnx or .tflite export") from error
    return load_model(path)
