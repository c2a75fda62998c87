"""`fieldzoo.compression` on a module and a DataLoader of the user's own: timm's ResNet-18, on ESC-10's fold 1."""

from copy import deepcopy
from dataclasses import replace
from itertools import islice

import timm
import torch
from common import parser, report, settings_of
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import fieldzoo
from fieldzoo import compression
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.configs.training import Optimizer, Trainer
from fieldzoo.evaluation import score
from fieldzoo.training import make_module
from fieldzoo.training.fitting import fit
from fieldzoo.training.speed import keep_freed_memory
from fieldzoo.training.transform import network_batches
from fieldzoo.workflows.exporting import split_data
from fieldzoo.zoo.model import make_model

STEPS = 150

if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    entry = fieldzoo.load("esc10-mobilenetv2")  # only for its spectrogram and its split
    data = split_data(entry, settings_of("esc10-mobilenetv2", options.data / "esc10").data)
    pictures, targets = map(torch.cat, zip(*islice(network_batches(entry, data.draw, 0), STEPS), strict=True))
    loader = DataLoader(TensorDataset(pictures, targets), 32, shuffle=True)
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
    plain = make_model(replace(entry.info, multilabel=False, has_background=False, data={}), nn.Sequential(), resnet)
    fit(make_module(plain, Optimizer(lr=2e-3), STEPS), loader, Trainer(STEPS), 0)

    def figures(network: nn.Module) -> dict[str, float]:
        accuracy = score(make_model(deepcopy(entry.info), entry.frontend, network).eval(), data, data.validation).value
        return {
            "accuracy": accuracy,
            "macs": count_macs(network, pictures[:1]),
            "parameters": count_parameters(network),
        }

    variants = {
        "pruned, no refit": {"steps": 0, "pruning": compression.Pruning(rounds=3, refit_samples=0)},
        "pruned and refitted": {"steps": 0, "pruning": compression.Pruning(rounds=3)},
        "and distilled": {"steps": STEPS, "pruning": compression.Pruning(rounds=3)},
    }
    records = {"ResNet-18": figures(resnet)}
    for name, settings in variants.items():
        result = compression.compress(resnet, loader, macs=0.1, **settings)
        records[name] = figures(result.model)
    result.save(saved := options.work / "resnet18.safetensors", overwrite=True)
    records["saved and reloaded"] = figures(compression.load(saved, timm.create_model("resnet18", num_classes=10)))
    facts = result.export(saved.with_suffix(".onnx"), overwrite=True)
    records["saved and reloaded"] |= {name: facts[name] for name in ("float_difference", "size_mb", "latency_ms")}
    report(options.work / "own-module.json", records)
