"""The pretrained entries."""

import subprocess
import sys
from pathlib import Path

import golden
import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import fieldzoo
from fieldzoo.cli.list import card_of
from fieldzoo.runtime.entries import ENTRIES

ROOT = Path(__file__).parents[2]
NAMES = [
    "beans-b0",
    "birds-b0",
    "birds-europe",
    "birds-micro",
    "birds-small",
    "birds-tiny",
    "esc10-mobilenetv2",
    "knocks-mlp",
    "music-mlp",
    "pigs-yolov3",
]


def test_the_zoo_is_listed_and_small(cli):
    assert fieldzoo.list_models() == NAMES
    assert all(name in cli("list").out for name in NAMES)
    assert "terms" in cli("list", "pigs-yolov3").out
    assert sum(path.stat().st_size for path in ENTRIES.iterdir()) < 15e6
    assert (ENTRIES / "birds-tiny.int8.tflite").stat().st_size <= 1e6
    assert (ENTRIES / "birds-europe.int8.tflite").stat().st_size <= 2e6


@pytest.mark.parametrize("name", NAMES)
def test_published_sizes_are_true(name):
    model, card = fieldzoo.load(name), card_of(name)
    features = model.frontend(torch.zeros(1, *model.info.input_shape))
    with FlopCounterMode(display=False) as counter:
        model.network(features)
    macs, parameters = counter.get_total_flops() // 2, sum(parameter.numel() for parameter in model.parameters())
    assert (card["macs"], card["parameters"]) == (macs, parameters)
    row = next(
        line for line in (ROOT / "docs/zoo.md").read_text(encoding="utf-8").splitlines() if f"| `{name}` |" in line
    )
    assert f"| {parameters:,} | {macs:,} |" in row
    assert all(card[field] for field in ("metrics", "data", "terms", "limits", "commands"))
    assert "/" not in card["commands"]


@pytest.mark.parametrize(
    "name",
    [*(name for name in NAMES if name.startswith("birds")), *sorted(ENTRIES.glob("*.tflite"))],
    ids=lambda x: Path(x).name,
)
@pytest.mark.parametrize("level", [0, 2e-5, 0.01, 0.3])
def test_the_bird_entries_hear_nothing_in_silence_or_noise(name, level):
    model, noise = fieldzoo.load(name), np.random.default_rng(0).normal(0, level, 48_000 * 10)
    assert model.predict(noise, 48_000) == model.predict(noise[:4000], 48_000) == []


@pytest.mark.parametrize("level", [0, 2e-5, 0.01, 0.3])
def test_the_esc10_entry_hears_nothing_in_silence_or_noise(level):
    assert fieldzoo.load("esc10-mobilenetv2").predict(np.random.default_rng(0).normal(0, level, 160_000), 16_000) == []


@pytest.mark.parametrize("gain_db", [-20, -40, -60])
def test_the_esc10_entry_does_not_hear_the_recorder_s_gain(gain_db):
    model = fieldzoo.load("esc10-mobilenetv2")
    for sound in golden.sounds():
        loud, quiet = (model.predict(sound * 10 ** (db / 20), 48_000, threshold=0) for db in (0, gain_db))
        assert [record.score for record in quiet] == pytest.approx([record.score for record in loud], abs=0.02)


def test_using_an_entry_changes_no_global_state():
    script = """
import logging, os, sys, torch
def state():
    return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled(), logging.root.handlers[:]
before = state()
import fieldzoo
fieldzoo.load("birds-small").predict(torch.zeros(9000), 48000)
assert state() == before and "lightning" not in sys.modules and "hydra" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("level", "noise"), [(0, 0), (255, 0), (20, 8), (128, 60)])
def test_the_bean_entry_sees_nothing_in_a_blank_or_noisy_frame(level, noise):
    pixels = np.random.default_rng(0).normal(level, noise, (240, 320, 3)).clip(0, 255).astype(np.uint8)
    assert fieldzoo.load("beans-b0").predict(pixels) == []
