"""From candidates to final boxes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from fieldzoo.runtime.images.boxes import SUPPRESSION_IOU, suppress, voted
from fieldzoo.runtime.images.decoding import Letterbox


@given(st.integers(0, 1000))
def test_suppression_matches_torchvision(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 50, (40, 2))
    boxes, scores = (
        np.float32(np.hstack([corners, corners + rng.uniform(20, 40, (40, 2))])),
        rng.random((40, 2), np.float32),
    )
    rows, classes = np.nonzero(scores >= 0.3)
    kept = batched_nms(*map(torch.tensor, (boxes[rows], scores[rows, classes], classes)), SUPPRESSION_IOU)
    assert suppress(boxes, scores, [0.3])[:, 2:].tolist() == boxes[rows][kept].tolist()


def test_overlapping_candidates_of_its_class_vote_on_a_box_at_any_threshold():
    boxes = np.float32([[0, 0, 20, 20], [2, 0, 22, 20], [0, 2, 20, 22], [15, 0, 35, 20], [50, 50, 60, 60]])
    scores = np.float32([[0.8, 0], [0.4, 0], [0, 0.1], [0.1, 0], [0.001, 0]])
    strict, lax = (voted(suppress(boxes, scores, [lowest]), boxes, scores) for lowest in (0.5, 1e-4))
    assert strict[0] == pytest.approx([0.4, 0, 20.4, 20]) and lax[0] == pytest.approx(strict[0])
    assert lax[1:] == pytest.approx(boxes[2:])


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_letterboxing_can_be_undone(width, height):
    letterbox, box = Letterbox((width, height), 96), np.array([[0.1, 0.2, 0.7, 1.0]]) * ([width, height] * 2)
    assert letterbox.to_original(letterbox.to_square(box)) == pytest.approx(box)
