"""Classic classifiers on the same split as the network, to show whether a network is worth it."""

import time
from typing import Any

import numpy as np
import torch

from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.batches import CachedFeatures
from fieldzoo.evaluation import score
from fieldzoo.evaluation.outcome import measured
from fieldzoo.runtime.errors import import_extra
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.tasks import TASKS
from fieldzoo.zoo.frontends.features import Scale


def estimators() -> dict[str, Any]:
    ensemble, svm = (import_extra(f"sklearn.{name}", "baselines") for name in ("ensemble", "svm"))
    return {
        "svm": svm.SVC(C=10),
        "random_forest": ensemble.RandomForestClassifier(200, random_state=0, n_jobs=-1),
        "extra_trees": ensemble.ExtraTreesClassifier(200, random_state=0, n_jobs=-1),
        "gradient_boosting": ensemble.HistGradientBoostingClassifier(
            max_iter=40, learning_rate=0.2, max_features=0.3, max_bins=63, random_state=0
        ),
    }


class Baseline(Predictor):
    """A scikit-learn estimator over the same segments as a network, so that the same code evaluates it."""

    def __init__(self, data: DataModule[Any]) -> None:
        self.info = data.info
        self._extract = TASKS[self.info.task].load("baseline_features")(self.info)
        cached = CachedFeatures.of(data.training_examples(), self._extract, 1)
        cached = cached.where([owner is not None for owner in cached.owners])  # recorded examples only
        self._targets = cached.targets.numpy().astype(int)
        self._scale = Scale.fitted(cached.features, torch.tensor(self._targets), "standard", None)
        self._features = self._scale(cached.features).numpy()

    def fit(self, estimator: Any) -> None:
        from sklearn.multiclass import OneVsRestClassifier

        natively_multilabel = hasattr(estimator, "n_estimators")
        self._estimator = (
            OneVsRestClassifier(estimator) if self.info.multilabel and not natively_multilabel else estimator
        )
        if self.info.multilabel:  # a column of background keeps one class from being taken for a binary problem
            self._estimator.fit(self._features, np.column_stack([self._targets, ~self._targets.any(axis=1)]))
        else:
            self._estimator.fit(self._features, self._targets.argmax(axis=1))

    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        features = self._scale(self._extract(torch.from_numpy(inputs))).numpy()
        if hasattr(self._estimator, "predict_proba"):
            values = self._estimator.predict_proba(features)
            values = np.column_stack([1 - part[:, 0] for part in values]) if isinstance(values, list) else values
        else:
            margins = self._estimator.decision_function(features)
            values = torch.tensor(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins)
            values = (values.sigmoid() if self.info.multilabel else values.softmax(1)).numpy()
        if self.info.multilabel:
            return [values[:, :-1]]
        scores = np.zeros((len(inputs), len(self.labels)))
        scores[:, self._estimator.classes_] = values
        return [scores]


def run_baselines(data: DataModule[Any], candidates: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """On the data's present split."""
    baseline, results = Baseline(data), {}
    for name, estimator in candidates.items():
        started = time.monotonic()
        baseline.fit(estimator)
        seconds = time.monotonic() - started
        outcome = score(baseline, data, data.validation)
        results[name] = {"metric": outcome.metric, "value": measured(outcome.value), "fit_s": seconds}
    return results
