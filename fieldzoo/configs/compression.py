"""Settings of pruning and distillation, and budgets."""

from dataclasses import dataclass
from typing import Literal

from fieldzoo.configs.schema import Reasons, Section, setting
from fieldzoo.configs.training import Optimizer


@dataclass
class Limits(Section):
    """Every limit that is given holds."""

    macs: float | None = setting(None, "MACs to keep: a fraction up to 1, or a count.", 1e-9, common=True)
    params: float | None = setting(None, "Parameters to keep: a fraction up to 1, or a count.", 1e-9, common=True)
    latency_ms: float | None = setting(None, "Milliseconds that the export may take for one input.", 1e-9, common=True)
    speedup: float | None = setting(None, "How many times as fast the export must become.", 1, common=True)
    size_mb: float | None = setting(None, "Size of the export, in millions of bytes.", 1e-9, common=True)
    ram_kb: float | None = setting(None, "The arena that TFLite Micro may need, in 1,024 bytes.", 1, common=True)

    @property
    def needs_probes(self) -> bool:
        return any((self.latency_ms, self.speedup, self.size_mb))

    @property
    def needs_measuring(self) -> bool:
        return self.needs_probes or bool(self.ram_kb)

    @property
    def is_set(self) -> bool:
        return any((self.macs, self.params, self.needs_measuring))


@dataclass
class Budget(Limits):
    max_drop: float | None = setting(None, "Find the smallest model that loses no more on validation data.", 0, 1)
    latency_table: str | None = setting(None, "Times from another machine, as `fieldzoo benchmark` writes for probes.")


@dataclass
class Pruning(Section):
    rounds: int = setting(6, "Rounds of measuring importance, cutting and refitting. A mild cut takes fewer.", 1)
    importance_samples: int = setting(192, "Examples that each round measures importance on.", 2)
    refit_samples: int = setting(512, "Examples that the layers are refitted on. 0 turns the refit off.", 0)
    true_labels: bool = setting(False, "Measure importance against the true labels, not ones drawn from the model.")
    allocation: Literal["knapsack", "uniform"] = setting("knapsack", "How the budget is shared among the layers.")
    remove_blocks: bool = setting(True, "Allow whole residual blocks and gates to be removed.")
    resize_input: bool = setting(True, "Allow the first layer to shrink its input, where that loses less than pruning.")
    width_step: int = setting(8, "Convolutions keep multiples of this many channels, as vector units like.", 1)
    activation: Literal["relu", "relu6"] | None = setting(
        None, "Replaces smooth activations such as SiLU, which are slow and lose much in int8."
    )

    def unused(self) -> Reasons:
        return {"remove_blocks": "a uniform allocation removes none"} if self.allocation == "uniform" else {}


@dataclass
class LossWeights(Section):
    task: float = setting(1.0, "Weight of the loss against the true labels.", 0)
    output: float = setting(1.0, "Weight of the loss against the teacher's outputs.", 0)
    inner: float = setting(
        2.0, "Weight of the loss on the teacher's inner features. At 1, its gradient is as large as the outputs'.", 0
    )


@dataclass
class Compression(Section):
    default_budget: Limits = setting(Limits(macs=0.5), "The budget where no budget.* is given.")
    pruning: Pruning = setting(Pruning(resize_input=False), "How channels are removed.")
    window_s: float | None = setting(None, "Shorten a sound model's window to this many seconds, to save RAM.", 0.1)
    steps: int = setting(1400, "Steps of distillation after pruning.", 0, common=True)
    optimizer: Optimizer = setting(Optimizer("muon", 2e-3), "The optimizer of the distillation.")
    weights: LossWeights = setting(LossWeights(), "The parts of the distillation's loss.")
    trials: int = setting(5, "Whole compressions that budget.max_drop tries.", 1)

    def unused(self) -> Reasons:
        return {} if self.steps else dict.fromkeys(["optimizer", "weights"], "compression.steps is 0")
