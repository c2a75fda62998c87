"""A front end and a network, with all that is needed to use them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fieldzoo.runtime.analysis import batched
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.tasks import TASKS
from fieldzoo.zoo.heads import embed


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch to eval mode without gradients, and back to whatever mode each part was in."""
    training = [part for part in module.modules() if part.training]
    if training:
        module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


class ZooModel(nn.Module, Predictor):
    """`forward` takes waveforms, images or feature rows, and returns logits.

    Subclasses say what the logits mean. As it stands, it wraps a custom module, whose outputs are passed on.
    """

    def __init__(self, info: ModelInfo, frontend: nn.Sequential, network: nn.Module) -> None:
        super().__init__()
        self.info, self.frontend, self.network = info, frontend.eval().requires_grad_(False), network

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.frontend.eval()  # it may hold a frozen backbone
        return self

    def forward(self, inputs: Tensor) -> Any:
        return self.logits(self.network(self.frontend(inputs)))

    def logits(self, outputs: Any) -> Any:
        """The network's outputs -> those of the whole input."""
        return outputs

    def scores(self, logits: Any) -> tuple[Tensor, ...]:
        """Logits -> `(probabilities,)`, or `(boxes, scores)` for a detector."""
        return tuple(logits) if isinstance(logits, list | tuple) else (logits,)

    def audible(self, inputs: Tensor) -> Tensor | None:
        """[batch, 1]: false where an input is to score nothing. None if that is never so."""
        return None

    def final_scores(self, audible: Tensor | None, logits: Any) -> tuple[Tensor, ...]:
        """What `infer` and an export return. With `audible` found first, a runtime can free the input early."""
        scores = self.scores(logits)
        return scores if audible is None else (scores[0] * audible,)

    def adapt_to(self, data: Any) -> None:
        """Fit what a new network takes from its datamodule before the training."""

    @torch.no_grad()
    def example_features(self) -> Tensor:
        """What the front end makes of one random input. It leaves torch's seed alone."""
        inputs = torch.rand(1, *self.info.input_shape, generator=torch.Generator())
        return self.frontend(inputs.to(next(self.network.parameters())))

    def _tensor(self, inputs: np.ndarray) -> Tensor:
        return torch.tensor(inputs).to(next(self.network.parameters()))

    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        with evaluating(self):
            batch = self._tensor(inputs)
            return [output.float().cpu().numpy() for output in self.final_scores(self.audible(batch), self(batch))]

    def embed(self, source: Any, sample_rate: int | None = None) -> Tensor:
        """Features before the classifier, one row for each segment, image or table row.

        `source` is what `predict` takes. A tensor without a `sample_rate` is a batch as `forward` takes it.
        """
        if isinstance(source, Tensor) and sample_rate is None:
            return embed(self.network, self.frontend(source))
        analysis = self.analysis(sample_rate=sample_rate)
        with evaluating(self):
            inputs = (row for _, item in analysis.sources(source) for row in analysis.inputs(item))
            return torch.cat([self.embed(self._tensor(np.stack(batch))) for batch in batched(inputs)])


def make_model(info: ModelInfo, frontend: nn.Sequential, network: nn.Module) -> ZooModel:
    """The model of the class that the task names."""
    return TASKS[info.task].load("model")(info, frontend, network)
