"""From detections to clips, and from checked clips to training data and thresholds."""

import json
import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import PITCHES, RATE, read_data, tone, write_sound
from scipy.special import expit, logit

import fieldzoo
from fieldzoo.evaluation.precision import threshold_at
from fieldzoo.review.clips import choose
from fieldzoo.runtime.sound.records import SoundRecord

LOW, HIGH = PITCHES


@pytest.fixture
def clips(cli, tmp_path, monkeypatch):
    """Three recordings of noise, each with an owl every 4 s."""
    monkeypatch.chdir(tmp_path)
    rows = ["file,start_s,end_s,label,score"]
    for number in range(3):
        write_sound(tmp_path / f"site{number}/a.wav", tone(0, 13, seed=number))
        rows += [f"site{number}/a.wav,{4 * n},{4 * n + 1},owl,0.{3 + 2 * number}{n}" for n in range(4)]
    (tmp_path / "found.csv").write_text("\n".join(rows))
    return lambda *arguments, **options: cli("clips", "input=found.csv", *arguments, **options)


def samples_of(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(10**7), np.int16)


@pytest.mark.parametrize(
    ("pick", "scores"), [("best", [0.71, 0.72, 0.73]), ("unsure", [0.5, 0.51, 0.52]), ("spread", [0.3, 0.51, 0.73])]
)
def test_clips_are_picked_by_their_scores(clips, pick, scores, tmp_path):
    clips("output=out", f"pick={pick}", "count=3")
    assert sorted(float(path.name[:5]) for path in tmp_path.glob("out/owl/*")) == pytest.approx(scores, abs=0.011)


def test_a_clip_is_its_recording_s_own_samples_with_context(clips, tmp_path):
    clips("output=out")
    whole = samples_of(tmp_path / "site0/a.wav")
    for path, (start, end) in zip(
        sorted(tmp_path.glob("out/owl/0.3*")), [(0, 2), (3, 6), (7, 10), (11, 13)], strict=True
    ):
        np.testing.assert_array_equal(samples_of(path), whole[start * RATE : end * RATE])


def test_reviewed_clips_are_not_cut_again_and_not_replaced(clips, tmp_path):
    clips("output=first", "count=8")
    (wrong := next(tmp_path.glob("first/owl/*"))).rename(tmp_path / "first/background" / wrong.name)
    assert "not an empty folder" in clips("output=first", fails=True).error
    clips("output=second", "reviewed=first")
    assert len({path.name for path in tmp_path.glob("*/*/0*.wav")}) == len([*tmp_path.glob("*/*/0*.wav")]) == 12


def test_a_missing_recording_is_named_and_the_rest_are_cut(clips, tmp_path):
    (tmp_path / "site1/a.wav").unlink()
    assert "site1/a.wav" in clips("output=out", fails=True).error and len([*tmp_path.glob("out/owl/*")]) == 8


def test_a_label_cannot_lead_out_of_the_folder(clips, tmp_path):
    (tmp_path / "found.csv").write_text("file,start_s,end_s,label,score\nsite0/a.wav,0,1,../owl,0.5\n")
    assert "cannot be the name of a folder" in clips("output=out", fails=True).error


def test_the_clips_of_a_recording_stay_on_one_side_and_count_as_it(clips, tmp_path):
    clips("output=out", "context_s=0")
    for wrong in tmp_path.glob("out/owl/*_4.000s*"):
        wrong.rename(tmp_path / "out/background" / wrong.name)
    data = read_data(tmp_path / "out", val_fraction=0.3)
    data.split()
    training, validation = ({item.name[:3] for item in side} for side in (data.training, data.validation))
    assert len(training) == 2 and len(validation) == 1 and training.isdisjoint(validation)
    data.info.split = {"train": [data.training[0].name[-20:-4]]}  # as if the recording itself had been trained on
    assert data.unseen()[1] == 4


@given(st.integers(0, 999), st.sampled_from(["best", "unsure", "spread"]), st.integers(1, 9))
def test_no_stretch_is_chosen_twice(seed, pick, count):
    rng = np.random.default_rng(seed)
    records = [SoundRecord("a", at, at + 1.5, rng.choice(["x", "y"]), rng.random()) for at in rng.integers(40, size=30)]
    chosen = choose(records, pick, count, lambda record: record.start_s != 7)
    starts = sorted(record.start_s for record in chosen)
    assert chosen and 7 not in starts and (np.diff(starts) >= 1.5).all()
    assert max(sum(record.label == label for record in chosen) for label in "xy") <= count


@given(st.integers(0, 999), st.sampled_from([0.7, 0.9]), st.sampled_from([1, 3]))
def test_the_threshold_for_a_precision_does_not_depend_on_how_clips_were_picked(seed, precision, skew):
    rng = np.random.default_rng(seed)
    scores = 0.1 + 0.89 * rng.random(4000) ** skew
    threshold = threshold_at(precision, scores, rng.random(4000) < expit(2 * logit(scores) - 1))
    assert threshold == pytest.approx(expit((logit(precision) + 1) / 2), abs=0.04)


def test_thresholds_at_the_extremes():
    scores = np.linspace(0.5, 0.9, 9)
    assert threshold_at(0.9, scores, np.ones(9, bool)) == 0.5 and threshold_at(0.9, scores, np.zeros(9, bool)) == 1
    assert threshold_at(0.9, scores[:4], np.ones(4, bool)) is None


def test_checked_clips_set_the_thresholds_that_predict_uses(cli, sound_model, tmp_path):
    for seed in range(6):  # the reviewer says that all high tones are wrong
        write_sound(tmp_path / f"checked/background/{seed}.wav", tone(3000, seed=900 + seed))
        write_sound(tmp_path / f"checked/{LOW}/{seed}.wav", tone(1000, seed=910 + seed))
    arguments = [f"data.root={tmp_path}/checked", f"save_model={tmp_path}/a.safetensors", f"output={tmp_path}/a.json"]
    assert "No score is right" in cli("evaluate", f"checkpoint={sound_model}", "min_precision=0.9", *arguments).err
    assert json.loads((tmp_path / "a.json").read_text(encoding="utf-8"))["used_for_tuning"] == 12
    found = fieldzoo.load(tmp_path / "a.safetensors").predict(tmp_path / "checked")
    assert {record.label for record in found} == {LOW} and len({record.file for record in found}) == 6
