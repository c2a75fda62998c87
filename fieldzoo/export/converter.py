"""One way into both converters."""

import importlib
import importlib.util
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from typing import Any

import numpy as np
import torch

from fieldzoo.export.calibration import Calibration, activation_ranges
from fieldzoo.export.graph import Graph
from fieldzoo.runtime.engines import ENGINES, no_native_chatter
from fieldzoo.runtime.errors import FieldzooError, check_choice
from fieldzoo.zoo.model import ZooModel

NO_CONVERTER = "TFLite needs its converter, which exists for x86-64 Linux and Arm Macs: pip install 'fieldzoo[tflite]'"
TENSOR_NAMES = {
    "sound": ["waveform", "probabilities"],
    "table": ["features", "probabilities"],
    "detection": ["images", "boxes", "scores"],
    "custom": ["input"],
}


def can_convert(format: str) -> bool:
    return format == "onnx" or importlib.util.find_spec("litert_torch") is not None


def check_target(format: str, precision: str) -> None:
    check_choice("format", format, ENGINES)
    check_choice("precision", precision, ["fp32", "int8"])
    if not can_convert(format):
        raise FieldzooError(NO_CONVERTER)


@contextmanager
def _silenced() -> Iterator[None]:
    """The converters print pages of progress, from Python and from C++."""
    disabled = logging.root.manager.disable
    handlers = logging.root.handlers[:]
    logging.disable(logging.ERROR)
    try:
        with (
            no_native_chatter(),
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            yield
    finally:
        logging.disable(disabled)
        logging.root.handlers[:] = handlers


class Converter:
    """Converts a model once, then gives its file in float or int8."""

    def __init__(self, model: ZooModel, format: str) -> None:
        self.info = model.info
        with _silenced():
            self._backend: Any = importlib.import_module(f"fieldzoo.export.to_{format}")
            example = torch.zeros(1, *self.info.input_shape)
            self._float = self._backend.convert(Graph(model), example, TENSOR_NAMES[self.info.task])

    def _finished(self, content: bytes, precision: str) -> bytes:
        return self._backend.finish(content, replace(self.info, precision=precision).to_json(for_export=True))

    def in_float(self) -> bytes:
        return self._finished(self._float, "fp32")

    def in_int8(self, inputs: np.ndarray, calibrate: Calibration | None = activation_ranges) -> bytes:
        """With nothing to `calibrate` them, activations stay in float."""
        with _silenced():
            return self._finished(self._backend.quantise(self._float, inputs, calibrate), "int8")
