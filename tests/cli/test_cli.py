"""What users type, and what they are told."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import rows_of, settings_for, tone, write_sound


@pytest.mark.parametrize(
    "name", ["site (2)", "Grünfink", "a,b", "2024_05_01", "007", "x=1", "[a]", "it's", "${x}", "null"]
)
def test_paths_work_as_typed(cli, onnx_model, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    write_sound(tmp_path / name / "a.wav", tone(1000))
    cli("predict", f"checkpoint={onnx_model}", f"input={name}", f"output=~/{name}.csv")
    assert rows_of(tmp_path / f"{name}.csv")[0]["file"] == f"{name}/a.wav"


@given(st.text(st.sampled_from("a1 \\'\"${},=()[]:ü#"), max_size=8))
def test_any_path_passes_through_hydra_unchanged(name):
    assert settings_for(f"output=x{name}").output == f"x{name}"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dance", "not a command"),
        ("train output=out", "data.root= is missing"),
        ("train data.root=nowhere output=out", "nowhere does not exist"),
        ("train data.rot=. output=out", "no setting 'data.rot'"),
        ("train experiment=cats output=out", "bird_sounds"),
        ("train model=yolov3 data.root=. output=out", "pick another"),
        ("train data.root=. output=out seed=x", "seed=x"),
        ("train data.root=TONES output=out data.mix=much", "data.mix"),
        ("train experiment=pig_sounds data.root=TONES output=out model.backbone=nonesuch", "no backbone"),
        ("train data.root=TONES output=out trainer.max_steps=many", "max_steps"),
        ("train data.root=TONES output=MODEL", "already exists"),
        ("predict checkpoint=nonesuch input=. output=a.csv", "neither a file nor a zoo entry"),
        ("predict checkpoint=MODEL output=a.csv", "input="),
        ("predict checkpoint=MODEL input=. output=a.csv", "holds no"),
        ("predict checkpoint=MODEL input=TONES output=a.csv threshold=2", "threshold=2"),
        ("predict checkpoint=MODEL input=TONES output=a.csv overlap_s=1", "overlap_s=1"),
        ("predict checkpoint=MODEL input=my card output=a.csv", "quotes"),
        ("compress checkpoint=MODEL data.root=TONES budget.macs=0.00001 output=out", "smallest possible"),
        ("compress checkpoint=MODEL data.root=TONES data.rot=1 output=out", "no setting 'data.rot'"),
        ("export checkpoint=MODEL format=tflite output=a.onnx", "must end in .tflite"),
    ],
)
def test_a_mistake_gets_one_clear_line(cli, sound_model, tones, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    words = [word.replace("MODEL", str(sound_model)).replace("TONES", str(tones)) for word in arguments.split()]
    result = cli(*words, fails=True)
    assert cause in result.error and "\n" not in result.error and not result.err
    assert not list(tmp_path.iterdir())


def test_help_and_cfg(cli):
    assert "compress" in cli("--help").out
    assert "threshold" in cli("predict", "--help").out
    assert "kind: yolov3" in cli("train", "experiment=pig_detection", "--cfg", "job").out


def test_benchmark_reports_on_model_files_and_exports(cli, sound_model, sound_exports, tmp_path):
    for number, path in enumerate([sound_model / "model.safetensors", *sound_exports.values()]):
        cli("benchmark", f"checkpoint={path}", "threads=1", f"output={tmp_path}/{number}.json")
        results = json.loads((tmp_path / f"{number}.json").read_text())
        assert results["size_mb"] == path.stat().st_size / 1e6
        assert results["times_real_time"] == pytest.approx(1000 / results["latency_ms"], rel=0.01)  # a window is 1 s
