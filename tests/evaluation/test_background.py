"""Held-out background keeps thresholds above what it scores."""

from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fieldzoo.datamodules.items import Item
from fieldzoo.evaluation.classification import ClassOutcome
from fieldzoo.runtime.metadata import ModelInfo

INFO = ModelInfo("sound", "", ["a", "b"], multilabel=True)


def outcome_of(scores, **marks):
    return ClassOutcome(INFO, [Item(Path(), **marks) for _ in scores], scores, np.zeros_like(scores))


@given(st.integers(50, 400), st.integers(0, 99))
def test_the_floor_is_the_lowest_at_which_a_hundredth_of_the_background_fires(count, seed):
    outcome = outcome_of(0.9 * np.random.default_rng(seed).random((count, 2)))
    floor = outcome.lowest_threshold()
    at_floor, below = (outcome.details([level] * 2)["background_alarms"] for level in (floor, floor - 0.0101))
    assert at_floor <= 0.01 * count < below


def test_other_species_and_a_teacher_s_silence_are_not_known_to_be_background():
    scores = np.full((60, 2), 0.9)
    assert outcome_of(scores).lowest_threshold() >= 0.9
    assert outcome_of(scores[:49]).lowest_threshold() == 0
    assert outcome_of(scores, labels={"c"}).lowest_threshold() == 0
    assert outcome_of(scores, is_model_labelled=True).lowest_threshold() == 0
