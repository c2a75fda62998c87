"""Networks that score each frame, and the timelines that they learn from."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from makers import RATE, metrics_of, tone, write_sound

import fieldzoo
from fieldzoo.datamodules.sound.clips import SOMEWHERE, TIMELINE_STEPS, Clip
from fieldzoo.datamodules.sound.recordings import Recording
from fieldzoo.training.objectives import Framewise, Uncertain
from fieldzoo.training.spec_augment import SpecAugment, draw_chance

EVENTS = st.lists(st.tuples(st.integers(0, 2999), st.integers(1, 1500), st.integers(0, 2)), max_size=6)


@given(EVENTS, st.integers(0, 2000), st.integers(1, 10 * TIMELINE_STEPS))
def test_a_timeline_marks_the_window_s_classes_only_while_they_sound(events, start, length):
    events = np.array([(first, first + duration, kind) for first, duration, kind in events], int).reshape(-1, 3)
    clip = Clip(Recording(Path(), events=[]), Path(), 0, 5000, events)
    timeline = clip.timeline(start, start + length, 3, window=10 * TIMELINE_STEPS)
    assert (timeline.max(axis=0) == clip.targets(start, start + length, 3)).all()
    sounding = np.zeros((5000, 3), bool)
    for first, last, kind in events:
        sounding[first : min(last, start + length), kind] = True
    assert (timeline <= sounding[start : start + 10 * TIMELINE_STEPS].reshape(-1, 10, 3).any(axis=1)).all()


@given(st.integers(0, 1000))
def test_a_timeline_stretches_with_its_picture(seed):
    torch.manual_seed(seed)
    timelines = (torch.rand(4, TIMELINE_STEPS, 1) > 0.7).float()
    pictures, moved = SpecAugment(0.4, 0)(timelines[:, None].repeat(1, 3, 1, 8), timelines, draw_chance(timelines))
    assert torch.equal(pictures[:, 0, :, :1], moved) and not torch.equal(moved, timelines)


@pytest.mark.parametrize(("mark", "others_fall"), [(1, True), (SOMEWHERE, False)])
def test_only_a_label_with_times_teaches_where_a_class_is_not(mark, others_fall):
    outputs, timeline = torch.zeros(1, 4, 1, requires_grad=True), torch.zeros(1, 8, 1)
    timeline[0, : 2 if mark == 1 else 8] = mark
    Framewise(Uncertain()).loss(outputs, timeline).backward()
    assert outputs.grad[0, 0] < 0
    assert ((outputs.grad[0, 1:] > 0) == others_fall).all()


def test_callnet_learns_marked_calls_and_exports(cli, tmp_path):
    for number in range(12):
        sound, (label, pitch) = tone(0, 2, seed=number), [("low", 1500), ("high", 5000)][number % 2]
        start = 0.1 + number / 8
        sound[round(start * RATE) :][:3200] += 0.2 * np.sin(2 * np.pi * pitch * np.arange(3200) / RATE)
        write_sound(tmp_path / f"calls/{number}.wav", sound)
        (tmp_path / f"calls/{number}.txt").write_text(f"{start}\t{start + 0.2}\t{label}\n")
    write_sound(tmp_path / "unlabelled/a.wav", tone(3000, 3))
    data = [f"data.root={tmp_path}/calls", "data.val_fraction=0.3", "data.batch_size=16"]
    cli("train", *data, "model.resolution=0.35", "trainer.max_steps=100", f"output={tmp_path}/big")
    brief = ["compression.steps=20", "compression.pruning.rounds=1", f"data.unlabelled={tmp_path}/unlabelled"]
    cli("compress", f"checkpoint={tmp_path}/big", *data, *brief, f"output={tmp_path}/small")
    assert metrics_of(tmp_path / "small")["validation"]["macro_ap"] == 1

    cli("export", f"checkpoint={tmp_path}/small", data[0], "precision=int8", f"output={tmp_path}/small.onnx")
    assert {record.label for record in fieldzoo.load(tmp_path / "small.onnx").predict(sound, RATE)} == {"high"}
    model = fieldzoo.load(tmp_path / "small")
    assert model(torch.zeros(3, *model.info.input_shape)).shape == (3, 2)
    assert model.embed(sound, RATE).shape == (2, model.network.classifier.in_features)
