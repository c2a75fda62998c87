"""Exports agree with their source, and work from the file alone."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from makers import PITCHES, RATE, tone

import fieldzoo
from fieldzoo.export import converter
from fieldzoo.export.calibration import clipped_range
from fieldzoo.runtime.entries import ENTRIES

LOW, HIGH = PITCHES


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_an_export_gives_the_same_records_and_nothing_private(sound_model, sound_exports, tones, format):
    source, exported = (
        fieldzoo.load(path).predict(tones / LOW, threshold=0) for path in (sound_model, sound_exports[format])
    )
    assert [record[:4] for record in source] == [record[:4] for record in exported]
    assert [record.score for record in source] == pytest.approx([record.score for record in exported], abs=1e-4)
    content = sound_exports[format].read_bytes()
    secrets = [
        str(tones.parent),
        str(Path(fieldzoo.__file__).parent),
        "site-packages",
        fieldzoo.load(sound_model).info.split["train"][0],
    ]
    assert not [secret for secret in secrets if secret.encode() in content]


def test_an_onnx_file_works_in_the_bare_runtime(onnx_model):
    assert {node.domain for node in onnx.load(onnx_model).graph.node} == {""}
    session = onnxruntime.InferenceSession(onnx_model)
    info = json.loads(session.get_modelmeta().custom_metadata_map["fieldzoo"])
    (scores,) = session.run(None, {"waveform": np.tile(tone(3000)[: info["window_samples"]], (5, 1))})
    assert scores.shape == (5, 2) and info["labels"][scores[4].argmax()] == HIGH


@pytest.mark.parametrize("level", [0, 0.25])
def test_a_flat_window_scores_zero_from_the_file_alone(sound_exports, level):
    flat = np.full((1, RATE), level, np.float32)
    assert not onnxruntime.InferenceSession(sound_exports["onnx"]).run(None, {"waveform": flat})[0].any()
    for path in (sound_exports["tflite"], ENTRIES / "birds-tiny.int8.tflite"):
        (interpreter := Interpreter(str(path))).allocate_tensors()
        (waveform,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.set_tensor(waveform["index"], np.resize(flat, waveform["shape"]))
        interpreter.invoke()
        assert not interpreter.get_tensor(scores["index"]).any()


def test_an_export_that_disagrees_is_not_written(cli, sound_model, tmp_path, monkeypatch):
    faithful = converter.Graph.forward
    monkeypatch.setattr(converter.Graph, "forward", lambda graph, inputs: (faithful(graph, inputs)[0] + 0.001,))
    assert "disagrees" in cli("export", f"checkpoint={sound_model}", f"output={tmp_path}/a.onnx", fails=True).error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_int8_is_small_and_checked(cli, sound_model, sound_exports, tones, tmp_path, format):
    path = tmp_path / f"small.{format}"
    arguments = ["export", f"checkpoint={sound_model}", "precision=int8", f"output={path}"]
    assert "data.root" in cli(*arguments, fails=True).error
    assert "int8 cost" in cli(*arguments, f"data.root={tones}").out
    assert path.stat().st_size < 0.7 * sound_exports[format].stat().st_size
    assert {record.label for record in fieldzoo.load(path).predict(tone(3000), RATE)} == {HIGH}


def test_int8_that_is_clearly_worse_is_refused(cli, sound_model, tones, tmp_path, monkeypatch):
    faithful = converter.Converter.in_int8
    monkeypatch.setattr(converter.Converter, "in_int8", lambda self, inputs, _: faithful(self, inputs * 0))
    monkeypatch.setattr("fieldzoo.export.calibration.clipped_range", lambda *_: (0.0, 1e-6))
    arguments = [f"checkpoint={sound_model}", "precision=int8", f"data.root={tones}", f"output={tmp_path}/a.onnx"]
    assert "max_drop" in cli("export", *arguments, fails=True).error
    assert not list(tmp_path.iterdir())


def test_tflite_keeps_a_long_label_list(sound_model, tmp_path):
    model = fieldzoo.load(sound_model)
    model.info.labels = [f"Vögel {number} " * 9 for number in range(3000)]
    (path := tmp_path / "a.tflite").write_bytes(converter.Converter(model, "tflite").in_int8(tone(1000)[None, :RATE]))
    assert fieldzoo.load(path).labels == model.labels
    assert np.isfinite(fieldzoo.load(path).infer(tone(1000)[None, :RATE])[0]).all()


def test_calibration_clips_a_rare_outlier_but_not_a_full_range():
    values = np.random.default_rng(0).uniform(-1, 1, 3_000_000)
    assert clipped_range(values, (-1, 1)) == pytest.approx((-1, 1))
    assert clipped_range(np.append(values, 5), (-1, 5))[1] < 4
