"""The LightningModule that every task's is made from."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule
from torch import Tensor, nn
from torchmetrics import Metric

from fieldzoo.configs.schema import as_dict, parse
from fieldzoo.configs.training import Optimizer
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import METADATA_KEY, ModelInfo
from fieldzoo.training.callbacks import EndMixing, FastKernels, FreezeBatchNorm, KeepBest, StopAsPlanned
from fieldzoo.training.objectives import Objective
from fieldzoo.training.optimizers import make_optimizer, make_schedule
from fieldzoo.training.spec_augment import draw_chance
from fieldzoo.training.transform import network_batch
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import describe, rebuild

WARM_UP = 0.08  # fraction of the steps
LIGHTNING_DEFAULT_EPOCHS = 1000


class TrainingModule(LightningModule):
    """Trains a whole model, front end included. It logs `train/loss`, `val/loss` and `val/` with `metric_name`.

    Args:
        model: The model to train. `load_from_checkpoint` rebuilds it.
        optimizer: The `optimizer` section, or its values.
        steps: How long to train under a Trainer that has no `max_steps` or `max_epochs`.
        keep_best: End with the weights that validated best, and not the last.
        distillation: A `DistillationLoss`, in place of the task's loss alone.
    """

    model: ZooModel
    metric: Metric | None

    def __init__(
        self,
        model: ZooModel | None = None,
        optimizer: Optimizer | Mapping[str, Any] | None = None,
        steps: int = 1000,
        keep_best: bool = False,
        distillation: nn.Module | None = None,
    ) -> None:
        super().__init__()
        optimizer = as_dict(optimizer if isinstance(optimizer, Optimizer) else parse(Optimizer(), optimizer or {}))
        self.save_hyperparameters({"optimizer": optimizer, "steps": steps, "keep_best": keep_best})
        if model is not None:
            self._adopt(model.train())
        self.distillation = distillation
        self.history: list[dict[str, float]] = []  # for each epoch: its last step, mean loss and validation metric
        self._losses: list[float] = []
        self._validated: dict[str, float] = {}

    def _adopt(self, model: ZooModel) -> None:
        self.model = model
        self.add_module("metric", self.make_metric())

    @cached_property
    def objective(self) -> Objective:
        raise NotImplementedError

    @property
    def metric_name(self) -> str:
        """Of the validation metric, of which more is better."""
        return "metric"

    def make_metric(self) -> Metric | None:
        return None

    def update_metric(self, scores: tuple[Tensor, ...], targets: Tensor) -> None:
        """`scores` are the model's final ones."""

    def compute_metric(self) -> float:
        """NaN where there is nothing to measure it on."""
        return float(self.metric.compute()) if self.metric is not None else math.nan

    def forward(self, inputs: Tensor) -> Any:
        """Raw input -> logits"""
        return self.model(inputs)

    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        if self.distillation is None:
            features, targets = network_batch(self.model, batch)
            loss = self.objective.loss(self.model.network(features), targets)
        else:
            chance = draw_chance(batch[0])
            features, targets = network_batch(self.model, batch, chance=chance)
            loss = self.distillation(self.model.network, features, targets, batch, chance)
        self._losses.append(loss.item())
        self._refuse_unless(math.isfinite(self._losses[-1]))
        return loss

    def _refuse_unless(self, finite: bool) -> None:
        if not finite:
            raise FieldzooError(
                f"the loss became NaN or infinite at step {self.global_step}: lower the learning rate. "
                "Any earlier checkpoint is untouched"
            )

    def on_train_epoch_end(self) -> None:
        if not self._losses:
            return
        self._refuse_unless(all(bool(tensor.isfinite().all()) for tensor in self.model.network.state_dict().values()))
        self.log("train/loss", loss := sum(self._losses) / len(self._losses), prog_bar=True, sync_dist=True)
        self.history.append({"step": self.global_step, "loss": loss, **self._validated})
        self._losses, self._validated = [], {}

    def _evaluation_step(self, batch: Any, stage: str) -> None:
        features, targets = network_batch(self.model, batch, augment=False)
        outputs = self.model.network(features)
        loss = self.objective.loss(outputs, targets)
        self.log(f"{stage}/loss", loss, batch_size=len(features), prog_bar=True, sync_dist=True)
        self.update_metric(self.model.final_scores(self.model.audible(batch[0]), self.model.logits(outputs)), targets)

    def _log_metric(self, stage: str) -> float:
        if self.metric is None or not self.metric.update_called:
            return math.nan
        if not math.isnan(value := self.compute_metric()):
            self.log(f"{stage}/{self.metric_name}", value, prog_bar=True, sync_dist=True)
        self.metric.reset()
        return value

    def validation_step(self, batch: Any, batch_idx: int = 0) -> None:
        self._evaluation_step(batch, "val")

    def on_validation_epoch_end(self) -> None:
        if not math.isnan(value := self._log_metric("val")) and not self.trainer.sanity_checking:
            self._validated = {"validation": value}

    def test_step(self, batch: Any, batch_idx: int = 0) -> None:
        self._evaluation_step(batch, "test")

    def on_test_epoch_end(self) -> None:
        self._log_metric("test")

    def predict_step(self, batch: Any, batch_idx: int = 0) -> tuple[Tensor, ...]:
        """`(probabilities,)`, or `(boxes, scores)` for a detector."""
        inputs = batch if isinstance(batch, Tensor) else batch[0]
        features, _ = network_batch(self.model, (inputs, None), augment=False)
        return self.model.final_scores(self.model.audible(inputs), self.model.logits(self.model.network(features)))

    @property
    def planned_steps(self) -> int:
        """The Trainer's length, or `steps` if it has none."""
        trainer = self.trainer
        is_endless = trainer.max_steps == -1 and trainer.max_epochs in (None, -1, LIGHTNING_DEFAULT_EPOCHS)
        planned = -1 if is_endless else int(trainer.estimated_stepping_batches)
        return max(1, planned if planned >= 0 else self.hparams["steps"])

    def configure_optimizers(self) -> Any:
        settings, steps = Optimizer(**self.hparams["optimizer"]), self.planned_steps
        optimizer = make_optimizer(self.parameters(), settings)
        # A generous limit, which early stopping is meant to cut short, must not stretch the warm-up.
        warm_up = WARM_UP * max(1, min(steps, self.hparams["steps"]))
        return [optimizer], [
            {"scheduler": make_schedule(optimizer, settings.schedule, steps, warm_up), "interval": "step"}
        ]

    def configure_callbacks(self) -> list[Callback]:
        """The parts of the recipe, which so hold under any Trainer."""
        callbacks: list[Callback] = [FastKernels(), StopAsPlanned()]
        if fraction := self.hparams["optimizer"]["freeze_bn_fraction"]:
            callbacks.append(FreezeBatchNorm(fraction))
        if fraction := self.model.info.data.get("unmixed"):
            callbacks.append(EndMixing(fraction))
        if self.hparams["keep_best"]:
            callbacks.append(KeepBest(f"val/{self.metric_name}"))
        return callbacks

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update({"history": self.history, METADATA_KEY: describe(self.model)})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
        if not hasattr(self, "model"):
            weights = {name.removeprefix("model."): tensor for name, tensor in checkpoint["state_dict"].items()}
            self._adopt(rebuild(ModelInfo.from_json(checkpoint[METADATA_KEY], Path("the checkpoint")), weights).train())
