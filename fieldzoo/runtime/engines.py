"""Run ONNX and TFLite exports."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import METADATA_KEY, ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.runtime.sound.segments import is_flat


@contextmanager
def no_native_chatter(descriptor: int = 2) -> Iterator[None]:
    """Drop what C++ libraries write to standard error or output, which Python's redirection does not reach."""
    sys.stdout.flush()
    sys.stderr.flush()
    original, sink = os.dup(descriptor), os.open(os.devnull, os.O_WRONLY)
    os.dup2(sink, descriptor)
    try:
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)
        os.close(sink)


class OnnxEngine:
    package = "onnxruntime"

    def __init__(self, content: bytes, threads: int = 1) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name
        self.metadata = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, {self._input: inputs})


class TfliteEngine:
    package = "ai-edge-litert"

    def __init__(self, content: bytes, threads: int = 1) -> None:
        from ai_edge_litert.schema_py_generated import Model

        self._content, self._threads = content, threads
        self._local = threading.local()  # an interpreter serves one thread at a time
        with no_native_chatter():  # the first interpreter announces its delegate
            self._interpreter()
        model = Model.GetRootAs(content)
        entries = (model.Metadata(index) for index in range(model.MetadataLength()))
        ours = [entry.Buffer() for entry in entries if entry.Name() == METADATA_KEY.encode()]
        self.metadata = model.Buffers(ours[0]).DataAsNumpy().tobytes() if ours else None

    def _interpreter(self) -> tuple[Any, int, list[int]]:
        from ai_edge_litert.interpreter import Interpreter

        if not hasattr(self._local, "state"):
            interpreter = Interpreter(model_content=self._content, num_threads=self._threads)
            interpreter.allocate_tensors()
            outputs = [output["index"] for output in interpreter.get_output_details()]
            self._local.state = interpreter, interpreter.get_input_details()[0]["index"], outputs
        return self._local.state

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        interpreter, input_index, output_indices = self._interpreter()
        results = []
        for example in inputs:  # TFLite has no dynamic batch
            interpreter.set_tensor(input_index, example[None])
            interpreter.invoke()
            results.append([interpreter.get_tensor(index) for index in output_indices])
        return results[0] if len(results) == 1 else [np.concatenate(parts) for parts in zip(*results, strict=True)]


ENGINES: dict[str, type[OnnxEngine | TfliteEngine]] = {"onnx": OnnxEngine, "tflite": TfliteEngine}


def open_engine(path: Path, content: bytes, threads: int = 1) -> OnnxEngine | TfliteEngine:
    """The one for the suffix of `path`."""
    engine = ENGINES[format := path.suffix.lower().removeprefix(".")]
    try:
        return engine(content, threads)
    except ModuleNotFoundError as error:
        raise FieldzooError(f"{path} needs its runtime: pip install {engine.package}") from error
    except Exception as error:  # the runtimes raise bare exception types of their own
        cause = " ".join(str(error).split())[:120]
        raise FieldzooError(f"{path} is truncated or is not a {format} model ({cause})") from error


class Export(Predictor):
    """An exported file in its own runtime."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        self.format = path.suffix.lower().removeprefix(".")
        self._engine = open_engine(path, path.read_bytes(), threads)
        self.info = ModelInfo.from_json(self._engine.metadata, path)

    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        outputs = self._engine(np.ascontiguousarray(inputs, np.float32))
        if self.info.mutes_flat_input and not self.info.graph_mutes_flat_input:
            outputs[0][list(map(is_flat, inputs))] = 0
        return outputs
