"""A multilayer perceptron over feature vectors."""

import math
from typing import Literal

from torch import Tensor, nn

from fieldzoo.zoo.registry import register_network

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}


class MLP(nn.Module):
    architecture = "mlp"

    def __init__(self, inputs: int, hidden: list[int], classes: int, activation: str, dropout: float) -> None:
        super().__init__()
        self.hidden = nn.Sequential()
        for width in hidden:
            self.hidden.extend([nn.Dropout(dropout), nn.Linear(inputs, width), ACTIVATIONS[activation]()])
            inputs = width
        self.classifier = nn.Linear(inputs, classes)

    def embed(self, features: Tensor) -> Tensor:
        return self.hidden(features)

    def forward(self, features: Tensor) -> Tensor:
        return self.classifier(self.embed(features))


@register_network("mlp")
def build(inputs: int, classes: int, hidden: list[int] | Literal["rule"], activation: str, dropout: float) -> MLP:
    if hidden == "rule":
        hidden = [round(math.sqrt(inputs + classes)) + 10]  # the usual rule for back-propagation networks
    return MLP(inputs, hidden, classes, activation, dropout)
