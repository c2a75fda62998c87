"""The steps from raw input to what a network takes. They are part of the model, and are never trained."""

from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from fieldzoo.runtime.errors import check_choice
from fieldzoo.zoo.frontends.features import Embedding, Statistics
from fieldzoo.zoo.frontends.spectrograms import LogMel, Spectrogram
from fieldzoo.zoo.registry import build_network

FRONTENDS = {"log_mel": LogMel, "spectrogram": Spectrogram, "statistics": Statistics}


def build_frontend(description: dict[str, Any], pretrained: bool = False) -> nn.Sequential:
    """All but the scaling, which is fitted to data. `description` is `ModelInfo.frontend`."""
    steps: OrderedDict[str, nn.Module] = OrderedDict()
    arguments = dict(description)
    frozen = arguments.pop("frozen", None)
    if arguments:
        check_choice("model.frontend.kind", kind := arguments.pop("kind"), FRONTENDS)
        with torch.device("cpu"):  # its constants are computed, never loaded
            steps["sound"] = FRONTENDS[kind](**arguments)
    if frozen:
        steps["frozen"] = Embedding(build_network(frozen, pretrained))
    return nn.Sequential(steps).eval()
