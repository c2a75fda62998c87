"""The loss of a student: on the task, on its teacher's outputs, and on the features inside its teacher."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fieldzoo.compression.pruning.refit import MAX_ROWS, ridge
from fieldzoo.compression.tracing import WEIGHTED, names_of, watching
from fieldzoo.configs.compression import LossWeights
from fieldzoo.training.objectives import Objective
from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import Removed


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


def _run(network: nn.Module, inputs: Tensor, points: list[str]) -> tuple[Any, dict[str, Tensor]]:
    """Return the outputs, and the features at each point as `[positions, channels]`."""
    features: dict[str, Tensor] = {}

    def keep(name: str, _: Tensor, output: Any) -> None:
        if isinstance(output, Tensor):
            features[name] = output.movedim(1, -1).flatten(0, -2)

    with watching(network, points, keep):
        return network(inputs), features


class DistillationLoss(nn.Module):
    """Its parameters are the learned maps from the student's features to the teacher's."""

    def __init__(
        self,
        student: nn.Module,
        teacher: nn.Module,
        sample: Tensor,
        objective: Objective,
        weights: LossWeights,
        ensemble: Sequence[nn.Module] = (),
    ) -> None:
        """`sample` is a batch of inputs.

        The networks of the `ensemble` have an equal say in the outputs to imitate, but none in the inner loss.
        """
        super().__init__()
        self.objective, self.weights = objective, weights
        # In a list, they stay out of the optimizer, the checkpoints and train mode.
        self._teachers = [each.eval().to(memory_format=torch.channels_last) for each in (teacher, *ensemble)]  # type: ignore[call-overload]
        points = distillation_points(teacher, student) if weights.inner else []
        with evaluating(student):
            own, taught = (_run(network, sample, points)[1] for network in (student, teacher))
        self.points = [name for name in own if len(own[name]) == len(taught[name])]
        self.maps = nn.ModuleList(nn.Linear(own[name].shape[1], taught[name].shape[1]) for name in self.points)
        self.variances = [float(taught[name].var(0).mean()) + 1e-8 for name in self.points]
        for name, projection in zip(self.points, self.maps, strict=True):
            rows = slice(None, None, len(own[name]) // MAX_ROWS + 1)
            weight, bias = ridge(own[name][rows], taught[name][rows])
            projection.load_state_dict({"weight": weight, "bias": bias})

    def _task_loss(self, outputs: Any, targets: Any) -> Tensor | float:
        """Examples whose targets are NaN have no labels."""
        if not (isinstance(targets, Tensor) and targets.isnan().any()):
            return self.objective.loss(outputs, targets)
        labelled = ~targets.isnan().reshape(len(targets), -1).any(1)
        return self.objective.loss(outputs[labelled], targets[labelled]) if labelled.any() else 0.0

    def forward(self, student: nn.Module, features: Tensor, targets: Any) -> Tensor:
        if next(self._teachers[0].parameters()).device != features.device:
            self._teachers = [teacher.to(features.device) for teacher in self._teachers]
        outputs, own = _run(student, features, self.points)
        with torch.no_grad():
            teacher_outputs, taught = _run(self._teachers[0], features, self.points)
            opinions = [teacher_outputs, *(teacher(features) for teacher in self._teachers[1:])]
        # For class scores, the mean of these losses has the gradient of one against the mean probability.
        distance = torch.stack([self.objective.distillation_loss(outputs, opinion) for opinion in opinions]).mean()
        loss = self.weights.output * distance
        if self.weights.task and targets is not None:
            loss = loss + self.weights.task * self._task_loss(outputs, targets)
        for name, projection, variance in zip(self.points, self.maps, self.variances, strict=True):
            error = F.mse_loss(projection(own[name]).float(), taught[name].float())
            loss = loss + self.weights.inner * error / variance
        return loss
