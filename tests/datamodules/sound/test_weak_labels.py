"""Long recordings with only a species name, negatives, and validation on held-out sources."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from makers import RATE, metrics_of, read_data, write_sound

import fieldzoo
from fieldzoo.datamodules.sound.clips import LOUD, QUIET, UNNAMED
from fieldzoo.datamodules.sound.loudness import loud_spans
from fieldzoo.training.objectives import Independent, Uncertain

PITCHES = {"low": 1500, "high": 5000}


def with_calls(calls, seconds, seed, gain=1.0):
    """Noise with a tone of 0.3 s for each (start, pitch)."""
    sound = np.random.default_rng(seed).normal(0, 0.003, round(seconds * RATE))
    for start, pitch in calls:
        sound[round(start * RATE) :][:4800] += 0.2 * np.sin(2 * np.pi * pitch * np.arange(4800) / RATE)
    return (gain * sound).astype(np.float32)


@given(st.floats(0.5, 18), st.sampled_from([1e-3, 1.0]), st.integers(0, 99))
def test_a_call_is_found_by_its_loudness_at_any_gain_and_over_hum(start, gain, seed):
    hum = 0.5 * gain * np.sin(2 * np.pi * 1000 * np.arange(20 * RATE) / RATE)
    ((first, last),) = loud_spans(with_calls([(start, 3000)], 20, seed, gain) + hum, RATE, [500, 7000]) / RATE
    assert start - 0.2 < first <= start and start + 0.3 <= last < start + 0.5


def gradient(logit, target, trust):
    objective, logits = Uncertain(), torch.tensor([[logit]], requires_grad=True)
    objective.trust = trust
    objective.elementwise(logits, torch.tensor([[target]])).sum().backward()
    return float(logits.grad)


def test_a_model_that_is_sure_is_not_punished_for_a_second_species_or_a_loud_stranger():
    assert gradient(6.0, UNNAMED, 0) > 0.99 > 0.02 > gradient(6.0, UNNAMED, 1) > 0
    assert gradient(-9.0, LOUD, 0) < -0.99 < -0.02 < gradient(-9.0, LOUD, 1) < 0
    assert gradient(6.0, 0.0, 1) > 0.99


@given(st.integers(0, 99), st.floats(0, 1))
def test_certain_labels_cost_the_usual_cross_entropy(seed, trust):
    torch.manual_seed(seed)
    logits, targets, objective = 8 * torch.randn(5, 3), torch.rand(5, 3).round(), Uncertain()
    objective.trust = trust
    torch.testing.assert_close(
        objective.elementwise(logits, targets).sum(1).mean(), Independent().loss(logits, targets)
    )


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    """Long recordings in class folders, short ones with timed labels, and a species that is not asked for."""
    root, rng = tmp_path_factory.mktemp("weak"), np.random.default_rng(0)
    for kind, (label, pitch) in enumerate({**PITCHES, "stranger": 3000}.items()):
        for number in range(8):
            calls = [(start, pitch * rng.uniform(0.95, 1.05)) for start in (rng.uniform(0, 3), rng.uniform(4, 7))]
            write_sound(root / f"long/{label}/{number}.wav", with_calls(calls, 8, 100 * kind + number))
    for number in range(24):
        label, start = list(PITCHES)[number % 2], rng.uniform(0, 1)
        write_sound(root / f"timed/{number}.wav", with_calls([(start, PITCHES[label] + 9 * number)], 1.6, 900 + number))
        (root / f"timed/{number}.txt").write_text(f"{start}\t{start + 0.3}\t{label}\n")
    return [root / "long", root / "timed"]


def test_only_the_loud_parts_of_a_long_recording_carry_its_label(roots):
    data = read_data(roots, classes=list(PITCHES))
    low, stranger = (next(item for item in data.items if item.labels == {name}) for name in ("low", "stranger"))
    targets = np.array([targets for _, _, targets in data.examples([low])])
    assert set(targets[:, 0]) == set(np.float32([LOUD, QUIET])) and (targets[:, 1] == np.float32(UNNAMED)).all()
    assert all(targets.max() < 0.5 for _, _, targets in data.examples([stranger]))


def test_weak_and_timed_labels_train_together_and_held_out_sources_come_first(cli, roots, tmp_path):
    data = [f"data.root=[{roots[0]},{roots[1]}]", "data.classes=[low,high]", "data.val_fraction=0.3"]
    brief = ["model.resolution=0.35", "data.batch_size=16", "trainer.max_steps=150"]
    first, second, *_ = cli("train", *data, *brief, f"output={tmp_path}").out.splitlines()
    assert "on held-out sources" in first and second.startswith("On sources that it was trained on")
    validation = metrics_of(tmp_path)["validation"]
    assert validation["macro_ap"] == validation["top_1"] == validation["same_sources"] == 1
    found = fieldzoo.load(tmp_path).predict(with_calls([(0.6, 3000), (5.2, 5000)], 9, 7), RATE)
    assert [(record.label, record.start_s < 5.2 < record.end_s) for record in found] == [("high", True)]
