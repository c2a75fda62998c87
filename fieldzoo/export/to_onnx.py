"""Convert to ONNX, and quantise for ONNX Runtime."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization

from fieldzoo.export.calibration import Calibration
from fieldzoo.export.graph import Graph, Quantisable
from fieldzoo.runtime.metadata import METADATA_KEY

WEIGHTED_OPERATORS = ["Conv", "Gemm", "MatMul"]


def convert(graph: Graph, example: torch.Tensor, names: list[str]) -> bytes:
    program = torch.onnx.export(
        graph,
        (torch.cat([example, example]),),  # a batch of one would be taken for a constant
        input_names=names[:1],
        output_names=names[1:],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    return program.model_proto.SerializeToString()


def _all_tensors(model: onnx.ModelProto, names: list[str], inputs: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    exposed.graph.ClearField("output")
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), providers=["CPUExecutionProvider"])
    for example in inputs:
        values = session.run(names, {model.graph.input[0].name: example[None]})
        yield {
            name: value for name, value in zip(names, values, strict=True) if value.dtype == np.float32 and value.size
        }


class _OneExample(quantization.CalibrationDataReader):
    """The quantiser insists on calibrating, though every range is given to it."""

    def __init__(self, feed: dict[str, np.ndarray]) -> None:
        self._feeds = iter([feed])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantise(content: bytes, inputs: np.ndarray, calibrate: Calibration | None) -> bytes:
    model = onnx.ModelProto.FromString(content)
    nodes = [
        node for node in model.graph.node if any(Quantisable.__name__ in entry.value for entry in node.metadata_props)
    ]
    if not calibrate:
        return _with_int8_weights(model, nodes)
    computed = {name for node in model.graph.node for name in node.output}
    names = sorted({name for node in nodes for name in (*node.input, *node.output) if name in computed})
    used_inside = {name for node in nodes for name in node.input}
    ranges = calibrate(
        _all_tensors(model, names, inputs),
        before_sigmoid={node.input[0] for node in nodes if node.op_type == "Sigmoid"},
        exact=set(names) - used_inside,
    )
    overrides = {name: [{"rmin": np.float32(low), "rmax": np.float32(high)}] for name, (low, high) in ranges.items()}
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "float.onnx"))
        quantization.quantize_static(
            source,
            target := Path(folder, "int8.onnx"),
            _OneExample({model.graph.input[0].name: inputs[:1]}),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=[node.name for node in nodes],
            extra_options={"TensorQuantOverrides": overrides},
        )
        return target.read_bytes()


def _with_int8_weights(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> bytes:
    """Store weights as int8. A cast and a product restore them, which the runtime folds when it loads the file."""
    weights = {node.input[1] for node in nodes if node.op_type in WEIGHTED_OPERATORS}
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name in weights]:
        name, values = tensor.name, onnx.numpy_helper.to_array(tensor)
        scale = (np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True) / 127).clip(1e-30)
        tensor.CopyFrom(onnx.numpy_helper.from_array((values / scale).round().astype(np.int8), f"{name}.int8"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(scale, f"{name}.scale"))
        model.graph.node.insert(0, onnx.helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        model.graph.node.insert(
            0, onnx.helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        )
    return model.SerializeToString()


def finish(content: bytes, metadata: str) -> bytes:
    """Put in our metadata, and take out the exporter's, which holds local source paths."""
    model = onnx.ModelProto.FromString(content)
    graph = model.graph
    graph.ClearField("value_info")
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    model.metadata_props.add(key=METADATA_KEY, value=metadata)
    return model.SerializeToString()
