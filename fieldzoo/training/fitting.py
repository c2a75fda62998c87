"""Run a training module under Lightning, with checkpoints that survive a kill and hold no code."""

import io
import json
import logging
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning import Trainer
from lightning.pytorch.callbacks import Callback
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch import nn

from fieldzoo.configs.schema import as_dict
from fieldzoo.configs.training import Trainer as TrainerSettings
from fieldzoo.runtime.errors import FieldzooError, import_extra
from fieldzoo.runtime.files import write_whole
from fieldzoo.training.callbacks import PrintEachEpoch, SaveEachEpoch, SeedEachEpoch
from fieldzoo.training.module import TrainingModule
from fieldzoo.training.speed import bfloat16_pays

CHECKPOINT = "last.ckpt"


def is_main_process() -> bool:
    return all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))


@dataclass
class Workspace(CheckpointIO):
    """Where a run keeps its checkpoint and logs. `settings` must be the same when it resumes."""

    folder: Path
    settings: dict[str, Any]
    resume: bool
    overwrite: bool

    def __post_init__(self) -> None:
        self.settings = json.loads(json.dumps(self.settings))

    def check_settings(self, earlier: dict[str, Any]) -> None:
        if changed := [name for name, value in self.settings.items() if earlier.get(name) != value]:
            raise FieldzooError(
                f"the run in {self.folder} differs in its {' and '.join(changed)}: "
                "repeat its command, or replace resume=true by overwrite=true"
            )

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint | {"settings": self.settings}, content := io.BytesIO())
        write_whole(Path(path), content.getvalue())

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        try:
            checkpoint = torch.load(path, "cpu", weights_only=True)
            self.check_settings(checkpoint["settings"])
        except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, TypeError) as error:
            raise FieldzooError(f"{path} is damaged or is not a fieldzoo checkpoint; nothing in it was run") from error
        return checkpoint

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _logger(name: str, folder: Path) -> Logger:
    if name == "tensorboard":
        import_extra("tensorboard", "tensorboard")
        return TensorBoardLogger(folder, name="logs")
    return CSVLogger(folder, name="logs", flush_logs_every_n_steps=1)


def _is_one_process(arguments: dict[str, Any]) -> bool:
    """Then the tasks that a SLURM job has reserved are no concern of Lightning's."""
    if arguments["devices"] != 1 or arguments["num_nodes"] != 1 or arguments["strategy"] != "auto":
        return False
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise FieldzooError(
            "srun started several tasks, which would all train the same model: add trainer=ddp trainer.devices=N "
            "with --ntasks-per-node=N, or start one task"
        )
    return True


def users_callbacks(settings: TrainerSettings) -> list[Callback]:
    listed = settings.callbacks
    if isinstance(listed, dict):
        listed = [listed] if "_target_" in listed else list(filter(None, listed.values()))
    try:
        callbacks = [instantiate(callback, _convert_="all") for callback in listed]
    except InstantiationException as error:
        raise FieldzooError(f"trainer.callbacks: {' '.join(str(error).split())}") from error
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise FieldzooError("each of trainer.callbacks needs a _target_ that names a Lightning callback")
    return callbacks


def _precision(settings: TrainerSettings, network: nn.Module) -> str:
    if settings.precision != "auto":
        return settings.precision
    is_cnn = any(parameter.ndim == 4 for parameter in network.parameters())
    if is_cnn and settings.accelerator != "cpu" and torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    return "bf16-mixed" if bfloat16_pays(network) else "32-true"


def fit(
    module: TrainingModule, data: Any, settings: TrainerSettings, seed: int, workspace: Workspace | None = None
) -> None:
    """`data` is a datamodule or a loader. Without a workspace, nothing is shown or written."""
    arguments = {"use_distributed_sampler": False, "num_sanity_val_steps": 0, "enable_model_summary": False}
    arguments |= {"enable_progress_bar": bool(workspace) and sys.stderr.isatty()}
    arguments |= {"enable_checkpointing": bool(workspace)}
    options: dict[str, Any] = arguments | as_dict(settings)
    options |= {"precision": _precision(settings, module.model.network), "logger": False}
    options["callbacks"] = [SeedEachEpoch(seed), *users_callbacks(settings)]
    options["plugins"] = [LightningEnvironment()] if _is_one_process(options) else []
    resume_from = None
    if workspace:
        checkpoint = workspace.folder / CHECKPOINT
        resume_from = checkpoint if workspace.resume and checkpoint.exists() else None
        options["logger"] = _logger(settings.logger, workspace.folder)
        options["plugins"].append(workspace)
        options["callbacks"] += [SaveEachEpoch(checkpoint), *[PrintEachEpoch()] * (not sys.stderr.isatty())]
    with _quiet_lightning(), torch.random.fork_rng(devices=[]):
        try:
            trainer = Trainer(**options)
            cluster = getattr(trainer.strategy, "cluster_environment", None) or LightningEnvironment()
            cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
        except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
            raise FieldzooError(f"trainer: {error}") from error
        try:
            trainer.fit(module, data, ckpt_path=resume_from)
        except SystemExit:  # how Lightning answers Ctrl-C and SIGTERM, the latter with the status of success
            raise KeyboardInterrupt from None
    module.cpu().eval()
