"""The entries keep their scores, and what a release stored opens whole."""

import json

import golden
import numpy as np
import pytest
import torch
from makers import RATE, tone
from safetensors import safe_open
from torch import nn

import fieldzoo
from fieldzoo import compression


@pytest.mark.parametrize(("name", "source"), golden.models().items(), ids=golden.models())
def test_scores_are_the_stored_ones(name, source):
    expected, actual = np.array(golden.stored()[name]), np.array(golden.scores_of(source))
    assert expected.size and actual.shape == expected.shape
    assert actual[:, :-1] == pytest.approx(expected[:, :-1], abs=0.05 if expected.shape[1] > 2 else 1e-6)
    # Logarithms, or faint scores would pass whatever they were. int8 kernels round differently from CPU to CPU.
    logarithms = [np.log(scores[:, -1] + 1e-6) for scores in (actual, expected)]
    assert logarithms[0] == pytest.approx(logarithms[1], abs=0.5 if "int8" in name else 0.005)


@pytest.mark.parametrize("name", ["sound", "frozen", "table", "detector"])
def test_a_model_file_of_format_1_opens_whole(name):
    path = golden.FORMAT_1 / f"{name}.safetensors"
    model = fieldzoo.load(path)
    with safe_open(path, "pt") as file:
        stored = json.loads(file.metadata()["fieldzoo"])
        weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no dictionary)
    assert stored["format_version"] == 1
    torch.testing.assert_close(dict(model.state_dict()), weights, atol=0, rtol=0)
    for field in ("labels", "thresholds", "split", "metrics", "provenance", "macs"):
        assert getattr(model.info, field) == stored[field]


@pytest.mark.parametrize("name", ["sound.safetensors", "sound.onnx", "sound.int8.tflite"])
def test_a_sound_model_of_format_1_hears_its_tones_and_not_a_dead_microphone(name):
    model = fieldzoo.load(golden.FORMAT_1 / name)
    assert {record.label for record in model.predict(tone(3000), RATE)} == {"high"}
    assert {record.score for record in model.predict(np.zeros(RATE), RATE, threshold=0)} == {0}


def test_a_compressed_module_of_format_1_opens():
    path = golden.FORMAT_1 / "custom.safetensors"
    module = compression.load(path, nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3)))
    with safe_open(path, "pt") as file:
        first, first_bias, last, last_bias = (
            file.get_tensor(f"network.{layer}.{kind}") for layer in (0, 2) for kind in ("weight", "bias")
        )
    inputs = torch.linspace(-1, 1, 8).view(2, 4)
    torch.testing.assert_close(module(inputs), (inputs @ first.T + first_bias).relu() @ last.T + last_bias)
