"""Fit a teacher to a user's labels, with a logistic regression on its embeddings."""

import numpy as np
import torch
from torch import Tensor

from fieldzoo.training.objectives import Uncertain

RIDGE = 50.0  # for embeddings of unit variance
UNKNOWN_LOGIT = -4.0  # where a class that the teacher lacks starts


def corrected(
    logits: np.ndarray, is_known: np.ndarray, embedding: np.ndarray, targets: np.ndarray, is_labelled: np.ndarray
) -> np.ndarray:
    """The teacher's `logits`, plus what the labels teach. `targets` are those of the rows that are labelled.

    The regression learns only the teacher's errors, so with few labels its own judgement stands.
    """
    start, features = torch.from_numpy(np.where(is_known, logits, np.float32(UNKNOWN_LOGIT))), torch.tensor(embedding)
    own_start, own_features, truth = start[is_labelled], features[is_labelled], torch.from_numpy(targets)
    weight, bias = (torch.zeros(size, start.shape[1], requires_grad=True) for size in (features.shape[1], 1))
    optimizer, objective = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe"), Uncertain()
    objective.trust = 1.0

    def loss() -> Tensor:
        optimizer.zero_grad()
        errors = objective.elementwise(own_start + own_features @ weight + bias, truth).sum()
        (total := errors + (RIDGE * weight.square().sum() + bias.square().sum()) / 2).backward()
        return total

    optimizer.step(loss)
    has_examples = (truth > 0.5).any(0)
    return (start + (features @ weight + bias).detach() * has_examples).numpy()
