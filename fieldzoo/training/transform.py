"""From a datamodule's batches to the network's."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fieldzoo.datamodules.batches import Batch, Draw, FeatureBatch
from fieldzoo.training.spec_augment import SpecAugment, draw_chance
from fieldzoo.zoo.model import ZooModel


@torch.no_grad()
def network_batch(
    model: ZooModel, batch: Any, augment: bool = True, chance: Tensor | None = None
) -> tuple[Tensor, Any]:
    """Run the front end, or what is left of it. Spectrograms are then augmented as the model's data settings say."""
    inputs, targets = batch[:2]
    device = inputs.device.type if torch.amp.is_autocast_available(inputs.device.type) else "cpu"
    with torch.autocast(device, enabled=False):  # a spectrum needs float32
        if isinstance(batch, FeatureBatch):
            return model.frontend[-1](inputs), targets
        features, data = model.frontend(inputs), model.info.data
        if not (augment and model.info.window_samples):
            return features, targets
        change = SpecAugment(**{spec.name: data[spec.name] for spec in fields(SpecAugment) if spec.name in data})
        return change(features, targets, draw_chance(inputs) if chance is None else chance)


def network_batches(model: ZooModel, draw: Draw, seed: int) -> Iterator[Batch]:
    """An endless stream of training batches, as the network takes them."""
    return (network_batch(model, draw(np.random.default_rng([seed, number]))) for number in count())
