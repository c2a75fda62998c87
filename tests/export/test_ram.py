"""Budgets of RAM, and the spectrum that needs little of it."""

import numpy as np
import pytest
import torch
from makers import RATE, SOUND_TRAINING, metrics_of, tone
from torch import nn

import fieldzoo
from fieldzoo import compression
from fieldzoo.compression.pruning.allocation import within_peak
from fieldzoo.compression.pruning.importance import Importance
from fieldzoo.export.lean_spectrum import LeanMelBands
from fieldzoo.export.micro import _operators
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.zoo.frontends.spectrograms import MelBands


@pytest.mark.parametrize("seed", range(12))
def test_the_lean_spectrum_is_the_usual_one(seed):
    rng = np.random.default_rng(seed)
    n_fft = 2 ** int(rng.integers(6, 12))
    hop, mels = 8 * int(rng.integers(n_fft // 32 + 1, n_fft // 8 + 1)), int(rng.integers(4, 100))
    bands = MelBands(16_000, n_fft, hop, mels, rng.uniform(0, 500), rng.choice([8000, rng.uniform(1000, 8000)]))
    sound = torch.from_numpy(rng.standard_normal((1, int(rng.integers(n_fft, 30 * n_fft))), np.float32))
    torch.testing.assert_close(LeanMelBands(bands)(sound), bands(sound), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_any_choice_below_the_ceilings_fits_and_no_ceiling_could_rise(seed):
    rng, options = np.random.default_rng(seed), [np.arange(1, 9)] * 5
    sizes, importances = rng.uniform(1, 10, 5), [Importance(rng.random(8), 0.0) for _ in options]

    def peak(widths):
        return np.convolve(widths * sizes, [1, 1]) / 40

    ceilings = np.array([own[-1] for own in within_peak(options, importances, peak)])
    assert peak(ceilings).max() <= 1
    assert all(peak(ceilings + step).max() > 1 for step in np.eye(5)[ceilings < 8])


def test_a_network_that_is_too_wide_at_its_start_fits_the_arena(tmp_path):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 32, 3, 4), nn.ReLU(), nn.Conv2d(32, 4, 1)]
    model, loader = nn.Sequential(*layers), torch.rand(8, 8, 1, 32, 32)
    result = compression.compress(model, list(loader), ram_kb=150, steps=0)  # its first map alone takes 256 KB
    result.export(tmp_path / "small.tflite")
    runtime.Interpreter.from_file(str(tmp_path / "small.tflite"), arena_size=150 * 1024).invoke()
    assert result.info.for_micro
    assert 24 <= result.model[0].out_channels <= 32 and result.model[2].out_channels == 32
    with pytest.raises(FieldzooError, match="ram_kb=20 cannot be met: the smallest possible is"):
        compression.compress(model, list(loader), ram_kb=20, steps=0)
    with pytest.raises(FieldzooError, match="needs the format tflite"):
        compression.compress(model, list(loader), ram_kb=150, format="onnx")


def test_birds_micro_fits_its_ram_and_flash(cli, tmp_path):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    cli("export", "checkpoint=birds-micro", "format=tflite_micro", "precision=int8", f"output={tmp_path}/a.tflite")
    runtime.Interpreter.from_file(str(tmp_path / "a.tflite"), arena_size=256 * 1024).invoke()
    assert (tmp_path / "a.tflite").stat().st_size <= 300_000


def test_a_window_can_be_shortened_and_is_compared_with_the_whole_one(cli, tones, tmp_path):
    quick = ["trainer.max_steps=10", "compression.steps=2", "compression.pruning.rounds=1", "format=onnx"]
    shorter = ["model.window_s=0.5", "compression.window_s=0.25"]
    cli("run", *SOUND_TRAINING, *quick, *shorter, f"data.root={tones}", f"output={tmp_path}")
    assert fieldzoo.load(tmp_path / "model.onnx").predict(tone(1000), RATE, threshold=0)[0].end_s == 0.25
    trained = metrics_of(tmp_path / "teacher")["validation"]
    assert metrics_of(tmp_path)["before"]["value"] == pytest.approx(trained[trained["metric"]])
    arguments = [f"checkpoint={tmp_path}", f"data.root={tones}", "compression.window_s=0.5", f"output={tmp_path}/again"]
    assert "compression.window_s" in cli("compress", *arguments, fails=True).error


def test_a_plain_tflite_export_keeps_the_ram_budget_of_its_model(cli, tmp_path):
    assert fieldzoo.load("birds-micro").info.for_micro
    cli("export", "checkpoint=birds-micro", f"output={tmp_path}/a.tflite")
    operators = _operators((tmp_path / "a.tflite").read_bytes())
    assert "GATHER_ND" in operators and "BATCH_MATMUL" not in operators
