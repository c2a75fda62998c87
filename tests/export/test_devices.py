"""Exports for microcontrollers and for BirdNET's software."""

import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from makers import PITCHES, tone
from scipy.special import expit

import fieldzoo

LOW, HIGH = PITCHES


def test_the_birdnet_file_keeps_its_contract_and_scores_as_predict_does(cli, sound_model, tmp_path):
    (names := tmp_path / "names.txt").write_text(f"{LOW}_Green_finch\n{LOW}_Greenfinch\n", encoding="utf-8")
    cli("export", f"checkpoint={sound_model}", "format=birdnet", f"names={names}", f"output={tmp_path}/a.tflite")
    model, interpreter = fieldzoo.load(sound_model), Interpreter(str(tmp_path / "a.tflite"))
    interpreter.allocate_tensors()
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert (given["shape"].tolist(), given["dtype"], taken["shape"].tolist()) == ([1, 144_000], np.float32, [1, 2])
    assert (tmp_path / "a.txt").read_text(encoding="utf-8").splitlines() == [f"{HIGH}_{HIGH}", f"{LOW}_Greenfinch"]
    late = np.concatenate([tone(0, 2, 48_000), tone(3000, 1, 48_000)])
    for sound in (tone(1000, 3, 48_000), late, np.zeros(144_000, np.float32)):
        interpreter.set_tensor(given["index"], sound[None])
        interpreter.invoke()
        scores = np.reshape([record.score for record in model.predict(sound, 48_000, threshold=0)], (-1, 2))
        assert expit(interpreter.get_tensor(taken["index"])[0]) == pytest.approx(scores.max(0), abs=0.02)


@pytest.mark.parametrize("name", ["knocks-mlp", "pigs-yolov3"])
def test_only_models_of_sound_windows_can_stand_in_for_birdnet(cli, name, tmp_path):
    arguments = [f"checkpoint={name}", "format=birdnet", f"output={tmp_path}/a.tflite"]
    assert "windows of at most 3 s" in cli("export", *arguments, fails=True).error and not any(tmp_path.iterdir())


def test_the_c_array_is_the_file_and_runs_in_the_stated_arena(cli, tmp_path):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    arguments = ["checkpoint=birds-tiny", "format=tflite_micro", "precision=int8", f"output={tmp_path}/2 birds.tflite"]
    assert "CONV_2D" in cli("export", *arguments).out
    header = (tmp_path / "2 birds.h").read_text()
    content = bytes(map(int, re.findall(r"\d+", header.partition("_2_birds_model[] =")[2])))
    assert content == (tmp_path / "2 birds.tflite").read_bytes()
    arena = int(re.search(r"arena_bytes = (\d+)", header)[1])
    runtime.Interpreter.from_bytes(content, arena_size=arena).invoke()
    with pytest.raises(RuntimeError):
        runtime.Interpreter.from_bytes(content, arena_size=arena - 1024)
    (tmp_path / "2 birds.tflite").unlink()
    assert "2 birds.h already exists" in cli("export", *arguments, fails=True).error
