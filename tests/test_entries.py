"""The pretrained entries, the device install and the documented commands."""

import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import golden
import numpy as np
import pytest
import torch
from makers import PITCHES, make_boxes, make_tones, rows_of, tone, write_sound
from packaging.requirements import Requirement
from torch.utils.flop_counter import FlopCounterMode

import fieldzoo
from fieldzoo.cli.list import card_of
from fieldzoo.runtime.entries import ENTRIES

ROOT = Path(__file__).parents[1]
NAMES = ["birds-small", "birds-tiny", "esc10-mobilenetv2", "knocks-mlp", "music-mlp", "pigs-yolov3"]


def test_the_zoo_is_listed_and_small(cli):
    assert fieldzoo.list_models() == NAMES
    assert all(name in cli("list").out for name in NAMES)
    assert "terms" in cli("list", "pigs-yolov3").out
    assert sum(path.stat().st_size for path in ENTRIES.iterdir()) < 15e6
    assert (ENTRIES / "birds-tiny.int8.tflite").stat().st_size <= 1e6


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
    "name", ["birds-small", "birds-tiny", ENTRIES / "birds-tiny.int8.tflite"], ids=["small", "tiny", "int8"]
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


def project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def test_the_device_install_has_the_bounds_of_the_full_one():
    device = project("device")
    assert {*device["dependencies"], *device["optional-dependencies"]["onnx"]} < set(project(".")["dependencies"])


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [
        ("linux", "x86_64", ["litert-torch", "ai-edge-litert"]),
        ("darwin", "arm64", ["litert-torch", "ai-edge-litert"]),
        ("linux", "aarch64", ["ai-edge-litert"]),
        ("win32", "AMD64", ["ai-edge-litert"]),
        ("darwin", "x86_64", []),
    ],
)
def test_the_tflite_extra_asks_only_for_what_has_a_wheel(system, machine, expected):
    platform = {"sys_platform": system, "platform_machine": machine}
    wanted = map(Requirement, project(".")["optional-dependencies"]["tflite"])
    assert [requirement.name for requirement in wanted if requirement.marker.evaluate(platform)] == expected


def device_python(folder, runtime):
    """A fresh environment that holds only the documented requirements, linked from this one, and fieldzoo."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "fieldzoo").symlink_to(Path(fieldzoo.__file__).parent)
    wanted, done = [runtime, *project("device")["dependencies"]], set()
    while wanted:
        requirement = Requirement(wanted.pop())
        if requirement.name not in done and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            done.add(requirement.name)
            package = distribution(requirement.name)
            wanted += package.requires or []
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(package.locate_file(top))
    return folder / "bin/python"


@pytest.mark.parametrize(("format", "runtime"), [("onnx", "onnxruntime"), ("tflite", "ai-edge-litert")])
def test_a_device_needs_no_torch(sound_exports, detector, boxes, tmp_path, format, runtime):
    python = device_python(tmp_path / "device", runtime)

    def run(*arguments):
        return subprocess.run([python, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True)

    assert "No module named 'torch'" in run("-c", "import torch").stderr
    model, sound = f"checkpoint={sound_exports[format]}", write_sound(tmp_path / "a.wav", tone(1000))
    run("-m", "fieldzoo", "predict", model, f"input={sound}", "output=a.csv").check_returncode()
    assert len(rows_of(tmp_path / "a.csv")) == 2
    assert "latency_ms" in run("-m", "fieldzoo", "benchmark", model).stdout
    assert "birds-tiny" in run("-m", "fieldzoo", "list").stdout
    assert "export" in run("-m", "fieldzoo", "benchmark", "checkpoint=birds-small").stderr.splitlines()[0]
    if format == "onnx":
        run(
            "-m", "fieldzoo", "predict", f"checkpoint={detector}/model.onnx", f"input={boxes}", "output=b.csv"
        ).check_returncode()
        assert len(rows_of(tmp_path / "b.counts.csv")) == 48


# The manual's commands run as written, with short schedules added.
BRIEF = ["trainer.max_steps=3", "data.batch_size=4", "compression.steps=2", "compression.pruning.rounds=1"]
BRIEF += ["compression.pruning.importance_samples=8", "compression.pruning.refit_samples=16"]


def check_output(command, settings):
    """What a documented command wrote is what the manual goes on to use it as."""
    if command in ("train", "compress", "run", "export"):
        expected = fieldzoo.load(settings["checkpoint"]).labels if command == "export" else PITCHES
        is_pigs = settings.get("experiment") == "pig_detection"
        assert set(fieldzoo.load(settings["output"]).labels) == set(["sow", "piglet"] if is_pigs else expected)
    elif command == "predict":
        inputs = {str(path) for suffix in ("wav", "png") for path in Path(settings["input"]).rglob(f"*.{suffix}")}
        coverage = rows_of(Path(settings["output"]).with_suffix(".coverage.csv"))
        assert {row["file"] for row in coverage if float(list(row.values())[1]) > 0} == inputs


@pytest.mark.parametrize("page", sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]), ids=lambda path: path.name)
def test_the_manual_runs(cli, page, tmp_path, monkeypatch):
    """Blocks marked `sh` and `python` are run. Those marked `console` need a download, a device or minutes."""
    monkeypatch.chdir(tmp_path)
    make_tones(tmp_path / "recordings", count=6)
    make_boxes(tmp_path / "pen", count=12)
    write_sound(tmp_path / "dawn.wav", tone(3000, 4, 32_000), 32_000)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, namespace)
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else []:
            program, command, *arguments = shlex.split(line, comments=True)
            assert program == "fieldzoo"
            brief = BRIEF if command in ("train", "compress", "run") else []
            offline = ["model.pretrained=false"] * (command in ("train", "run") and "checkpoint=" not in line)
            cli(command, *arguments, *brief, *offline)
            check_output(command, dict(argument.partition("=")[::2] for argument in arguments))
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_demo_ends_with_its_table(cli, tmp_path):
    printed = cli(
        "run",
        "experiment=demo",
        "model.backbone=test_efficientnet",
        "generated_recordings=24",
        *BRIEF,
        f"output={tmp_path}",
    )
    header, *rows = printed.out.splitlines()[-5:]
    assert header.split() == ["model", "macro_ap", "parameters", "macs", "size_mb", "latency_ms"]
    assert [row.split()[1] for row in rows] == ["onnx", "onnx", "tflite", "tflite"]
    assert "generated" in printed.err and "generated" in (tmp_path / "report.html").read_text(encoding="utf-8")
