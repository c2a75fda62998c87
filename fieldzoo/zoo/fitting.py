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
from lightning import Trainer
from lightning.pytorch.callbacks import Callback, Checkpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from fieldzoo.runtime.errors import FieldzooError, check_choice, import_extra
from fieldzoo.runtime.files import write_whole
from fieldzoo.zoo.speed import bfloat16_pays, fast_training
from fieldzoo.zoo.training import Training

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


class _SaveEachEpoch(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)


class _PrintEachEpoch(Callback):
    """In a log file, a line now and then takes the place of the progress bar."""

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        if module.history and trainer.is_global_zero:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in module.history[-1].items())
            print(f"{figures} ({trainer.global_step / trainer.estimated_stepping_batches:.0%})", file=sys.stderr)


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
    check_choice("trainer.logger", name, ["csv", "tensorboard"])
    if name == "tensorboard":
        import_extra("tensorboard", "tensorboard")
        return TensorBoardLogger(folder, name="logs")
    return CSVLogger(folder, name="logs", flush_logs_every_n_steps=1)


def _is_one_process(arguments: dict[str, Any]) -> bool:
    """Then the tasks that a SLURM job has reserved are no concern of Lightning's."""
    if arguments["devices"] != 1 or arguments.get("num_nodes", 1) != 1 or arguments.get("strategy", "auto") != "auto":
        return False
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise FieldzooError(
            "srun started several tasks, which would all train the same model: add trainer=ddp trainer.devices=N "
            "with --ntasks-per-node=N, or start one task"
        )
    return True


def fit(module: Training, loader: Any, settings: dict[str, Any], workspace: Workspace | None = None) -> None:
    """`settings` are arguments of Lightning's Trainer. Without a workspace, nothing is shown or written."""
    arguments = {"accelerator": "auto", "devices": 1, "precision": "auto", "use_distributed_sampler": False} | settings
    if arguments["precision"] == "auto":
        on_gpu = arguments["accelerator"] != "cpu" and torch.cuda.is_available()
        is_cnn = any(parameter.ndim == 4 for parameter in module.network.parameters())
        if on_gpu and is_cnn:
            arguments["precision"] = "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
        else:
            arguments["precision"] = "bf16-mixed" if bfloat16_pays(module.network) else "32-true"
    logger = str(arguments.pop("logger", "csv"))
    arguments = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False} | arguments
    resume_from = None
    if workspace:
        checkpoint = workspace.folder / CHECKPOINT
        resume_from = checkpoint if workspace.resume and checkpoint.exists() else None
        if resume_from:  # Lightning starts the loader's workers before it restores the epoch
            loader.sampler.set_epoch(workspace.load_checkpoint(checkpoint)["epoch"] + 1)
        progress = TQDMProgressBar() if sys.stderr.isatty() else _PrintEachEpoch()
        arguments |= {
            "logger": _logger(logger, workspace.folder),
            "plugins": [workspace],
            "callbacks": [_SaveEachEpoch(checkpoint), progress],
            "enable_progress_bar": sys.stderr.isatty(),
        }
    if _is_one_process(arguments):
        arguments["plugins"] = [*filter(None, [workspace]), LightningEnvironment()]
    with _quiet_lightning(), torch.random.fork_rng(devices=[]):
        try:
            trainer = Trainer(enable_checkpointing=workspace is not None, **arguments)  # type: ignore[arg-type]
            cluster = getattr(trainer.strategy, "cluster_environment", None) or LightningEnvironment()
            cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
        except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
            raise FieldzooError(f"trainer: {error}") from error
        try:
            with fast_training(module.network, trainer.strategy.root_device):
                trainer.fit(module, loader, ckpt_path=resume_from)
        except SystemExit:  # how Lightning answers Ctrl-C and SIGTERM, the latter with the status of success
            raise KeyboardInterrupt from None
    module.cpu().eval()
