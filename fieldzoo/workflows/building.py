"""Set a model and its datamodule up: a new model from its settings, or a stored one for new data."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fieldzoo.compression.pruning.structure import narrow
from fieldzoo.compression.tracing import remove_unused
from fieldzoo.configs.commands import ModelCommand, Training
from fieldzoo.configs.model import Model
from fieldzoo.configs.schema import as_dict
from fieldzoo.configs.sound import FrozenMLP
from fieldzoo.configs.tables import MLP
from fieldzoo.datamodules.base import DataModule
from fieldzoo.datamodules.sound.demo import generated_data
from fieldzoo.runtime.entries import is_export, locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.settings.inheritance import LENGTH, RECIPE
from fieldzoo.zoo.frontends import build_frontend
from fieldzoo.zoo.frontends.features import Embedding, Scale
from fieldzoo.zoo.model import ZooModel, make_model
from fieldzoo.zoo.registry import build_network, describe_network
from fieldzoo.zoo.storage import load_model
from fieldzoo.zoo.transfer import relabelled


def checkpoint_files(settings: ModelCommand) -> list[Path]:
    return [locate(settings.checkpoint)] if settings.checkpoint else []


def open_model_file(settings: ModelCommand) -> ZooModel:
    """`checkpoint`, for a command that needs its network."""
    if is_export(path := locate(str(settings.checkpoint))):
        raise FieldzooError(f"{path} is an export, and this command needs the model file that it was made from")
    return load_model(path)


def with_generated_data(settings: Training) -> Training:
    """Point `data.root` at generated calls, where an experiment asks for them and no data is given."""
    if settings.data.roots or not settings.generated_recordings:
        return settings
    return replace(settings, data=replace(settings.data, root=str(generated_data(settings.generated_recordings))))


def describe_input(settings: Training, source: ZooModel | None = None) -> ModelInfo:
    """What is known of a model before its data is read. With a `source`, the input is that model's."""
    values = as_dict(settings)
    recipe = {name: values[name] for name in RECIPE} | {"trainer": {name: values["trainer"][name] for name in LENGTH}}
    if source:
        return replace(deepcopy(source.info), labels=[], thresholds=[], metrics={}, recipe=recipe)
    if not settings.model:
        raise FieldzooError("choose a model with experiment=, model= or checkpoint=")
    return ModelInfo(settings.data.task, "", [], recipe=recipe, **settings.model.describe_input())


@torch.no_grad()
def _example(frontend: nn.Sequential, info: ModelInfo) -> torch.Tensor:
    """A batch of one, as the network takes it."""
    return frontend(torch.zeros(1, *info.input_shape))


def _frozen_frontend(settings: FrozenMLP, info: ModelInfo, source: ZooModel | None) -> nn.Sequential:
    if not source:
        backbone = {"kind": "cnn", "backbone": settings.backbone, "pooling": "max", "dropout": 0.0, "classes": 1}
        info.frontend["frozen"] = backbone | {"inputs": _example(build_frontend(info.frontend), info).shape[1]}
        return build_frontend(info.frontend, settings.pretrained)
    if hasattr(source.frontend, "scale"):
        raise FieldzooError("only a convolutional sound model can be a frozen backbone")
    frontend = deepcopy(source.frontend)
    frontend.add_module("frozen", Embedding(deepcopy(source.network)))
    info.frontend["frozen"] = source.info.network
    return frontend.eval()


def _new_model(settings: Model, data: DataModule[Any], source: ZooModel | None) -> ZooModel:
    """A `source` becomes the frozen backbone."""
    info, values = data.info, as_dict(settings)
    description = describe_network(settings.network.kind, values, settings.network.others)
    frontend = (
        _frozen_frontend(settings, info, source) if isinstance(settings, FrozenMLP) else build_frontend(info.frontend)
    )
    if isinstance(settings, MLP):
        cached = data.cache_features(frontend)
        frontend.add_module(
            "scale", Scale.fitted(cached.features, cached.targets, settings.scaling, settings.features_per_class)
        )
    example = _example(frontend, info)
    info.network = description | {"inputs": example.shape[1], "classes": len(info.labels)}
    network = build_network(info.network, values.get("pretrained", False), values.get("weights"))
    remove_unused(network, example)
    if (width := settings.width or settings.suitable_width()) < 1:
        narrow(network, example, width)
    parts = [frontend.get_submodule("frozen.network"), network] if hasattr(frontend, "frozen") else [network]
    info.architecture = "-".join(getattr(part, "architecture", settings.network.kind) for part in parts)
    info.thresholds = [info.default_threshold] * len(info.labels)
    model = make_model(info, frontend, network)
    model.adapt_to(data)
    return model


def cache_features_for(model: ZooModel, data: DataModule[Any]) -> None:
    """If the model is one whose front end ends in scaled features."""
    if hasattr(model.frontend, "scale"):
        data.cache_features(model.frontend[:-1])


def model_for(settings: Training, data: DataModule[Any], source: ZooModel | None) -> ZooModel:
    """The model to train on data that is set up: a new one, or a copy of `source`."""
    if settings.loss != "default" and data.info.multilabel:
        raise FieldzooError(f"loss={settings.loss} would have no effect: it is for classes that exclude each other")
    if settings.model:
        return _new_model(settings.model, data, source)
    assert source is not None
    cache_features_for(source, data)
    return relabelled(source, data.info)
