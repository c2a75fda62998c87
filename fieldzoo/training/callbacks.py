"""What a training does beside its steps. In every hook, `module` is a `TrainingModule`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor

from fieldzoo.datamodules.base import DataModule
from fieldzoo.training.speed import fast_training
from fieldzoo.zoo.shape import NORMS


class FastKernels(Callback):
    """Trains with the memory layout and the gradients that are fastest on the device."""

    def __init__(self) -> None:
        self._changes = ExitStack()

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        if stage == "fit":
            example = module.model.example_features() if module.distillation is None else module.distillation.example
            self._changes.enter_context(fast_training(module.model.network, example, trainer.strategy.root_device))

    def teardown(self, trainer: Trainer, module: Any, stage: str) -> None:
        self._changes.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self._changes.close()


class StopAsPlanned(Callback):
    """Stops where the learning rate's schedule ends. Lightning then validates, even in the middle of an epoch."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._last = module.planned_steps

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.should_stop |= trainer.global_step >= self._last


class FreezeBatchNorm(Callback):
    """For the final fraction of the steps, BatchNorm uses the stored statistics that it will be deployed with.

    Batch statistics hide a rare input, such as silence, that blows up under the stored ones.
    """

    def __init__(self, fraction: float) -> None:
        self.fraction = fraction

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step >= (1 - self.fraction) * module.planned_steps:
            for layer in module.model.network.modules():
                if isinstance(layer, NORMS):
                    layer.eval()


class EndMixing(Callback):
    """For the final fraction of the steps, the datamodule adds no second sound to an example."""

    def __init__(self, fraction: float) -> None:
        self.fraction = fraction

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if isinstance(data := getattr(trainer, "datamodule", None), DataModule):
            batches = module.planned_steps * trainer.accumulate_grad_batches
            data.progress.unmixed_from = round((1 - self.fraction) * batches)


class KeepBest(Callback):
    """Ends with the weights for which the logged `monitor` was highest."""

    def __init__(self, monitor: str) -> None:
        self.monitor, self.value = monitor, -1.0
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        value = trainer.callback_metrics.get(self.monitor)
        if value is not None and not trainer.sanity_checking and value >= self.value:
            self.value = float(value)
            self.weights = {name: tensor.clone() for name, tensor in module.model.network.state_dict().items()}

    def on_fit_end(self, trainer: Trainer, module: Any) -> None:
        if self.weights:
            module.model.network.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"value": self.value, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.value, self.weights = state_dict["value"], state_dict["weights"]


class SeedEachEpoch(Callback):
    """Dropout and masks then repeat exactly after a resume."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx == 0:
            torch.manual_seed(hash((self.seed, trainer.global_step, trainer.global_rank)) % 2**32)


class SaveEachEpoch(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)


class PrintEachEpoch(Callback):
    """In a log file, a line now and then takes the place of the progress bar."""

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        if module.history and trainer.is_global_zero:
            figures = ", ".join(
                f"{name} {value:{'d' if name == 'step' else '.4g'}}" for name, value in module.history[-1].items()
            )
            print(f"{figures} ({trainer.global_step / module.planned_steps:.0%})", file=sys.stderr)
