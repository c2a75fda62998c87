"""Model files and checkpoints from anywhere."""

import json
import pickle
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import fieldzoo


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
