"""Train a model."""

import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fieldzoo.configs.commands import Training
from fieldzoo.configs.training import Trainer
from fieldzoo.datamodules import open_data
from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.batches import CachedFeatures, Progress, random_batches
from fieldzoo.datamodules.splits import hold_out
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.timing import latencies_ms
from fieldzoo.training import make_module
from fieldzoo.training.fitting import Workspace, fit, is_main_process
from fieldzoo.training.module import TrainingModule
from fieldzoo.training.rate_search import search_rate
from fieldzoo.workflows.building import checkpoint_files, describe_input, model_for
from fieldzoo.workflows.outputs import finish, open_workspace
from fieldzoo.workflows.ownership import owned_folder, write_config
from fieldzoo.zoo.model import ZooModel, make_model

Trials = list[tuple[float, float]]  # each rate with its fitness, best first


def _search_rate(model: ZooModel, data: DataModule[Any], settings: Training, steps: int) -> Trials:
    """Fitness is measured on a part of the training data, so the held-out data judges the result unspoiled."""
    if not isinstance(cached := data.replacement, CachedFeatures):
        raise FieldzooError("search.method is for MLPs; for other models, sweep optimizer.lr with --multirun")
    if not (inner := set(hold_out(data.training, model.labels, 0.25, settings.seed))):
        raise FieldzooError("there are too few examples to search for a learning rate: add search.method=null")
    held, rest = (cached.where([(owner in inner) == side for owner in cached.owners]) for side in (True, False))

    def fitness(rate: float) -> float:
        trial = make_model(model.info, model.frontend, deepcopy(model.network))
        loader = random_batches(rest, settings.seed, data.settings.batches_per_epoch, Progress())
        module = make_module(trial, replace(settings.optimizer, lr=rate), steps)
        try:
            fit(module, loader, Trainer(steps, accelerator="cpu"), settings.seed)
        except FieldzooError:  # it diverged
            return 0.0
        with torch.no_grad():
            scores = trial.scores(trial.network(trial.frontend[-1](held.features)))[0]
        return 1 / (1 + float((scores - held.targets).square().sum(1).mean()))

    return search_rate(fitness, settings.search, settings.seed)


def module_for(settings: Training, data: DataModule[Any], source: ZooModel | None) -> tuple[TrainingModule, Trials]:
    """The LightningModule for data that is set up, and the trials of any search for its learning rate."""
    model, steps = model_for(settings, data, source), settings.trainer.steps(data.settings.batches_per_epoch)
    trials = _search_rate(model, data, settings, steps) if settings.search.method else []
    optimizer = replace(settings.optimizer, lr=trials[0][0]) if trials else settings.optimizer
    keep_best = settings.keep_best and not settings.data.folds  # a fold is test data, and must choose nothing
    return make_module(model, optimizer, steps, keep_best), trials


def train(settings: Training, source: ZooModel | None = None, fold: str | None = None) -> dict[str, Any] | None:
    """Return the metrics, on the main process. `source` is fine-tuned, or frozen if the model's settings say so."""
    with owned_folder(settings, checkpoint_files(settings)) as folder:
        return _train(settings, source, fold, folder)


def training_workspace(
    folder: Path, settings: Training, data: DataModule[Any], source: ZooModel | None, **further: Any
) -> tuple[Workspace, dict[str, Any] | None]:
    return open_workspace(
        folder,
        settings,
        **{name: getattr(settings, name) for name in ("model", "optimizer", "loss", "keep_best", "seed", "search")},
        length=[settings.trainer.max_steps, settings.trainer.max_epochs],
        data=[data.info.data, data.info.split, data.info.labels, data.truth_digest()],
        checkpoint=source and source.info.provenance,
        thresholds=settings.false_alarms_per_hour,
        **further,
    )


def fit_and_finish(
    module: TrainingModule,
    data: DataModule[Any],
    settings: Training,
    workspace: Workspace,
    started: float,
    facts: dict[str, Any],
) -> dict[str, Any] | None:
    write_config(workspace.folder, settings)
    fit(module, data, settings.trainer, settings.seed, workspace)
    if not is_main_process():
        return None
    facts = {"history": module.history, "seconds": round(time.monotonic() - started, 1), **facts}
    facts |= latencies_ms({"torch_latency_ms": module.model}, 0.05)
    return finish(module.model, data, workspace, settings.origin.command, facts, module.hparams["keep_best"])


def _train(settings: Training, source: ZooModel | None, fold: str | None, folder: Path) -> dict[str, Any] | None:
    started = time.monotonic()
    torch.manual_seed(settings.seed)
    data = open_data(settings.data, describe_input(settings, source), settings.seed)
    data.split(data.folds()[fold] if fold else None)
    data.record_split()
    workspace, finished = training_workspace(folder, settings, data, source)
    if finished:
        return finished
    module, trials = module_for(settings, data, source)
    return fit_and_finish(module, data, settings, workspace, started, {"rate_search": trials} if trials else {})
