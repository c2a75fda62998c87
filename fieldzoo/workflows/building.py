"""Set a model up for a data set: a new one from its config, or an old one for new labels."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fieldzoo.compression.structure import narrow
from fieldzoo.compression.tracing import WEIGHTED, names_of
from fieldzoo.datamodules.base import Batch, Data, Draw
from fieldzoo.datamodules.images.datamodule import ImageData
from fieldzoo.datamodules.sound.datamodule import AudioData
from fieldzoo.datamodules.sound.distortion import Distortion
from fieldzoo.runtime.audio import MAX_RATE, MIN_RATE
from fieldzoo.runtime.errors import FieldzooError, check_choice, check_range
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import batched
from fieldzoo.runtime.segments import EVENT_FINDERS
from fieldzoo.zoo.features import Embedding, Scale
from fieldzoo.zoo.model import ZooModel, build_frontend
from fieldzoo.zoo.networks import build_network
from fieldzoo.zoo.networks.yolov3 import YOLOv3, load_darknet_weights

RECIPE = ("optimizer", "loss", "compression", "keep_best", "false_alarms_per_hour")


def describe_input(settings: dict[str, Any], source: ZooModel | None = None) -> ModelInfo:
    """What is known of a model before its data is read. With a `source`, the input is that model's."""
    model, task = settings["model"], settings["data"]["task"]
    recipe = {name: settings[name] for name in RECIPE} | {"steps": settings["trainer"]["max_steps"]}
    if source:
        return replace(deepcopy(source.info), labels=[], thresholds=[], metrics={}, recipe=recipe)
    if task not in model["tasks"]:
        raise FieldzooError(
            f"this model is for {' or '.join(model['tasks'])} data, not {task}: pick another model= or data="
        )
    info = ModelInfo(task, "", [], recipe=recipe)
    if task == "sound":
        info.frontend = dict(model["frontend"])
        check_range("model.frontend.sample_rate", rate := info.frontend["sample_rate"], MIN_RATE, MAX_RATE, whole=True)
        check_range("model.window_s", model["window_s"], 2 * info.frontend["n_fft"] / rate, 60)
        check_range("model.overlap", model["overlap"], 0, 0.99)
        check_choice("model.segmenter", model["segmenter"], ["windows", *EVENT_FINDERS])
        info.sample_rate, info.window_samples, info.segmenter = (
            rate,
            round(model["window_s"] * rate),
            model["segmenter"],
        )
        info.hop_samples = round(info.window_samples * (1 - model["overlap"]))
        info.input_shape, info.band_hz = [info.window_samples], [info.frontend["f_min"], info.frontend["f_max"]]
    elif task == "detection":
        check_range("model.image_size", model["image_size"], 64, 2048, whole=True)
        if model["image_size"] % 32:
            raise FieldzooError(f"model.image_size={model['image_size']} must be a multiple of 32")
        info.input_shape = [3, model["image_size"], model["image_size"]]
    return info


class Preparation(nn.Module):
    """Takes a drawn batch to the network."""

    def __init__(self, steps: nn.Module, warp: float = 0, mask: float = 0) -> None:
        super().__init__()
        self.steps, self.distortion = steps, Distortion(warp, mask)

    def forward(self, inputs: Tensor, targets: Tensor) -> Batch:
        return self.distortion(self.steps(inputs), targets)


class Feed:
    """Training batches for a model, and the steps that take them to its network."""

    def __init__(self, frontend: nn.Sequential, data: Data[Any], precompute: bool) -> None:
        """With `precompute`, features are made once: an MLP trains far faster than its front end runs."""
        self.data, self.draw = data, data.draw
        self.unmixed = 0 if precompute else data.settings.get("unmixed", 0)
        self.prepare = Preparation(frontend, data.settings.get("warp", 0), data.settings.get("mask", 0))
        if precompute:
            unscaled = frontend[:-1] if hasattr(frontend, "scale") else frontend
            owners: list[Any] = []
            features, targets = [], []

            def examples() -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
                yield from data.examples(data.training)
                if isinstance(data, AudioData) and data.info.has_background:
                    yield from data.synthetic_examples(len(owners))

            with torch.no_grad():
                for batch in batched(examples(), 32):
                    owners += [owner for owner, _, _ in batch]
                    features.append(unscaled(torch.from_numpy(np.stack([inputs for _, inputs, _ in batch]))))
                    targets += [target for _, _, target in batch]
            self.owners, self.features, self.targets = owners, torch.cat(features), torch.from_numpy(np.stack(targets))
            self.draw = BalancedRows(self.features, self.targets, data.settings["batch_size"])
            self.prepare = Preparation(getattr(frontend, "scale", nn.Identity()))

    def loader(self, seed: int, trainer: dict[str, Any]) -> Any:
        """For a training whose Trainer has these arguments."""
        draws: dict[int, Draw] = {0: self.draw}
        limits = (
            trainer["max_steps"] * trainer.get("accumulate_grad_batches", 1),
            trainer.get("max_epochs", -1) * self.data.settings["batches_per_epoch"],
        )
        batches = min((limit for limit in limits if limit > 0), default=0)
        if batches and self.unmixed and isinstance(self.data, AudioData):
            draws[round((1 - self.unmixed) * batches)] = partial(self.data.draw, mix=False)
        return self.data.train_dataloader(seed, draws)

    def network_batches(self, seed: int) -> Iterator[Batch]:
        for number in count():
            with torch.no_grad():
                batch = self.prepare(*self.draw(np.random.default_rng([seed, number])))
            yield batch


class BalancedRows:
    """Draws each class, and background, equally often."""

    def __init__(self, features: Tensor, targets: Tensor, batch_size: int) -> None:
        self.features, self.targets, self.batch_size = features, targets, batch_size
        member = np.column_stack([targets.numpy(), targets.sum(1).numpy() == 0])
        weights = (member / member.sum(axis=0).clip(1)).sum(axis=1, dtype=np.float64)
        self._cumulative = weights.cumsum() / weights.sum()

    def __call__(self, rng: np.random.Generator, augment: bool = True) -> Batch:
        rows = self._cumulative[:-1].searchsorted(rng.random(self.batch_size))
        return self.features[rows], self.targets[rows]


def feed_for(model: ZooModel, data: Data[Any]) -> Feed:
    assert isinstance(model.frontend, nn.Sequential)
    return Feed(
        model.frontend, data, precompute=hasattr(model.frontend, "scale") and not data.settings.get("unlabelled")
    )


def new_model(settings: dict[str, Any], data: Data[Any], source: ZooModel | None = None) -> tuple[ZooModel, Feed]:
    """`settings` are the model's. A `source` becomes the frozen backbone."""
    info, pretrained = data.info, settings.get("pretrained", False)
    if source:
        if hasattr(source.frontend, "scale") or info.task != "sound":
            raise FieldzooError("only a convolutional sound model can be a frozen backbone")
        frontend = deepcopy(source.frontend)
        frontend.add_module("frozen", Embedding(deepcopy(source.network)))
        info.frontend["frozen"] = source.info.network | {"classes": len(source.labels)}
    else:
        if "frozen" in settings:
            with torch.no_grad():
                planes = build_frontend(info)(torch.zeros(1, *info.input_shape)).shape[1]
            info.frontend["frozen"] = settings["frozen"] | {"inputs": planes, "classes": 1}
        frontend = build_frontend(info, pretrained)
    assert isinstance(frontend, nn.Sequential)
    feed = Feed(frontend.eval(), data, precompute="scaling" in settings)
    if "scaling" in settings:
        scale = Scale.fitted(feed.features, feed.targets, settings["scaling"], settings["features_per_class"])
        frontend.add_module("scale", scale)
        feed.prepare = Preparation(scale)
    with torch.no_grad():
        example = frontend(torch.zeros(1, *info.input_shape))
    info.network = settings["network"] | {"inputs": example.shape[1], "classes": len(info.labels)}
    network = build_network(info.network, pretrained)
    if settings.get("weights") and isinstance(network, YOLOv3):
        load_darknet_weights(network, existing(settings["weights"]))
    check_range("model.width", width := settings.get("width", 1), 0.05, 1)
    if width < 1:
        narrow(network, example, width)
    if isinstance(network, YOLOv3) and isinstance(data, ImageData):
        network.anchors.copy_(data.anchors())
    info.architecture = str(network.architecture)
    if "frozen" in info.frontend:
        info.architecture = f"{frontend.get_submodule('frozen.network').architecture}-{info.architecture}"
    return ZooModel(info, frontend, network), feed


def relabelled(source: ZooModel, data: Data[Any]) -> tuple[ZooModel, Feed]:
    """A copy of a model, pruned shape and all, whose output layers start afresh if the labels differ."""
    info = data.info
    model = ZooModel(info, deepcopy(source.frontend), deepcopy(source.network))
    if info.labels != source.labels:
        info.network["classes"] = len(info.labels)
        fresh = build_network(info.network, pretrained=False)
        with torch.device("meta"):
            wider = build_network(info.network | {"classes": len(info.labels) + 1}, pretrained=False)
        for name in names_of(fresh, WEIGHTED):
            layer: Any = fresh.get_submodule(name)
            if len(layer.weight) != len(wider.get_parameter(f"{name}.weight")):
                inputs = model.network.get_parameter(f"{name}.weight").shape[1]
                layer.weight = nn.Parameter(layer.weight.detach()[:, :inputs].clone())
                setattr(layer, "in_features" if isinstance(layer, nn.Linear) else "in_channels", inputs)
                model.network.set_submodule(name, layer)
    return model, feed_for(model, data)
