"""Compress an ImageNet network from unlabelled photos, and score it on others."""

import csv
import resource
from itertools import chain, repeat
from pathlib import Path

import timm
import torch
from common import Timed, clocked, parser, report, steps_within
from PIL import Image
from rivals import torch_pruning
from torch import nn
from torch.utils.data import DataLoader, Dataset

from fieldzoo import compression
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.runtime.files import write_whole
from fieldzoo.training.speed import in_fast_layout
from fieldzoo.zoo.shape import ResizingConv2d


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
    in_fast_layout(model, photos[0][None])
    return torch.cat([model(batch).argmax(1) for batch in DataLoader(photos, 8)])


def rival(model: nn.Module, loader: DataLoader, share: float, seconds: float) -> nn.Module:
    """Torch-Pruning's recipe for ImageNet, against the model's own answers. It distils for the time that is left."""
    labelled = ((batch, model(batch).argmax(1)) for batch in chain.from_iterable(repeat(loader)))
    objective = compression.Exclusive()
    student, pruning_s = clocked(lambda: torch_pruning(model, labelled, objective, share, "Taylor isomorphic"))

    def distilled(steps: int) -> Timed:
        return clocked(lambda: compression.distill(model, student, loader, steps=steps, lr=1e-3, objective=objective))

    # The runs that measure a step are free of charge.
    return distilled(steps_within(seconds - pruning_s, distilled(1).seconds, 9, distilled(9).seconds)).network.model


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("network", help="timm's name")
    arguments.add_argument("--macs", type=float, required=True)
    arguments.add_argument("--side", type=int, default=224)
    arguments.add_argument("--steps", type=int, default=0)
    arguments.add_argument("--channels-only", action="store_true", help="keep the input's size")
    arguments.add_argument("--rival", action="store_true", help="then give Torch-Pruning as much time")
    options = arguments.parse_args()
    data, model = options.data / "imagenet", timm.create_model(options.network, pretrained=True).eval()
    loader = DataLoader(Photos(sorted(data.glob("calibration/*")), model, options.side), 16, shuffle=True)
    settings = {
        "objective": compression.Exclusive(),
        "pruning": compression.Pruning(resize_input=not options.channels_only),
    }
    ours, seconds = clocked(
        lambda: compression.compress(model, loader, macs=options.macs, steps=options.steps, seed=0, **settings).model
    )
    students, peak_gb = {"ours": ours}, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if options.rival:
        students["Torch-Pruning"] = rival(model, loader, options.macs, seconds)
    rows = list(csv.DictReader((data / "test.csv").read_text().splitlines()))
    test = Photos([data / row["path"] for row in rows], model, options.side)
    truth, example, records = torch.tensor([int(row["class_index"]) for row in rows]), test[0][None], {}
    if not (original := options.work / f"imagenet-{options.network}-{options.side}.txt").exists():
        write_whole(original, str(float((answers(model, test) == truth).float().mean())))
    before = float(original.read_text())
    for name, student in students.items():
        after = float((answers(student, test) == truth).float().mean())
        records[name] = {"before": before, "after": after, "kept": after / before}
        records[name] |= {
            "macs": count_macs(student, example) / count_macs(model, example),
            "parameters": count_parameters(student) / count_parameters(model),
            "pixels": options.side
            * next((own.scale for own in student.modules() if isinstance(own, ResizingConv2d)), 1),
        }
    records["ours"] |= {"core_minutes": seconds / 60, "peak_gb": peak_gb}
    name = f"imagenet-{options.network}-{options.macs}-{options.steps}{'-channels' * options.channels_only}"
    report(options.work / f"{name}.json", records)


if __name__ == "__main__":
    main()
