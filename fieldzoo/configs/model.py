"""The `model` settings that every family of models has."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fieldzoo.configs.schema import OpenSection, Section, setting


@dataclass
class Network(OpenSection):
    kind: str = setting("", "The name that the network is registered under. Further keys are arguments of its builder.")


@dataclass
class Model(Section):
    """A network's builder is given the settings of this section that its parameters name."""

    # The settings that only the network's builder uses.
    FOR_THE_NETWORK: ClassVar[tuple[str, ...]] = ()

    family: str = setting("", "Which settings the model has. The `model=` group sets it.")
    network: Network = setting(Network(), "The network.")
    width: float | None = setting(1.0, "Fraction of each layer's channels to keep. null: what suits a CPU.", 0.05, 1)

    def suitable_width(self) -> float:
        return 1

    def describe_input(self) -> dict[str, Any]:
        """The fields of `ModelInfo` that say what the model takes."""
        return {}


@dataclass
class Backbone(Model):
    backbone: str = setting("efficientnet_b0.ra_in1k", "The name of a CNN in timm, or callnet for sound.", common=True)
    pretrained: bool = setting(True, "Start from ImageNet's weights.")
