"""Check a TFLite file in TFLite Micro's own interpreter, and write it out as a C array."""

import re
import textwrap
from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.tools import flatbuffer_utils

from fieldzoo.runtime.engines import Export, no_native_chatter
from fieldzoo.runtime.errors import FieldzooError, import_extra
from fieldzoo.runtime.metadata import ModelInfo

ARENAS = range(8 * 1024, 64 * 2**20, 1024)  # the sizes that are tried, in bytes
# The two runtimes round int8 differently.
TOLERANCE = {"fp32": 1e-3, "int8": 0.05}


class Needs(NamedTuple):
    arena_bytes: int
    operators: list[str]
    difference: float  # between its scores and LiteRT's


def _interpreter(content: bytes, arena_bytes: int) -> Any:
    """None if the model cannot be set up in that arena."""
    runtime = import_extra("tflite_micro.python.tflite_micro.runtime", "micro")
    try:
        with no_native_chatter():
            return runtime.Interpreter.from_bytes(content, arena_size=arena_bytes)
    except RuntimeError:
        return None


def _operators(content: bytes) -> list[str]:
    model: Any = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    return sorted({flatbuffer_utils.opcode_to_name(model, op.opcodeIndex) for op in model.subgraphs[0].operators})


def smallest_arena(content: bytes) -> int:
    """In bytes."""
    if not _interpreter(content, ARENAS[-1]):
        raise FieldzooError(
            f"TFLite Micro cannot run this model, which uses {', '.join(_operators(content))}; nothing was written. "
            "In int8 it needs int8 activations, as `fieldzoo compress compression=int8` allows"
        )
    return ARENAS[bisect_left(ARENAS, True, key=lambda size: bool(_interpreter(content, size)))]


def check(content: bytes, exported: Export) -> Needs:
    """Find the smallest arena, and in it compare the scores with LiteRT's."""
    arena_bytes = smallest_arena(content)
    interpreter, difference = _interpreter(content, arena_bytes), 0.0
    for example in exported.analysis().probe_inputs():
        interpreter.set_input(np.ascontiguousarray(example[None]), 0)
        interpreter.invoke()
        expected = exported.infer(example[None])
        difference = np.maximum(difference, np.abs(interpreter.get_output(len(expected) - 1) - expected[-1]).max())
    if not difference <= TOLERANCE[exported.info.precision]:
        raise FieldzooError(f"TFLite Micro's scores differ from LiteRT's by {difference:.2g}; nothing was written")
    return Needs(arena_bytes, _operators(content), float(difference))


def _c_string(text: str) -> str:
    return '"' + re.sub(rb"[^\w .,-]", lambda byte: b"\\%03o" % byte[0][0], text.encode()).decode() + '"'


def c_header(stem: str, content: bytes, info: ModelInfo, needs: Needs) -> str:
    name = re.sub(r"\W|^(?=\d)", "_", stem, flags=re.ASCII)
    numbers = {"model_bytes": len(content), "arena_bytes": needs.arena_bytes, "classes": len(info.labels)}
    numbers |= {"sample_rate": info.sample_rate, "window_samples": info.window_samples} if info.sample_rate else {}
    rows = (", ".join(map(str, content[first : first + 24])) for first in range(0, len(content), 24))
    lines = [
        *(f"// {line}" for line in textwrap.wrap(f"Operators to register: {', '.join(needs.operators)}.", 110)),
        "#pragma once",
        "#include <stdalign.h>",
        *(f"enum {{ {name}_{key} = {value} }};" for key, value in numbers.items()),
        f"static const char {name}_terms[] = {_c_string('; '.join(info.licences))};",
        f"static const char *const {name}_labels[] = {{{', '.join(map(_c_string, info.labels))}}};",
        f"static const float {name}_thresholds[] = {{{', '.join(f'{float(own)}f' for own in info.thresholds)}}};",
        f"alignas(16) static const unsigned char {name}_model[] = {{",
        *(f"  {row}," for row in rows),
        "};",
    ]
    return "\n".join(lines) + "\n"
