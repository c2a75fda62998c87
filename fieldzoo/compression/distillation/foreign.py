"""Run an ONNX or TFLite file that fieldzoo did not make, under the contract that its settings state."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from fieldzoo.configs.teacher import Teacher
from fieldzoo.runtime.engines import open_engine
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.labels import clean_label
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.runtime.tables.csv_files import read_text


def _with_last_features(content: bytes) -> bytes:
    """A TFLite file that also gives the input of its last dense layer."""
    from ai_edge_litert.tools import flatbuffer_utils

    model: Any = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph = model.subgraphs[0]
    dense = [
        op for op in graph.operators if flatbuffer_utils.opcode_to_name(model, op.opcodeIndex) == "FULLY_CONNECTED"
    ]
    graph.outputs, model.signatureDefs = [*graph.outputs, *(op.inputs[0] for op in dense[-1:])], None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def read_labels(path: Path) -> list[str]:
    """Their places are those of the outputs, so a label that repeats or means "missing" keeps its own."""
    return [clean_label(line) for line in read_text(path).splitlines() if line.strip()]


def _described(settings: Teacher, student: ModelInfo) -> ModelInfo:
    labels = read_labels(existing(str(settings.labels)))[settings.labels_header :]
    info = ModelInfo(student.task, "teacher", labels, [0.5] * len(labels), multilabel=True)
    if student.sample_rate and settings.sample_rate and settings.window_s:
        info.sample_rate, info.window_samples = settings.sample_rate, round(settings.sample_rate * settings.window_s)
        info.input_shape = [info.window_samples]
    elif not student.sample_rate and settings.image_size:
        info.input_shape = [3, settings.image_size, settings.image_size]
    else:
        needed = "teacher.sample_rate= and teacher.window_s=" if student.sample_rate else "teacher.image_size="
        raise FieldzooError(f"this teacher needs {needed}, or a config such as teacher=birdnet_v24 that gives them")
    return info


class ForeignModel(Predictor):
    """Its outputs are told apart by their shapes, since their order varies from one conversion to the next."""

    def __init__(self, path: Path, settings: Teacher, student: ModelInfo, finds_boxes: bool) -> None:
        self.path, self.settings, self.info = path, settings, _described(settings, student)
        self._engine = open_engine(path, path.read_bytes())
        probe = np.random.default_rng(0).random((1, *self.info.input_shape), np.float32) / 10
        shapes = self._output_shapes(probe)
        if settings.embedding and (1, settings.embedding) not in shapes and path.suffix.lower() == ".tflite":
            self._engine = open_engine(path, _with_last_features(path.read_bytes()))
            shapes = self._output_shapes(probe)
        count = len(self.info.labels)
        wanted = {"corners of boxes": (3, 4)} if finds_boxes else {}
        wanted[f"scores for the {count} labels of {settings.labels}"] = 2 + finds_boxes, count
        wanted |= {f"an embedding of {settings.embedding}": (2, settings.embedding)} if settings.embedding else {}
        self._outputs: list[int] = []
        for what, form in wanted.items():
            fitting = [
                n for n, shape in enumerate(shapes) if (len(shape), shape[-1]) == form and n not in self._outputs
            ]
            if not fitting:
                raise FieldzooError(f"{path} does not give {what}: its outputs are {', '.join(map(str, shapes))}")
            self._outputs.append(fitting[0])
        self._scores = int(finds_boxes)
        self.infer(probe)

    def _output_shapes(self, probe: np.ndarray) -> list[tuple[int, ...]]:
        try:
            return [np.shape(output) or (1,) for output in self._engine(probe)]
        except Exception as error:  # the runtimes raise bare exception types of their own
            cause = " ".join(str(error).split())[:200]
            raise FieldzooError(f"{self.path} does not take float32 {list(probe.shape)}: {cause}") from error

    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        """As for our own models, and then the embedding if there is one."""
        settings = self.settings
        if inputs.ndim == 4:
            inputs = (inputs - np.reshape(settings.mean, (-1, 1, 1))) / np.reshape(settings.std, (-1, 1, 1))
        results = [
            self._engine(np.ascontiguousarray(one[None], np.float32)) for one in inputs
        ]  # its batch may be fixed
        outputs = [np.concatenate([result[number] for result in results]) for number in self._outputs]
        scores = outputs[self._scores]
        if not all(np.isfinite(output).all() for output in outputs):
            raise FieldzooError(f"{self.path} gives NaN or infinite values")
        is_within = scores.min() >= 0 and scores.max() <= 1.001
        if settings.scores == "probabilities" and not is_within:
            raise FieldzooError(f"{self.path} gives scores outside 0 to 1: set teacher.scores=sigmoid or softmax")
        if settings.scores != "probabilities":
            if is_within and scores.shape[-1] > 8:  # so many logits would not all lie there
                raise FieldzooError(f"{self.path} gives probabilities already: set teacher.scores=probabilities")
            outputs[self._scores] = expit(scores) if settings.scores == "sigmoid" else softmax(scores, -1)
        return outputs
