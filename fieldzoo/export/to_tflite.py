"""Convert to TFLite, and quantise for LiteRT."""

from collections.abc import Iterator
from typing import Any

import litert_torch
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import qtyping, quantizer

from fieldzoo.export.calibration import Calibration
from fieldzoo.export.graph import Graph, Quantisable
from fieldzoo.runtime.metadata import METADATA_KEY


def convert(graph: Graph, example: torch.Tensor, names: list[str]) -> bytes:
    return bytes(litert_torch.convert(graph, (example,)).model_content())


def _all_tensors(content: bytes, indices: dict[str, int], inputs: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    interpreter = Interpreter(
        model_content=content,
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    for example in inputs:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], example[None])
        interpreter.invoke()
        yield {name: interpreter.get_tensor(index) for name, index in indices.items()}


def quantise(content: bytes, inputs: np.ndarray, calibrate: Calibration | None) -> bytes:
    tool = quantizer.Quantizer(bytearray(content))
    scope, ranges = f".*{Quantisable.__name__}.*", None
    if calibrate:
        model: Any = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
        graph = model.subgraphs[0]
        names = [tensor.name.decode() for tensor in graph.tensors]
        computed = [*graph.inputs, *(index for operator in graph.operators for index in operator.outputs)]
        indices = {
            names[index]: int(index) for index in computed if graph.tensors[index].type == schema.TensorType.FLOAT32
        }
        inside = [operator for operator in graph.operators if Quantisable.__name__ in names[operator.outputs[0]]]
        sigmoids = [op for op in inside if flatbuffer_utils.opcode_to_name(model, op.opcodeIndex) == "LOGISTIC"]
        found = calibrate(
            _all_tensors(content, indices, inputs),
            before_sigmoid={names[operator.inputs[0]] for operator in sigmoids},
            exact=set(indices) - {names[index] for operator in inside for index in operator.inputs},
        )
        ranges = {}
        for name, (low, high) in found.items():
            shape = [1] * len(graph.tensors[indices[name]].shape)
            ranges[name] = {"min": np.full(shape, low, np.float32), "max": np.full(shape, high, np.float32)}
        tool.add_static_config(scope, qtyping.TFLOperationName.ALL_SUPPORTED, activation_num_bits=8, weight_num_bits=8)
    else:
        for operator in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            tool.add_weight_only_config(scope, qtyping.TFLOperationName(operator), num_bits=8)
    return bytes(tool.quantize(ranges, enable_progress_bar=False, enable_progress_report=False).quantized_model)


def finish(content: bytes, metadata: str) -> bytes:
    """Put in our metadata, and shorten the names of tensors, which take a tenth of a small file."""
    model: Any = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    for graph in model.subgraphs:
        for index, tensor in enumerate(graph.tensors):
            tensor.name = str(index).encode()
    entry, buffer = schema.MetadataT(), schema.BufferT()
    entry.name, entry.buffer, buffer.data = (
        METADATA_KEY.encode(),
        len(model.buffers),
        np.frombuffer(metadata.encode(), np.uint8),
    )
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or []), entry]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
