"""The search for a learning rate."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fieldzoo.configs.training import Search
from fieldzoo.training.rate_search import adaptive_probability, search_rate


def test_probabilities_fall_from_the_mean_to_the_best():
    assert [adaptive_probability(0.8, fitness, 2, 4) for fitness in (1, 2, 3, 4)] == [0.8, 0.8, 0.4, 0]


@given(st.integers(0, 100), st.sampled_from(["genetic", "random"]))
def test_the_rate_search_spends_its_evaluations_and_finds_the_peak(seed, method):
    trials = search_rate(lambda rate: -abs(np.log10(rate) + 2), Search(method, 40), seed)
    assert len(dict(trials)) == 40 and 2e-3 < trials[0][0] < 5e-2
