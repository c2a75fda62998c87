"""Small, fast, verified models for field recordings and images."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from fieldzoo.runtime.entries import is_export, list_models, locate
from fieldzoo.runtime.errors import FieldzooError

if TYPE_CHECKING:
    from fieldzoo.api import build, compress_model, evaluate_model, export_model, save_model
    from fieldzoo.runtime.predictor import Predictor
    from fieldzoo.zoo.model import ZooModel
    from fieldzoo.zoo.registry import register_network

__all__ = [
    "FieldzooError",
    "build",
    "compress_model",
    "evaluate_model",
    "export_model",
    "list_models",
    "load",
    "register_network",
    "save_model",
]
__version__ = "0.2.0.dev0"


def __getattr__(name: str) -> Any:
    """What needs torch is imported on first use, since a device has none."""
    if name not in __all__:
        raise AttributeError(f"module 'fieldzoo' has no attribute '{name}'")
    return getattr(
        importlib.import_module("fieldzoo.zoo.registry" if name == "register_network" else "fieldzoo.api"), name
    )


@overload
def load(model: str | Path, threads: int = 1) -> Predictor: ...
@overload
def load(model: str | Path, threads: int = 1, *, num_classes: int) -> ZooModel: ...
def load(model: str | Path, threads: int = 1, *, num_classes: int | None = None) -> Predictor:
    """Open a model. An entry or a model file gives a `ZooModel` in eval mode, and an export a `Predictor`.

    Args:
        model: A zoo entry's name, a model file, an output folder, an export, or `hf://owner/repo`.
        threads: For each call of an export, which needs no torch.
        num_classes: Give the model new, untrained output layers for this many classes, labelled "0", "1" and so on.
    """
    from fieldzoo.runtime.engines import Export

    if is_export(path := locate(model)):
        if num_classes is not None:
            raise FieldzooError(f"{path} is an export: num_classes= needs the model file that it was made from")
        return Export(path, threads)
    try:
        from fieldzoo.zoo.storage import load_model
        from fieldzoo.zoo.transfer import with_classes
    except ModuleNotFoundError as error:
        raise FieldzooError(f"{model} needs {error.name}; without it, use an .onnx or .tflite export") from error
    return load_model(path) if num_classes is None else with_classes(load_model(path), num_classes)
