"""Give a trained model other classes."""

from copy import deepcopy
from dataclasses import replace

from fieldzoo.runtime.errors import check_range
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.zoo.heads import replace_output_layers
from fieldzoo.zoo.model import ZooModel, make_model
from fieldzoo.zoo.registry import build_network


def relabelled(source: ZooModel, info: ModelInfo) -> ZooModel:
    """A copy of a model, pruned shape and all, whose output layers start afresh if `info` has other labels."""
    model = make_model(info, deepcopy(source.frontend), deepcopy(source.network))
    if info.labels != source.labels:
        info.network["classes"] = len(info.labels)
        replace_output_layers(model.network, build_network(info.network))
    info.thresholds = [info.default_threshold] * len(info.labels)
    return model


def with_classes(source: ZooModel, count: int) -> ZooModel:
    """A copy with fresh output layers for that many classes, which are named by their numbers."""
    check_range("num_classes", count, 1 if source.info.multilabel or source.info.abstains else 2, whole=True)
    info = replace(deepcopy(source.info), labels=list(map(str, range(count))), metrics={})
    return relabelled(source, info).eval()
