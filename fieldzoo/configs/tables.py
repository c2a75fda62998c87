"""Settings for tables of features, and for the MLP that learns from features."""

from dataclasses import dataclass
from typing import Literal

from fieldzoo.configs.data import COLUMN, Data
from fieldzoo.configs.model import Model, Network
from fieldzoo.configs.schema import changed_default, setting


@dataclass
class TableData(Data):
    task: str = changed_default(Data, "task", "table")
    batch_size: int = changed_default(Data, "batch_size", 128)
    label_column: str = setting("label", "The column with the class.", common=True, role=COLUMN)
    features: list[str] | str | None = setting(
        None, "The columns to learn from: FIRST:LAST, or a list.", common=True, role=COLUMN
    )


@dataclass
class MLP(Model):
    FOR_THE_NETWORK = ("hidden", "activation", "dropout")

    family: str = changed_default(Model, "family", "mlp")
    network: Network = changed_default(Model, "network", Network("mlp"))
    hidden: list[int] | Literal["rule"] = setting(
        [64], "Widths of the hidden layers. `rule` gives one of sqrt(features + classes) + 10.", 1, common=True
    )
    activation: Literal["relu", "tanh", "sigmoid"] = setting("relu", "Activation of the hidden layers.")
    dropout: float = setting(0.2, "Fraction of each hidden layer's inputs that is dropped in training.", 0, 1)
    scaling: Literal["standard", "minmax"] = setting("standard", "How features are scaled, by the training data.")
    features_per_class: int | None = setting(
        None, "Keep only this many features for each class: those that best tell it from the rest.", 1
    )
