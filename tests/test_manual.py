"""The documented commands and calls run as written."""

import re
import shlex
from pathlib import Path

import pytest
from makers import PITCHES, SPOTS, make_boxes, make_photos, make_tones, rows_of, tone, write_sound

import fieldzoo

ROOT = Path(__file__).parents[1]
# The manual's commands run as written, with short schedules added.
BRIEF = ["trainer.max_steps=3", "data.batch_size=4", "compression.steps=2", "compression.pruning.rounds=1"]
BRIEF += ["compression.pruning.importance_samples=8", "compression.pruning.refit_samples=16"]


def check_output(command, settings):
    """What a documented command wrote is what the manual goes on to use it as."""
    if command in ("train", "distill", "compress", "run", "export"):
        expected = fieldzoo.load(settings["checkpoint"]).labels if command == "export" else PITCHES
        expected = {"pen": ["sow", "piglet"], "leaves": SPOTS}.get(settings.get("data.root"), expected)
        assert set(fieldzoo.load(settings["output"]).labels) == set(expected)
    elif command == "predict":
        inputs = {
            str(path) for suffix in ("wav", "png", "jpg") for path in Path(settings["input"]).rglob(f"*.{suffix}")
        }
        coverage = rows_of(Path(settings["output"]).with_suffix(".coverage.csv"))
        assert {row["file"] for row in coverage if float(list(row.values())[1]) > 0} == inputs


@pytest.mark.parametrize("page", sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]), ids=lambda path: path.name)
def test_the_manual_runs(cli, page, tmp_path, monkeypatch):
    """Blocks marked `sh` and `python` are run. Those marked `console` need a download, a device or minutes."""
    monkeypatch.chdir(tmp_path)
    make_tones(tmp_path / "recordings", count=6)
    make_boxes(tmp_path / "pen", count=12)
    make_photos(tmp_path / "leaves", count=6)
    write_sound(tmp_path / "dawn.wav", tone(3000, 4, 32_000), 32_000)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, namespace)
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else []:
            program, command, *arguments = shlex.split(line, comments=True)
            assert program == "fieldzoo"
            brief = BRIEF if command in ("train", "distill", "compress", "run") else []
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
