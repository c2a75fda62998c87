"""One way into both converters."""

import importlib
import importlib.util
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from typing import Protocol, cast

import numpy as np
import torch

from fieldzoo.export.calibration import Calibration, activation_ranges
from fieldzoo.export.graph import Graph
from fieldzoo.export.lean_spectrum import with_lean_spectrum
from fieldzoo.runtime.engines import ENGINES, no_native_chatter
from fieldzoo.runtime.errors import FieldzooError, check_choice
from fieldzoo.tasks import TASKS
from fieldzoo.zoo.model import ZooModel

NO_CONVERTER = "TFLite needs its converter, which exists for x86-64 Linux and Arm Macs: pip install 'fieldzoo[tflite]'"


class Target(Protocol):
    """The module `to_FORMAT` of each format."""

    def convert(self, graph: Graph, example: torch.Tensor, names: list[str]) -> bytes:
        """The file in float. `names` are those of its input and outputs."""

    def quantise(self, content: bytes, inputs: np.ndarray, calibrate: Calibration | None) -> bytes:
        """The file in int8. With nothing to `calibrate` them, activations stay in float."""

    def finish(self, content: bytes, metadata: str) -> bytes:
        """The file as it is handed around: with our metadata, and without the converter's."""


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
        if self.info.for_micro and format == "tflite":
            model = with_lean_spectrum(model)
        with _silenced():
            self._target = cast(Target, importlib.import_module(f"fieldzoo.export.to_{format}"))
            example = torch.zeros(1, *self.info.input_shape)
            self._float = self._target.convert(Graph(model), example, list(TASKS[self.info.task].tensor_names))

    def _finished(self, content: bytes, precision: str) -> bytes:
        return self._target.finish(content, replace(self.info, precision=precision).to_json(for_export=True))

    def in_float(self) -> bytes:
        return self._finished(self._float, "fp32")

    def in_int8(self, inputs: np.ndarray, calibrate: Calibration | None = activation_ranges) -> bytes:
        """With nothing to `calibrate` them, activations stay in float."""
        with _silenced():
            return self._finished(self._target.quantise(self._float, inputs, calibrate), "int8")
