"""Export a model, and compare the file with its source before it is put in place."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fieldzoo.evaluation.outcome import Outcome, measured
from fieldzoo.export.calibration import activation_ranges
from fieldzoo.export.converter import Converter, check_target
from fieldzoo.runtime.engines import Export
from fieldzoo.runtime.errors import FieldzooError, check_range
from fieldzoo.runtime.files import atomic
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.runtime.timing import latencies_ms
from fieldzoo.zoo.model import ZooModel

log = logging.getLogger(__name__)
SCORE_TOLERANCE, PIXEL_TOLERANCE = 1e-4, 0.1
Judge = Callable[[Predictor], Outcome]  # scores a model on validation data


def _difference(source: ZooModel, exported: Export, inputs: np.ndarray) -> float:
    expected, actual = source.infer(inputs), exported.infer(inputs)
    if [output.shape for output in expected] != [output.shape for output in actual]:
        raise FieldzooError("the export's outputs have other shapes than its source's; nothing was written")
    pairs = list(zip(expected, actual, strict=True))
    boxes, scores = (pairs[:-1], pairs[-1:]) if source.labels else ([], pairs)
    # A custom module's outputs may have any scale.
    difference = max(float(np.abs(own - other).max() / max(1, np.abs(own).max())) for own, other in scores)
    boxes_agree = all(np.allclose(*pair, rtol=1e-3, atol=PIXEL_TOLERANCE) for pair in boxes)
    # Scores near zero would pass any absolute test.
    faint_scores_agree = not source.labels or np.allclose(*scores[0], rtol=0.02, atol=1e-6)
    if not (difference <= SCORE_TOLERANCE and boxes_agree and faint_scores_agree):
        raise FieldzooError(f"the export disagrees with its source (scores by {difference:.2g}); nothing was written")
    return difference


def export(
    model: ZooModel,
    path: str | Path,
    precision: str = "fp32",
    inputs: np.ndarray | None = None,
    judge: Judge | None = None,
    max_drop: float = 0.01,
    overwrite: bool = True,
) -> dict[str, Any]:
    """Write `path` in the format of its suffix, and return what was measured.

    int8 is calibrated on `inputs`, and must not be clearly worse than `max_drop` before the `judge`.
    """
    path = Path(path)
    check_target(format := path.suffix.lower().removeprefix("."), precision)
    check_range("max_drop", max_drop, 0, 1)
    if precision == "int8" and (inputs is None or judge is None):
        raise FieldzooError(
            "int8 needs data to calibrate on, and held-out data to be checked on: add data.root= or data.unlabelled="
        )
    converter = Converter(model, format)
    with atomic(path, overwrite) as scratch:

        def opened(content: bytes) -> Export:
            scratch.write_bytes(content)
            return Export(scratch)

        versions = {"fp32": opened(converter.in_float())}
        probes = model.analysis().probe_inputs()
        checked = probes if inputs is None else np.concatenate([probes, inputs[:16]])
        facts: dict[str, Any] = {"format": format, "precision": precision}
        facts["float_difference"] = _difference(model, versions["fp32"], checked)
        if judge:
            outcome = reference = judge(versions["fp32"])
        if precision == "int8" and inputs is not None and judge:
            for activations in (True, False):
                versions["int8"] = opened(converter.in_int8(inputs, activation_ranges if activations else None))
                drop, at_least = reference.drop_to(outcome := judge(versions["int8"]))
                if math.isnan(drop):
                    raise FieldzooError("int8 cannot be checked: no class has enough held-out examples to be measured")
                facts |= {"int8_activations": activations, "drop": drop}
                if drop <= max_drop:
                    break
                if activations:
                    log.warning(
                        f"int8 activations would lose {drop:.3f} {outcome.metric}, so only the weights are int8. "
                        "`fieldzoo compress compression=int8` makes a network that suits int8 throughout."
                    )
            if at_least > max_drop:
                raise FieldzooError(
                    f"int8 loses {drop:.3f} {outcome.metric}, clearly over max_drop={max_drop}; nothing was written"
                )
        if judge:
            facts |= {"metric": outcome.metric, outcome.metric: measured(outcome.value)}
        latencies = latencies_ms(versions)
        facts |= {
            "size_mb": scratch.stat().st_size / 1e6,
            "latency_ms": latencies[precision],
            "float_latency_ms": latencies["fp32"],
        }
    return facts
