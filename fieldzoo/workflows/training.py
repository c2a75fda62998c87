"""Train a model."""

import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from fieldzoo.datamodules import open_data
from fieldzoo.datamodules.base import Data
from fieldzoo.datamodules.splits import hold_out
from fieldzoo.evaluation import score
from fieldzoo.runtime.errors import FieldzooError, check_range
from fieldzoo.workflows.building import BalancedRows, Feed, describe_input, new_model, relabelled
from fieldzoo.workflows.outputs import finish, open_workspace
from fieldzoo.workflows.ownership import owned_folder
from fieldzoo.zoo.fitting import fit, is_main_process
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.rate_search import search_rate
from fieldzoo.zoo.training import Training


def validator(model: ZooModel, data: Data[Any]) -> Callable[[], float] | None:
    return (lambda: score(model, data, data.validation).value) if data.validation else None


def seed_everything(seed: int) -> None:
    check_range("seed", seed, 0, 2**32 - 1, whole=True)
    torch.manual_seed(seed)


def _search_rate(model: ZooModel, feed: Feed, settings: dict[str, Any]) -> list[tuple[float, float]]:
    """Fitness is measured on a part of the training data, so the held-out data judges the result unspoiled."""
    if not hasattr(feed, "features"):
        raise FieldzooError("search.method is for MLPs; for other models, sweep optimizer.lr with --multirun")
    data, seed = feed.data, settings["seed"]
    inner = set(hold_out(data.training, model.labels, 0.25, seed))
    if not inner:
        raise FieldzooError("there are too few examples to search for a learning rate: add search.method=null")
    held = torch.tensor([owner in inner for owner in feed.owners])
    rows = BalancedRows(feed.features[~held], feed.targets[~held], data.settings["batch_size"])
    loader = data.train_dataloader(seed, {0: rows})
    trainer = {name: settings["trainer"][name] for name in ("max_steps", "max_epochs")} | {"accelerator": "cpu"}

    def fitness(rate: float) -> float:
        trial = Training(
            deepcopy(model.network), model.objective(), settings["optimizer"] | {"lr": rate}, feed.prepare, seed=seed
        )
        try:
            fit(trial, loader, trainer)
        except FieldzooError:  # it diverged
            return 0.0
        with torch.no_grad():
            scores = model.scores(trial.network(feed.prepare.steps(feed.features[held])))[0]
        return 1 / (1 + float((scores - feed.targets[held]).square().sum(1).mean()))

    return search_rate(fitness, **settings["search"], seed=seed)


def train(settings: dict[str, Any], source: ZooModel | None = None, fold: str | None = None) -> dict[str, Any] | None:
    """Return the metrics, on the main process. `source` is fine-tuned, or frozen if the model config says so."""
    with owned_folder(settings, [Path(settings["checkpoint"])] if source else []) as folder:
        return _train(settings, source, fold, folder)


def _train(settings: dict[str, Any], source: ZooModel | None, fold: str | None, folder: Path) -> dict[str, Any] | None:
    started = time.monotonic()
    seed_everything(settings["seed"])
    data = open_data(settings["data"], describe_input(settings, source))
    data.split(data.folds()[fold] if fold else None)
    data.record_split()
    decisive = {name: settings[name] for name in ("model", "optimizer", "loss", "keep_best", "seed", "search")}
    decisive["length"] = [settings["trainer"][name] for name in ("max_steps", "max_epochs")]
    decisive["data"] = [data.info.data, data.info.split, data.info.labels, data.truth_digest()]
    decisive |= {"checkpoint": source and source.info.provenance, "thresholds": settings["false_alarms_per_hour"]}
    workspace, finished = open_workspace(folder, settings, **decisive)
    if finished:
        return finished
    if source and "frozen" not in settings["model"]:
        model, feed = relabelled(source, data)
    else:
        model, feed = new_model(settings["model"], data, source)
    trials = _search_rate(model, feed, settings) if settings["search"]["method"] else []
    optimizer = settings["optimizer"] | ({"lr": trials[0][0]} if trials else {})
    keep_best = settings["keep_best"] and fold is None  # a fold is test data, and must choose nothing
    module = Training(
        model.network, model.objective(), optimizer, feed.prepare, validator(model, data), keep_best, settings["seed"]
    )
    fit(module, feed.loader(settings["seed"], settings["trainer"]), settings["trainer"], workspace)
    if not is_main_process():
        return None
    facts: dict[str, Any] = {"history": module.history, "seconds": round(time.monotonic() - started, 1)}
    facts |= {"rate_search": trials} if trials else {}
    return finish(model.eval(), data, workspace, settings["command"], facts, keep_best)
