"""The loss of a student: on the task, on its teacher's outputs, and on the features inside its teacher."""

from collections.abc import Sequence
from itertools import islice
from statistics import median_low
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import get_total_norm

from fieldzoo.compression.inputs import pieces
from fieldzoo.compression.pruning.regression import MAX_ROWS, Ridge
from fieldzoo.compression.tracing import WEIGHTED, names_of, watching
from fieldzoo.configs.compression import LossWeights
from fieldzoo.training.objectives import Independent, Objective
from fieldzoo.training.speed import in_fast_layout
from fieldzoo.zoo.classifier import over_time
from fieldzoo.zoo.heads import with_last_features
from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import CONVOLUTIONS, Removed

EMBEDDING_WEIGHT = 8.0
BALANCE_SAMPLES = 32


class Opinion(NamedTuple):
    """What a teacher of any architecture says about a batch."""

    logits: Tensor  # of the student's classes: [examples, classes], or with frames between
    others: Tensor  # [examples, classes that the student lacks]
    embedding: Tensor  # [examples, width], centred and of unit variance


class Adviser(Protocol):
    """A teacher that need share no layer with the student. Its opinions are of the last rows of a batch."""

    windows: int  # rows for each of its examples
    other_classes: int
    embedding_width: int

    def __call__(self, batch: Any, chance: Tensor) -> Opinion:
        """`batch` is raw input. `chance` holds the random numbers that the student's features were augmented with."""


def on_device(teacher: nn.Module, device: torch.device) -> nn.Module:
    """Moving is slow even where nothing moves."""
    return teacher if all(weight.device == device for weight in islice(teacher.parameters(), 1)) else teacher.to(device)


def distillation_points(teacher: nn.Module, student: nn.Module) -> list[str]:
    """The modules that a network names; else the blocks in its stages, such as MBConv, that the student still has."""
    if hasattr(teacher, "distillation_points"):
        return list(teacher.distillation_points)  # type: ignore[arg-type]
    survivors = {name for name, module in student.named_modules() if not isinstance(module, Removed)}
    return [
        name
        for name, module in teacher.named_modules()
        if name.rpartition(".")[2].isdigit()
        and not isinstance(module, nn.Sequential)
        and len(names_of(module, WEIGHTED)) > 1
        and name in survivors
    ]


def _run(network: nn.Module, inputs: Tensor, points: list[str], last: bool = False) -> tuple[Any, dict[str, Tensor]]:
    """Return the outputs, and the features at each point with their channels last. The `last` ones have no name."""
    features: dict[str, Tensor] = {}

    def is_channels_last(name: str) -> bool:
        """As the tokens of a transformer are."""
        return not names_of(network.get_submodule(name), CONVOLUTIONS)

    def keep(name: str, _: Tensor, output: Any) -> None:
        if isinstance(output, Tensor):
            features[name] = output if is_channels_last(name) else output.movedim(1, -1)

    with watching(network, points, keep):
        if not last:
            return network(inputs), features
        outputs, features[""] = with_last_features(network, inputs)
    return outputs, features


def _aligned(taught: Tensor, own: Tensor) -> Tensor:
    """The teacher's maps at the size of the student's, which may have a smaller input."""
    if taught.ndim != 4 or taught.shape[1:3] == own.shape[1:3]:
        return taught
    return F.interpolate(taught.movedim(-1, 1), own.shape[1:3], mode="bilinear").movedim(1, -1)


class ExtraHeads(nn.Module):
    """They make the student's features explain a teacher's other classes and its embedding, and are not kept."""

    def __init__(self, features: int, adviser: Adviser) -> None:
        super().__init__()
        self.others = nn.Linear(features, adviser.other_classes) if adviser.other_classes else None
        self.embedding = nn.Linear(2 * features, adviser.embedding_width) if adviser.embedding_width else None
        if self.others:
            nn.init.constant_(self.others.bias, -8)  # any one class is rare

    def forward(self, features: Tensor, opinion: Opinion) -> Tensor | float:
        """`features` are `[examples, positions, features]`."""
        loss: Tensor | float = 0.0
        if self.others:
            loss = Independent().distillation_loss(over_time(self.others(features)), opinion.others)
        if self.embedding:
            guess = self.embedding(torch.cat([features.amax(1), features.mean(1)], 1))
            loss = loss + EMBEDDING_WEIGHT * F.mse_loss(guess.float(), opinion.embedding)
        return loss


class DistillationLoss(nn.Module):
    """Its parameters are the learned maps from the student's features to what its teachers give."""

    def __init__(
        self,
        student: nn.Module,
        teacher: nn.Module | None,
        sample: Tensor,
        objective: Objective,
        weights: LossWeights,
        advisers: Sequence[Adviser] = (),
    ) -> None:
        """`sample` is a batch of the student's inputs, which `teacher` takes too.

        The `advisers` have an equal say in the outputs to imitate, but none in the inner loss.
        """
        super().__init__()
        self.objective, self.weights, self._advisers = objective, weights, list(advisers)
        # In a list, it stays out of the optimizer, the checkpoints and train mode.
        self._teachers = [] if teacher is None else [in_fast_layout(teacher.eval(), sample)]
        self.example = sample[:2]
        self._has_heads = any(adviser.other_classes or adviser.embedding_width for adviser in advisers)
        points = distillation_points(teacher, student) if teacher is not None and weights.inner else []
        with evaluating(student):
            own = _run(student, sample, points, self._has_heads)[1]
            taught = {} if teacher is None else _run(teacher, sample, points)[1]
        self.heads = nn.ModuleList(ExtraHeads(own[""].shape[2], adviser) for adviser in advisers if self._has_heads)
        taught = {name: _aligned(maps, own[name]) for name, maps in taught.items() if name in own}
        self.points = [name for name in taught if own[name].shape[:-1] == taught[name].shape[:-1]]
        self.maps, self.variances = nn.ModuleList(), []
        for name in self.points:
            given, wanted = own[name].flatten(0, -2), taught[name].flatten(0, -2)
            rows = slice(None, None, len(given) // MAX_ROWS + 1)
            weight, bias = Ridge(given[rows].clone()).solve(wanted[rows])
            self.maps.append(nn.Linear(given.shape[1], wanted.shape[1]))
            self.maps[-1].load_state_dict({"weight": weight, "bias": bias})
            self.variances.append(float(wanted.var(0).mean()) + 1e-8)
        self.balance = self._balance(student, sample) if self.points else 0.0

    def _inner_loss(self, own: dict[str, Tensor], taught: dict[str, Tensor]) -> Any:
        return sum(
            F.mse_loss(projection(own[name]).float(), _aligned(taught[name], own[name]).float()) / variance
            for name, projection, variance in zip(self.points, self.maps, self.variances, strict=True)
        )

    def _balance(self, student: nn.Module, sample: Tensor) -> float:
        """The factor at which the inner loss starts with as large a gradient as the loss on the outputs.

        Between a sum over the frames and species of birds, and one cross-entropy, it differs a hundredfold.
        It is a median over small batches, since one example can have ten times the gradient of all the others.
        """
        weights, ratios = [weight for weight in student.parameters() if weight.requires_grad], []
        for inputs in pieces(sample[:BALANCE_SAMPLES], BALANCE_SAMPLES // 8):
            with evaluating(student):
                wanted, taught = _run(self._teachers[0], inputs, self.points)
                with torch.enable_grad():
                    outputs, own = _run(student, inputs, self.points)
                    losses = self.objective.distillation_loss(outputs, wanted), self._inner_loss(own, taught)
            outer, inner = (
                float(get_total_norm(torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)))
                for loss in losses
            )
            ratios.append(outer / max(inner, 1e-4))
        return median_low(ratios)

    def _task_loss(self, outputs: Any, targets: Any) -> Tensor | float:
        """Examples whose targets are NaN have no labels."""
        if not (isinstance(targets, Tensor) and targets.isnan().any()):
            return self.objective.loss(outputs, targets)
        labelled = ~targets.isnan().reshape(len(targets), -1).any(1)
        return self.objective.loss(outputs[labelled], targets[labelled]) if labelled.any() else 0.0

    def _distance(self, number: int, outputs: Tensor, own: dict[str, Tensor], opinion: Opinion) -> Tensor:
        """From one adviser. Where its example fills several rows, they count as one long window."""
        count, windows, theirs = len(opinion.logits), self._advisers[number].windows, opinion.logits

        def joined(rows: Tensor) -> Tensor:
            return rows[-count * windows :].reshape(count, -1, rows.shape[-1])

        ours = outputs[-count:]
        if windows > 1:
            ours = joined(outputs) if outputs.ndim == 3 else over_time(joined(outputs))
        if theirs.ndim == 3 and theirs.shape != ours.shape:
            theirs = over_time(theirs)
        distance = self.objective.distillation_loss(ours, theirs)
        return distance + self.heads[number](joined(own[""]), opinion) if self._has_heads else distance

    def forward(
        self, student: nn.Module, features: Tensor, targets: Any, batch: Any = None, chance: Any = None
    ) -> Tensor:
        """`batch` and `chance` are for the advisers."""
        outputs, own = _run(student, features, self.points, self._has_heads)
        distances = [
            self._distance(number, outputs, own, adviser(batch, chance))
            for number, adviser in enumerate(self._advisers)
        ]
        for teacher in self._teachers:
            with torch.no_grad():
                teacher_outputs, taught = _run(on_device(teacher, features.device), features, self.points)
            distances.append(self.objective.distillation_loss(outputs, teacher_outputs))
        # For class scores, the mean of these losses has the gradient of one against the mean probability.
        loss = self.weights.output * torch.stack(distances).mean()
        if self.weights.task and targets is not None:
            loss = loss + self.weights.task * self._task_loss(outputs, targets)
        return loss + self.weights.inner * self.balance * self._inner_loss(own, taught) if self.points else loss
