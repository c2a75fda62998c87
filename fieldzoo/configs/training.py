"""Settings of the training loop."""

from dataclasses import dataclass
from typing import Any, Literal

from fieldzoo.configs.schema import InvalidValue, OpenSection, Reasons, Section, setting


@dataclass
class Trainer(OpenSection):
    """Any other argument of Lightning's Trainer may be added."""

    max_steps: int = setting(1000, "Training steps. -1 leaves the length to trainer.max_epochs.", -1, common=True)
    max_epochs: int = setting(-1, "Stop after this many epochs of data.batches_per_epoch. -1 sets no limit.", -1)
    accelerator: str = setting("auto", "cpu, gpu, mps or auto.")
    devices: int | list[int] | str = setting(1, "How many devices to train on, or which.")
    num_nodes: int = setting(1, "How many machines to train on.", 1)
    strategy: str = setting("auto", "How Lightning spreads the training, such as ddp.")
    precision: str = setting("auto", "Lightning's precision, such as 32-true. `auto` is mixed where that is faster.")
    logger: Literal["csv", "tensorboard"] = setting("csv", "The kind of log in the output folder.")
    callbacks: list[dict[str, Any]] | dict[str, Any] = setting(
        [], "Your Lightning callbacks, each as {_target_: CLASS, ARGUMENT: VALUE}."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_steps == self.max_epochs == -1:
            raise InvalidValue("max_steps=-1 needs trainer.max_epochs=N, or the training would never end")

    def steps(self, batches_per_epoch: int) -> int:
        """The length of the training."""
        return min(limit for limit in (self.max_steps, self.max_epochs * batches_per_epoch) if limit >= 0)


@dataclass
class Optimizer(Section):
    name: Literal["adamw", "muon", "adam", "rmsprop", "sgd"] = setting("adamw", "The optimizer.")
    lr: float = setting(1.5e-3, "The highest learning rate.", 0, common=True)
    weight_decay: float = setting(0.01, "Weight decay of kernels and matrices.", 0, 1)
    momentum: float = setting(0.9, "Momentum of muon and sgd.", 0, 1)
    schedule: Literal["cosine", "constant"] = setting("cosine", "The course of the learning rate after its warm-up.")
    freeze_bn_fraction: float = setting(
        0.0, "Fraction of the final steps in which BatchNorm uses its stored statistics.", 0, 1
    )

    def unused(self) -> Reasons:
        return {} if self.name in ("muon", "sgd") else {"momentum": f"it is for muon and sgd, not {self.name}"}


@dataclass
class Search(Section):
    method: Literal["genetic", "random"] | None = setting(None, "Search for an MLP's learning rate in this way.")
    evaluations: int = setting(18, "How many rates the search tries.", 1, 256)
    low: float = setting(1e-4, "The lowest rate to try.", 1e-12)
    high: float = setting(1.0, "The highest rate to try.", 1e-12)

    def unused(self) -> Reasons:
        return {} if self.method else dict.fromkeys(["evaluations", "low", "high"], "search.method is not set")
