"""`compression.compress` on many families of timm and torchvision, at half of the MACs.

Weights and inputs are random, so this shows that the plumbing holds, and says nothing of accuracy.
"""

import json
import time
from functools import partial
from pathlib import Path

import timm
import torch
import torchvision
from common import parser, report

from fieldzoo import FieldzooError, compression
from fieldzoo.compression.tracing import count_macs

SIDE = 64
TIMM = """resnet18 resnext26ts seresnet18 regnetx_002 regnety_002 efficientnet_b0 tf_efficientnet_lite0 mobilenetv2_050
mobilenetv3_small_050 mobilenetv4_conv_small_035 ghostnet_050 repvgg_a0 dla34 convnext_atto poolformer_s12"""
WITH_SIZE = "vit_tiny_patch16_224 deit_tiny_distilled_patch16_224 mixer_s32_224"
FAMILIES = {name: partial(timm.create_model, name, num_classes=10) for name in TIMM.split()}
FAMILIES |= {name: partial(timm.create_model, name, num_classes=10, img_size=SIDE) for name in WITH_SIZE.split()}
for name in ("squeezenet1_1", "shufflenet_v2_x0_5", "mnasnet0_5", "alexnet"):
    FAMILIES[f"torchvision {name}"] = partial(torchvision.models.get_model, name, num_classes=10)
FAMILIES["torchvision lraspp"] = partial(
    torchvision.models.segmentation.lraspp_mobilenet_v3_large, weights_backbone=None
)


def tried(name: str, work: Path) -> dict:
    torch.manual_seed(0)
    model, loader, started = FAMILIES[name](), list(torch.randn(4, 8, 3, SIDE, SIDE)), time.perf_counter()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    model(torch.cat(loader))  # which gives BatchNorm its statistics
    try:
        result = compression.compress(model.eval(), loader, macs=0.5, steps=2, pruning=compression.Pruning(2, 8, 16))
    except FieldzooError as error:
        return {"outcome": f"refused: {error}", "seconds": time.perf_counter() - started}
    record = {"macs": result.info.macs / count_macs(model, loader[0]), "seconds": time.perf_counter() - started}
    result.save(path := work / "model.safetensors", overwrite=True)
    with torch.no_grad():
        torch.testing.assert_close(compression.load(path, model)(loader[0]), result.model(loader[0]))
    result.export(path.with_suffix(".onnx"), overwrite=True)
    return record | {"outcome": "saved, reloaded, exported"}


def main() -> None:
    (work := parser(__doc__).parse_args().work / "families").mkdir(parents=True, exist_ok=True)
    for name in FAMILIES:
        if not (path := work / f"{name}.json").exists():
            path.write_text(json.dumps(tried(name, work)))
    report(work.with_suffix(".json"), {name: json.loads((work / f"{name}.json").read_text()) for name in FAMILIES})


if __name__ == "__main__":
    main()
