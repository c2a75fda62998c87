"""The model file: safetensors weights, and JSON that says how to rebuild the network around them."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import nn

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import write_whole
from fieldzoo.runtime.metadata import METADATA_KEY, read_model_info
from fieldzoo.zoo.features import Scale
from fieldzoo.zoo.model import ZooModel, build_frontend
from fieldzoo.zoo.networks import build_network
from fieldzoo.zoo.shape import describe_shape, restore


def save_model(model: ZooModel, path: Path, overwrite: bool = True) -> None:
    weights = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in model.state_dict().items()
    }
    info = replace(model.info, shape=describe_shape(model))
    write_whole(path, save(weights, {METADATA_KEY: info.to_json()}), overwrite)


def load_model(path: Path, network: nn.Module | None = None) -> ZooModel:
    """`network` is for a user's own module, whose code no file holds. It is reshaped in place."""
    info = read_model_info(path)
    if info.task == "custom" and network is None:
        raise FieldzooError(f"{path} holds a custom module: open it with fieldzoo.compression.load(path, module)")
    try:
        # Copies, so that the model outlives changes to the file.
        weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
        with torch.device("meta"):  # no memory, no time and no random numbers for weights about to be replaced
            frontend = build_frontend(info)
            if "frontend.scale.gain" in weights:
                frontend.add_module("scale", Scale(len(weights["frontend.scale.gain"])))
            if network is None:
                network = build_network(info.network, pretrained=False)
        model = ZooModel(info, frontend, network)
        restore(model, info.shape, weights)
    except (FieldzooError, KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise FieldzooError(
            f"{path} does not fit the network it describes: {' '.join(str(error).split())[:200]}"
        ) from error
    return model.eval()
