"""What makes training faster changes no result."""

from copy import deepcopy

import torch
from torch import nn

from fieldzoo.training.speed import fast_training


def test_fast_training_changes_no_gradient():
    plain = nn.Sequential(nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 5, 2, 2, groups=8, bias=False))
    fast, inputs = deepcopy(plain), torch.randn(4, 3, 6, 5)
    plain(inputs).square().sum().backward()
    with fast_training(fast, inputs, torch.device("cpu")):
        assert "SmallDepthwise" in fast(inputs).grad_fn.name()
        fast(inputs).square().sum().backward()
    for ours, theirs in zip(fast.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-4)
