"""Compress an ImageNet network from unlabelled photos, and score it on others."""

import csv
import resource
import time
from pathlib import Path

import timm
import torch
from common import parser, report
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset

from fieldzoo import compression
from fieldzoo.compression.tracing import count_macs


class Photos(Dataset):
    def __init__(self, files: list[Path], model: nn.Module, side: int) -> None:
        settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, side, side), "crop_pct": 1}
        self.files, self.transform = files, timm.data.create_transform(**settings)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))


@torch.no_grad()
def answers(model: nn.Module, photos: Photos) -> torch.Tensor:
    return torch.cat([model(batch).argmax(1) for batch in DataLoader(photos, 8)])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("network", help="timm's name")
    arguments.add_argument("--macs", type=float, required=True)
    arguments.add_argument("--side", type=int, default=224)
    arguments.add_argument("--steps", type=int, default=0)
    options = arguments.parse_args()
    data, model = options.data / "imagenet", timm.create_model(options.network, pretrained=True).eval()
    loader = DataLoader(Photos(sorted(data.glob("calibration/*")), model, options.side), 16, shuffle=True)
    started = time.process_time()
    result = compression.compress(
        model, loader, macs=options.macs, steps=options.steps, objective=compression.Exclusive(), seed=0
    )
    cost = {
        "core_minutes": (time.process_time() - started) / 60,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    rows = list(csv.DictReader((data / "test.csv").read_text().splitlines()))
    test = Photos([data / row["path"] for row in rows], model, options.side)
    truth = torch.tensor([int(row["class_index"]) for row in rows])
    before, after = (float((answers(own, test) == truth).float().mean()) for own in (model, result.model))
    record = {"macs": result.info.macs / count_macs(model, test[0][None]), "before": before, "after": after}
    name = f"imagenet-{options.network}-{options.macs}-{options.steps}"
    report(options.work / f"{name}.json", {options.network: record | {"kept": after / before} | cost})


if __name__ == "__main__":
    main()
