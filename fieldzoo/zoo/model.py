"""A front end and a network, with all that is needed to use them."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fieldzoo.runtime.errors import check_choice
from fieldzoo.runtime.images import Letterbox, as_input
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor, batched
from fieldzoo.runtime.segments import FLAT_RANGE, segment
from fieldzoo.zoo.detection_objective import Detection
from fieldzoo.zoo.features import Embedding, Statistics
from fieldzoo.zoo.frontends import LogMel, Spectrogram
from fieldzoo.zoo.networks import build_network
from fieldzoo.zoo.networks.yolov3 import YOLOv3, candidates, decode_boxes
from fieldzoo.zoo.objectives import (
    Exclusive,
    ExclusiveOrNone,
    Framewise,
    Independent,
    Objective,
    SquaredTanh,
    over_time,
    with_none,
)

FRONTENDS = {"log_mel": LogMel, "spectrogram": Spectrogram, "statistics": Statistics}


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch to eval mode without gradients, and back to whatever mode each part was in."""
    is_training = module.training or any(part.training for part in module.children())
    modes = [(part, part.training) for part in module.modules()] if is_training else []
    if modes:
        module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, mode in modes:
            part.training = mode


class ZooModel(nn.Module, Predictor):
    """`forward` takes waveforms, images or feature rows, and returns logits."""

    def __init__(self, info: ModelInfo, frontend: nn.Module, network: nn.Module) -> None:
        super().__init__()
        self.info, self.frontend, self.network = info, frontend.eval(), network

    def train(self, mode: bool = True) -> "ZooModel":
        super().train(mode)
        self.frontend.eval()  # it may hold a frozen backbone
        return self

    def forward(self, inputs: Tensor) -> Any:
        return self.logits(self.network(self.frontend(inputs)))

    def logits(self, outputs: Any) -> Any:
        """The network's outputs -> those of the whole input."""
        return over_time(outputs) if self.info.scores_frames else outputs

    def scores(self, logits: Any) -> tuple[Tensor, ...]:
        """Logits -> `(probabilities,)`, or `(boxes, scores)` for a detector."""
        if isinstance(self.network, YOLOv3):
            flat = candidates(logits)
            return decode_boxes(flat, self.network.priors(logits)), flat[..., 4:5].sigmoid() * flat[..., 5:].sigmoid()
        if self.info.task == "custom":
            return tuple(logits) if isinstance(logits, list | tuple) else (logits,)
        if self.info.abstains:
            return (with_none(logits).softmax(1)[:, :-1],)
        return (logits.sigmoid() if self.info.multilabel else logits.softmax(1),)

    def final_scores(self, inputs: Tensor, logits: Any) -> tuple[Tensor, ...]:
        """What `infer` and an export return."""
        scores = self.scores(logits)
        if not self.info.mutes_flat_input:
            return scores
        return (scores[0] * (inputs.amax(1, keepdim=True) - inputs.amin(1, keepdim=True) >= FLAT_RANGE),)

    def _tensor(self, inputs: np.ndarray) -> Tensor:
        return torch.tensor(inputs).to(next(self.network.parameters()))

    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        with evaluating(self):
            batch = self._tensor(inputs)
            self.frontend.to(batch.device)  # a Trainer moves only the parts that it trains
            return [output.float().cpu().numpy() for output in self.final_scores(batch, self(batch))]

    def embed(self, source: Any, sample_rate: int | None = None) -> Tensor:
        """Features before the classifier, one row for each segment, image or table row.

        `source` is what `predict` takes. A tensor without a `sample_rate` is a batch as `forward` takes it.
        """
        embedding = nn.Sequential(self.frontend, Embedding(self.network))
        if isinstance(source, Tensor) and sample_rate is None:
            return embedding(source)
        with evaluating(self):
            inputs = (row for _, item in self.sources(source) for row in self._inputs(item, sample_rate))
            return torch.cat([embedding(self._tensor(np.stack(batch))) for batch in batched(inputs)])

    def _inputs(self, source: Any, sample_rate: int | None) -> Iterator[np.ndarray]:
        if self.info.task == "sound":
            yield from (piece.samples for piece in segment(self.chunks(source, sample_rate), self.info))
        elif self.info.task == "detection":
            for frame in self.frames(source):
                yield as_input(Letterbox(frame.size, self.info.input_shape[-1]).pixels(frame.image)[None])[0]
        else:
            yield from self.rows(source)[1]

    def objective(self) -> Objective:
        check_choice("loss", loss := self.info.recipe["loss"], ["default", "squared_tanh"])
        if isinstance(self.network, YOLOv3):
            return Detection(self.network)
        exclusive = (
            SquaredTanh() if loss == "squared_tanh" else ExclusiveOrNone() if self.info.abstains else Exclusive()
        )
        objective = Independent() if self.info.multilabel else exclusive
        return Framewise(objective) if self.info.scores_frames else objective


def build_frontend(info: ModelInfo, pretrained: bool = False) -> nn.Sequential:
    """The steps before the network, apart from scaling, which is fitted to data."""
    steps: OrderedDict[str, nn.Module] = OrderedDict()
    settings = dict(info.frontend)
    frozen = settings.pop("frozen", None)
    if settings:
        check_choice("model.frontend.kind", kind := settings.pop("kind"), FRONTENDS)
        with torch.device("cpu"):  # its constants are computed, never loaded
            steps["sound"] = FRONTENDS[kind](**settings)
    if frozen:
        steps["frozen"] = Embedding(build_network(frozen, pretrained))
    return nn.Sequential(steps).eval()
