"""The score from which on a detection is likely enough to be right."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from fieldzoo.evaluation.outcome import MIN_EVENTS

LOWEST_SCORE = 0.05  # what scores less says nothing about detections
STEEPNESS_PENALTY = 0.01  # keeps the curve finite where the scores separate right from wrong


def threshold_at(precision: float, scores: np.ndarray, is_right: np.ndarray) -> float | None:
    """By logistic regression on the logits, as Wood and Kahl (2024) advise. None for too few examples, 1 if none does.

    Unlike a count of the hits above a threshold, it holds however the examples were chosen by their scores.
    """
    scores, is_right = scores[scores >= LOWEST_SCORE].astype(float), is_right[scores >= LOWEST_SCORE]
    if len(scores) < MIN_EVENTS:
        return None
    logits = logit(scores.clip(max=1 - 1e-6))
    logits -= logits.mean()

    def loss(line: np.ndarray) -> float:
        odds = line[0] * logits + line[1]
        return float((np.logaddexp(0, odds) - odds * is_right).sum() + STEEPNESS_PENALTY * line[0] ** 2)

    slope, offset = minimize(loss, np.zeros(2), bounds=[(0, None), (-20, 20)]).x
    return float(np.floor(scores[expit(slope * logits + offset) >= precision].min(initial=1) * 1e6) / 1e6)
