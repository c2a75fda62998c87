"""What a classifier is trained to do. Compression sees a task only through this interface."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from fieldzoo.zoo.classifier import over_time, with_none

LIKELY_ABSENT = 0.25  # a target up to this


class Objective(Protocol):
    def loss(self, outputs: Any, targets: Any) -> Tensor:
        """The training loss, as a mean over the batch."""

    def sampled_loss(self, outputs: Any) -> Tensor:
        """The loss against labels drawn from the outputs themselves. Its squared gradient is the Fisher information."""

    def distillation_loss(self, outputs: Any, teacher_outputs: Any) -> Tensor:
        """The distance from a teacher's outputs."""


class Exclusive:
    """One class for each example. Targets are indices or probabilities."""

    temperature = 2.0

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs.float(), targets)

    def sampled_loss(self, outputs: Tensor) -> Tensor:
        return self.loss(outputs, torch.multinomial((outputs.detach() / self.temperature).softmax(1), 1)[:, 0])

    def distillation_loss(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        student, teacher = ((logits.float() / self.temperature).log_softmax(1) for logits in (outputs, teacher_outputs))
        return F.kl_div(student, teacher, log_target=True, reduction="batchmean") * self.temperature**2


class ExclusiveOrNone(Exclusive):
    """At most one class for each example. What its targets leave of one is the probability of none."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return Exclusive().loss(with_none(outputs), torch.cat([targets, 1 - targets.sum(1, keepdim=True)], 1))

    def sampled_loss(self, outputs: Tensor) -> Tensor:
        return Exclusive().sampled_loss(with_none(outputs))

    def distillation_loss(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        return Exclusive().distillation_loss(with_none(outputs), with_none(teacher_outputs))


class SquaredTanh(Exclusive):
    """Classic back-propagation: tanh outputs against one-hot targets."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        one_hot = targets if targets.ndim == 2 else F.one_hot(targets, outputs.shape[1])
        return (outputs.float().tanh() - one_hot).square().sum(1).mean()


class Independent:
    """Any number of classes for each example, none included."""

    temperature = 2.0

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs.float(), targets) * outputs.shape[1]

    def sampled_loss(self, outputs: Tensor) -> Tensor:
        return self.loss(outputs, outputs.detach().sigmoid().bernoulli())

    def distillation_loss(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        soft = (teacher_outputs.float() / self.temperature).sigmoid()
        return self.loss(outputs / self.temperature, soft) * self.temperature**2


class Uncertain(Independent):
    """Independent classes whose targets say how likely the labels make each one.

    With no `trust`, a target counts as the nearer of 0 and 1. With full trust, the model's own scores settle the doubt:
    a loud sound that it is sure is not the named species, or a second species that it is sure of, costs it almost
    no gradient. A target of one half never says anything.
    """

    trust = 0.0

    def elementwise(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The negative log of p * target + (1 - p) * (1 - target): cross-entropy, for targets of 0 and 1."""
        hard = (targets - 0.5).sign() / 2 + 0.5
        likely, logits = hard.lerp(targets, self.trust), outputs.float()
        least = -torch.maximum(likely, 1 - likely).log()  # without it, the loss would seem to rise with the trust
        return F.softplus(logits) - torch.logaddexp(logits + likely.log(), (1 - likely).log()) - least

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each class is judged alone. One that is present must also outscore the absent ones together."""
        absent = outputs.float().masked_fill(targets > LIKELY_ABSENT, -30).logsumexp(1, keepdim=True)
        ranking = self.elementwise(outputs - absent, targets) * (targets > 0.5)
        return (self.elementwise(outputs, targets) + ranking).sum(1).mean()

    def sampled_loss(self, outputs: Tensor) -> Tensor:
        return Independent().sampled_loss(outputs)

    def distillation_loss(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        return Independent().distillation_loss(outputs, teacher_outputs)


class Imitation:
    """Outputs of any meaning, a tensor or a tuple of them. Each is judged by its squared error, against its variance.

    Args:
        outputs: The original's, for a batch. They give each output its scale.
    """

    weight = 10.0  # which makes it about as large as a cross-entropy

    def __init__(self, outputs: Tensor | tuple[Tensor, ...]) -> None:
        spreads = [part.std(0, correction=0) if part.ndim == 2 else part.std(correction=0) for part in _parts(outputs)]
        self.scales = [(spread + 1e-3 * spread.mean()).detach().float() + 1e-12 for spread in spreads]

    def _scaled(self, outputs: Any) -> list[Tensor]:
        return [part.float() / scale.to(part.device) for part, scale in zip(_parts(outputs), self.scales, strict=True)]

    def loss(self, outputs: Any, targets: Any) -> Tensor:
        pairs = zip(self._scaled(outputs), self._scaled(targets), strict=True)
        return self.weight * torch.stack([F.mse_loss(own, wanted) for own, wanted in pairs]).mean()

    def sampled_loss(self, outputs: Any) -> Tensor:
        parts = self._scaled(outputs)
        return torch.stack([(part * torch.randn_like(part)).sum() / part.numel() ** 0.5 for part in parts]).sum()

    def distillation_loss(self, outputs: Any, teacher_outputs: Any) -> Tensor:
        return self.loss(outputs, teacher_outputs)


def _parts(outputs: Any) -> Any:
    return [outputs] if isinstance(outputs, Tensor) else outputs


class Framewise:
    """For a network that scores each frame. Its windows are judged by `objective`, and its frames too where possible.

    A window's label lets the network learn only the plainest of the calls in it. A frame's makes it learn them all.
    """

    frame_weight = 4.0

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """`targets` are those of windows, or timelines `[batch, steps, classes]` for `Uncertain`.

        One half on a timeline puts the class in the window, and says nothing about its frames.
        """
        if targets.ndim < 3:
            return self.objective.loss(over_time(outputs), targets)
        assert isinstance(self.objective, Uncertain)
        frames = self.objective.elementwise(outputs, F.adaptive_max_pool1d(targets.mT, outputs.shape[1]).mT)
        highest = targets.amax(1)
        windows = self.objective.loss(over_time(outputs), highest.masked_fill(highest == 0.5, 1))
        return windows + self.frame_weight * frames.sum(2).mean()

    def sampled_loss(self, outputs: Tensor) -> Tensor:
        frames = self.objective.sampled_loss(outputs.flatten(0, 1))
        return self.objective.sampled_loss(over_time(outputs)) + self.frame_weight * frames

    def distillation_loss(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        if teacher_outputs.ndim < 3:
            return self.objective.distillation_loss(over_time(outputs), teacher_outputs)
        frames = self.objective.distillation_loss(outputs.flatten(0, 1), teacher_outputs.flatten(0, 1))
        return (
            self.objective.distillation_loss(over_time(outputs), over_time(teacher_outputs))
            + self.frame_weight * frames
        )
