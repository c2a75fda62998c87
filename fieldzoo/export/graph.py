"""What goes into an exported file: raw input to scores."""

from copy import deepcopy

from torch import Tensor, nn

from fieldzoo.zoo.model import ZooModel


class Quantisable(nn.Module):
    """Both converters name operators after the modules they came from. This name marks those that may become int8."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> Tensor:
        return self.network(features)


class Graph(nn.Module):
    def __init__(self, model: ZooModel) -> None:
        super().__init__()
        model = deepcopy(model).cpu().float().eval().requires_grad_(False)
        self.frontend, self.network = model.frontend, Quantisable(model.network)
        self._audible, self._logits, self._scores = model.audible, model.logits, model.final_scores
        self.eval()

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        return self._scores(self._audible(inputs), self._logits(self.network(self.frontend(inputs))))
