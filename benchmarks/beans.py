"""The bean-leaf entry beside a fine-tuned MobileNetV3-Small: three seeds of each, from a JPEG file to scores."""

import json
import statistics
from functools import partial

from common import exported, made, parser, report

import fieldzoo
from fieldzoo.runtime.timing import best_times_ms

SEEDS = (0, 1, 2)
BOTH = ["experiment=image_classes", "data.top_view=true"]  # a leaf has no right way up
RIVAL = ["model.backbone=mobilenetv3_small_100.lamb_in1k", "model.image_size=224", "trainer.max_steps=800"]
RIVAL += ["data.synthetic_background=false"]
PRUNING = ["budget.macs=0.15", "compression=int8", "compression.steps=1500", "compression.optimizer.lr=3e-3"]


def main() -> None:
    options = parser(__doc__).parse_args()
    data, work = options.data / "beans", options.work / "beans"
    root, image = f"data.root={data}", min((data / "test/healthy").iterdir())
    folders = {}
    for seed in SEEDS:
        training = ["train", *BOTH, root, f"seed={seed}"]
        folders["rival", seed] = made(work / f"rival-{seed}", *training, *RIVAL)
        folders["teacher", seed] = teacher = made(work / f"teacher-{seed}", *training, "model.image_size=128")
        pruning = ["compress", f"checkpoint={teacher}", root, *PRUNING, f"seed={seed}"]
        folders["pruned", seed] = made(work / f"pruned-{seed}", *pruning)
    files = {key: exported(folder, "onnx") for key, folder in folders.items()}
    times = best_times_ms({key: partial(fieldzoo.load(path).predict, image) for key, path in files.items()}, 2)
    unrelated = sorted((options.data / "imagenet/test").rglob("*.jpg"))
    runs = {}
    for (name, seed), path in files.items():
        results = json.loads(made(path.with_suffix(".json"), "evaluate", f"checkpoint={path}", root).read_text())
        runs[name, seed] = {
            "accuracy": results["accuracy"],
            "unrelated_named": len(fieldzoo.load(path).predict(unrelated)) / len(unrelated),
            "size_mb": path.stat().st_size / 1e6,
            "ms": times[name, seed],
            "times_rival": times["rival", seed] / times[name, seed],
        }
    records = {f"{name} {seed}": figures for (name, seed), figures in sorted(runs.items())}
    for name in ("rival", "teacher", "pruned"):
        records[name] = {key: statistics.fmean(runs[name, seed][key] for seed in SEEDS) for key in runs[name, 0]}
    report(options.work / "beans.json", records)


if __name__ == "__main__":
    main()
