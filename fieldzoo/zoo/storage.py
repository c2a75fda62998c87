"""The model file: safetensors weights, and JSON that says how to rebuild the network around them."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import write_whole
from fieldzoo.runtime.metadata import METADATA_KEY, ModelInfo, read_model_info
from fieldzoo.zoo.frontends import build_frontend
from fieldzoo.zoo.frontends.features import Scale
from fieldzoo.zoo.model import ZooModel, make_model
from fieldzoo.zoo.registry import build_network
from fieldzoo.zoo.shape import describe_shape, restore


def describe(model: ZooModel) -> str:
    """JSON from which, with the weights, `rebuild` makes the model again."""
    return replace(model.info, shape=describe_shape(model)).to_json()


def rebuild(info: ModelInfo, weights: dict[str, Tensor], network: nn.Module | None = None) -> ZooModel:
    """`network` is for a user's own module, whose code no file holds. It is reshaped in place."""
    with torch.device("meta"):  # no memory, no time and no random numbers for weights about to be replaced
        frontend = build_frontend(info.frontend)
        if "frontend.scale.gain" in weights:
            frontend.add_module("scale", Scale(len(weights["frontend.scale.gain"])))
        skeleton = build_network(info.network) if network is None else network
    if network is None and _has_unstored_tensors(skeleton):
        with torch.random.fork_rng(devices=[]):
            skeleton = build_network(info.network)
    restore(model := make_model(info, frontend, skeleton), info.shape, weights)
    model.frontend.requires_grad_(False)
    return model.eval()


def _has_unstored_tensors(network: nn.Module) -> bool:
    """Such as constants that a network computes when it is built."""
    stored = network.state_dict().keys()
    return any(name not in stored for name, _ in network.named_buffers()) or any(
        isinstance(value, Tensor) for module in network.modules() for value in vars(module).values()
    )


def save_model(model: ZooModel, path: Path, overwrite: bool = True) -> None:
    weights = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in model.state_dict().items()
    }
    write_whole(path, save(weights, {METADATA_KEY: describe(model)}), overwrite)


def load_model(path: Path, network: nn.Module | None = None) -> ZooModel:
    info = read_model_info(path)
    if not info.network and network is None:
        raise FieldzooError(f"{path} holds a custom module: open it with fieldzoo.compression.load(path, module)")
    try:
        # Copies, so that the model outlives changes to the file.
        return rebuild(info, {name: tensor.clone() for name, tensor in load_file(path).items()}, network)
    except FieldzooError as error:
        raise FieldzooError(f"{path}: {error}") from error
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise FieldzooError(
            f"{path} does not fit the network it describes: {' '.join(str(error).split())[:200]}"
        ) from error
