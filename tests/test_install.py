"""What each way of installing brings."""

import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from makers import rows_of, tone, write_sound
from packaging.requirements import Requirement

import fieldzoo

ROOT = Path(__file__).parents[1]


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
