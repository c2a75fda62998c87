"""What users type, and what they are told."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from makers import compose, rows_of, tone, write_sound
from safetensors.torch import load_file, save_file

import fieldzoo
from fieldzoo.cli.launch import protected
from fieldzoo.zoo.rate_search import adaptive_probability, search_rate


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
    assert compose(protected(f"output=x{name}", False))["output"] == f"x{name}"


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


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("suffix", ["safetensors", "onnx", "tflite"])
def test_truncated_and_foreign_model_files_are_named_and_never_run(sound_model, sound_exports, tmp_path, suffix):
    whole = (sound_model / f"model.{suffix}").read_bytes()
    for content in (whole[: len(whole) // 2], b"", pickle.dumps(Trap(tmp_path / "ran"))):
        (path := tmp_path / f"bad.{suffix}").write_bytes(content)
        with pytest.raises(fieldzoo.FieldzooError, match=f"bad.{suffix} is truncated or is not"):
            fieldzoo.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "upgrade fieldzoo"),
        ({"network": {"kind": "os"}}, "not one of"),
        (
            {
                "network": {
                    "kind": "cnn",
                    "backbone": "local-dir:x",
                    "inputs": 3,
                    "classes": 2,
                    "pooling": "max",
                    "dropout": 0,
                }
            },
            "no backbone",
        ),
    ],
)
def test_metadata_cannot_name_anything_else(sound_model, tmp_path, change, cause):
    info = json.loads(fieldzoo.load(sound_model).info.to_json()) | change
    save_file(load_file(sound_model / "model.safetensors"), tmp_path / "a.safetensors", {"fieldzoo": json.dumps(info)})
    with pytest.raises(fieldzoo.FieldzooError, match=cause):
        fieldzoo.load(tmp_path / "a.safetensors")


def test_a_checkpoint_cannot_run_code(cli, tones, tmp_path):
    torch.save({"state_dict": Trap(tmp_path / "ran")}, tmp_path / "last.ckpt")
    error = cli(
        "train", "experiment=wheat_impacts", f"data.root={tones}", f"output={tmp_path}", "resume=true", fails=True
    ).error
    assert "nothing in it was run" in error and not (tmp_path / "ran").exists()


def test_hub_addresses_go_through_huggingface_hub(sound_model, tmp_path, monkeypatch):
    asked = []
    copy = shutil.copy(sound_model / "model.safetensors", tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *a, revision: asked.append((*a, revision)) or copy)
    assert fieldzoo.load("hf://owner/repo").labels == fieldzoo.load(sound_model).labels
    fieldzoo.load("hf://owner/repo@refs%2Fpr%2F1/small/a.safetensors")
    assert asked == [("owner/repo", "model.safetensors", None), ("owner/repo", "small/a.safetensors", "refs/pr/1")]


def test_probabilities_fall_from_the_mean_to_the_best():
    assert [adaptive_probability(0.8, fitness, 2, 4) for fitness in (1, 2, 3, 4)] == [0.8, 0.8, 0.4, 0]


@given(st.integers(0, 100), st.sampled_from(["genetic", "random"]))
def test_the_rate_search_spends_its_evaluations_and_finds_the_peak(seed, method):
    trials = search_rate(lambda rate: -abs(np.log10(rate) + 2), method, 40, 1e-4, 1, seed)
    assert len(dict(trials)) == 40 and 2e-3 < trials[0][0] < 5e-2
