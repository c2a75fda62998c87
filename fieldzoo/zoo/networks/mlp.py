"""A multilayer perceptron over feature vectors."""

import math

from torch import Tensor, nn

from fieldzoo.runtime.errors import check_choice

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


def build(inputs: int, classes: int, pretrained: bool, hidden: list[int] | str, activation: str, dropout: float) -> MLP:
    check_choice("model.activation", activation, ACTIVATIONS)
    if not isinstance(hidden, list):
        check_choice("model.hidden", hidden, ["rule"])
        hidden = [round(math.sqrt(inputs + classes)) + 10]  # the usual rule for back-propagation networks
    return MLP(inputs, hidden, classes, activation, dropout)
