"""A model that finds boxes."""

from typing import Any, Protocol, runtime_checkable

from torch import Tensor, nn

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.zoo.model import ZooModel


@runtime_checkable
class DetectionNetwork(Protocol):
    """What a network must have to detect. With a buffer `anchors`, it also gets anchors fitted to the data."""

    def decode(self, outputs: Any) -> tuple[Tensor, Tensor]:
        """Its outputs -> corners `[batch, candidates, 4]` in input pixels, scores `[batch, candidates, classes]`."""

    def objective(self) -> Any:
        """An `Objective` whose targets are `[boxes, 6]`: index in the batch, class, corners."""


class Detector(ZooModel):
    def __init__(self, info: ModelInfo, frontend: nn.Sequential, network: nn.Module) -> None:
        if not isinstance(network, DetectionNetwork):
            raise FieldzooError(f"the network {info.network['kind']} is no detector: it needs decode and objective")
        super().__init__(info, frontend, network)

    @property
    def detection_network(self) -> DetectionNetwork:
        return self.network  # type: ignore[return-value]

    def scores(self, logits: Any) -> tuple[Tensor, ...]:
        return self.detection_network.decode(logits)

    def adapt_to(self, data: Any) -> None:
        if isinstance(anchors := getattr(self.network, "anchors", None), Tensor):
            anchors.copy_(data.anchors(anchors.numel() // 2).view_as(anchors))
