"""The LightningModule that trains any network toward any objective."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from fieldzoo.runtime.errors import FieldzooError, check_choice
from fieldzoo.zoo.muon import Muon
from fieldzoo.zoo.objectives import Objective
from fieldzoo.zoo.shape import NORMS
from fieldzoo.zoo.speed import has_bfloat16

WARM_UP = 0.08  # of all steps
ADAMW = {"name": "adamw", "lr": 1e-3, "weight_decay": 0.01, "momentum": 0.9, "schedule": "cosine", "settle": 0}


class Training(LightningModule):
    """`prepare` turns a loader's batch into the network's; `validate` gives a metric of which more is better."""

    def __init__(
        self,
        network: nn.Module,
        objective: Objective,
        optimizer: dict[str, Any],
        prepare: nn.Module | None = None,
        validate: Callable[[], float] | None = None,
        keep_best: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_choice("optimizer.name", optimizer["name"], ["adamw", "muon", "adam", "rmsprop", "sgd"])
        check_choice("optimizer.schedule", optimizer["schedule"], ["cosine", "constant"])
        self.network, self.prepare = network.train(), prepare
        self.objective, self.optimizer_settings = objective, optimizer
        self.validate, self.keep_best, self.seed = validate, keep_best, seed
        self.history: list[dict[str, float]] = []
        self._losses: list[float] = []
        self._best: dict[str, Tensor] = {}

    def loss(self, features: Tensor, targets: Any) -> Tensor:
        return self.objective.loss(self.network(features), targets)

    def on_train_batch_start(self, batch: Any, index: int) -> None:
        # Batch statistics hide a rare input, such as silence, that blows up under the stored ones. For the last
        # share of the steps, a network can be made to learn with those that it will be used with.
        settling = self.optimizer_settings.get("settle")  # a stored recipe need not have it
        if settling and self.global_step >= (1 - settling) * self.trainer.estimated_stepping_batches:
            for module in self.network.modules():
                if isinstance(module, NORMS):
                    module.eval()

    def training_step(self, batch: Any) -> Tensor:
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):  # a spectrum needs float32
            features, targets = self.prepare(*batch) if self.prepare else batch
        loss = self.loss(features, targets)
        self._losses.append(loss.item())
        self._refuse_unless(math.isfinite(self._losses[-1]))
        return loss

    def _refuse_unless(self, finite: bool) -> None:
        if not finite:
            raise FieldzooError(
                f"the loss became NaN or infinite at step {self.global_step}: lower the learning rate. "
                "Any earlier checkpoint is untouched"
            )

    def on_train_epoch_start(self) -> None:
        # Dropout and masks then repeat exactly after a resume.
        torch.manual_seed(hash((self.seed, self.current_epoch, self.global_rank)) % 2**32)

    def on_train_epoch_end(self) -> None:
        if not self._losses:
            return
        self._refuse_unless(all(bool(tensor.isfinite().all()) for tensor in self.network.state_dict().values()))
        point = {"loss": sum(self._losses) / len(self._losses)}
        self._losses.clear()
        if self.validate and not math.isnan(value := self.validate()):
            point["validation"] = value
            if self.keep_best and all(point["validation"] >= earlier["validation"] for earlier in self.history):
                self._best = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        self.log_dict(point, prog_bar=True, sync_dist=True)
        self.history.append({"step": self.global_step, **point})

    def on_fit_end(self) -> None:
        if self._best:
            self.network.load_state_dict(self._best)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(history=self.history, best=self._best)
        # Lightning saves before it closes the epoch, and would resume with a stray epoch of one batch.
        progress = checkpoint["loops"]["fit_loop"]
        for counts in progress["epoch_progress"].values():
            counts["completed"] = counts["processed"]
        batches = progress["epoch_loop.batch_progress"]
        batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self._best = checkpoint["history"], checkpoint["best"]

    def configure_optimizers(self) -> Any:
        settings = self.optimizer_settings
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings["weight_decay"]},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0},
        ]
        optimizers: dict[str, tuple[Any, dict[str, Any]]] = {
            "adamw": (torch.optim.AdamW, {"fused": True}),
            "muon": (
                Muon,
                {"momentum": settings["momentum"], "dtype": torch.bfloat16 if has_bfloat16() else torch.float32},
            ),
            "adam": (torch.optim.Adam, {"fused": True}),
            "rmsprop": (torch.optim.RMSprop, {"alpha": 0.9}),
            "sgd": (torch.optim.SGD, {"momentum": settings["momentum"]}),
        }
        kind, arguments = optimizers[settings["name"]]
        optimizer = kind(groups, lr=settings["lr"], **arguments)
        total = max(1, self.trainer.estimated_stepping_batches)

        def factor(step: int) -> float:
            decay = (1 + math.cos(math.pi * step / total)) / 2 if settings["schedule"] == "cosine" else 1
            return min(1, (step + 1) / (WARM_UP * total)) * decay

        return [optimizer], [{"scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, factor), "interval": "step"}]
