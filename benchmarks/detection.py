"""The pig detector on its test video, and its speed beside YOLO11n, Faster R-CNN and SSD."""

import json
from functools import partial
from pathlib import Path

import torch
from common import exported, made, metrics_of, parser, report
from torchvision.models import detection

import fieldzoo
from fieldzoo.runtime.engines import OnnxEngine
from fieldzoo.runtime.images.boxes import suppress
from fieldzoo.runtime.images.decoding import Letterbox, as_input, read_image
from fieldzoo.runtime.timing import best_times_ms
from fieldzoo.zoo.networks import yolov3

# Runs of a hundred frames, so that validation takes a twelfth of the three videos and not a third.
SPLIT = [r"data.group=^.+_\d{4}", "data.val_fraction=0.08"]
FULL_WIDTH = ["model.width=1", "model.image_size=128", "optimizer.name=adamw", "optimizer.lr=1e-3"]
FULL_WIDTH += ["trainer.max_steps=300", "data.batches_per_epoch=300"]


def yolo11n(path: Path):
    """The rival's ONNX file, between the same decoding and suppression as ours."""
    engine = OnnxEngine(path.read_bytes())

    def detect(image: Path):
        frame = read_image(image, 320)
        letterbox = Letterbox(frame.size, 320)
        rows = engine(as_input(letterbox.pixels(frame.image)[None]).copy())[0][0].T  # centre, size, scores
        corners = rows[:, [0, 1, 0, 1]] + rows[:, [2, 3, 2, 3]] * [-0.5, -0.5, 0.5, 0.5]
        return letterbox.to_original(suppress(corners, rows[:, 4:], [0.25])[:, 2:])

    return detect


@torch.no_grad()
def paper_comparison() -> dict[str, dict[str, float]]:
    """Untrained networks in PyTorch, each at its usual input size."""
    torch.set_num_threads(1)
    untrained = {"weights": None, "weights_backbone": None, "num_classes": 3}
    networks = {
        "YOLOv3 416": partial(yolov3.build(3, 2, False, "darknet53").eval(), torch.rand(1, 3, 416, 416)),
        "SSD VGG16 300": partial(detection.ssd300_vgg16(**untrained).eval(), [torch.rand(3, 300, 300)]),
        "Faster R-CNN R50 800": partial(
            detection.fasterrcnn_resnet50_fpn(**untrained).eval(), [torch.rand(3, 800, 800)]
        ),
    }
    return {name: {"ms": milliseconds} for name, milliseconds in best_times_ms(networks, 0.1).items()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--yolo11n", type=Path, required=True, help="its ONNX export for one class at 320 pixels")
    options = arguments.parse_args()
    data, work = options.data / "pigs", options.work / "pigs"
    root = f"data.root={data}"
    teacher = made(work / "teacher", "train", "experiment=pig_detection", root, *SPLIT)
    small = made(work / "small", "compress", f"checkpoint={teacher}", root)
    full = made(work / "full", "train", "experiment=pig_detection", root, *SPLIT, *FULL_WIDTH)
    files = {"default": teacher / "model.safetensors", "full width": full / "model.safetensors"}
    for format in ("onnx", "tflite"):
        files |= {
            f"compressed, {format} {precision}": exported(small, format, precision, data)
            for precision in ("fp32", "int8")
        }
    records = {}
    for name, path in files.items():
        results = json.loads(made(Path(f"{path}.json"), "evaluate", f"checkpoint={path}", root).read_text())
        records[name] = {key: results[key] for key in ("ap50", "ap50_95", "count_error")}
        records[name] |= {"size_mb": path.stat().st_size / 1e6, "train_s": metrics_of(path.parent)["seconds"]}
    image = min((data / "images/test").iterdir())
    calls = {name: partial(fieldzoo.load(path).predict, image) for name, path in files.items() if "compressed" in name}
    times = best_times_ms(calls | {"YOLO11n": partial(yolo11n(options.yolo11n), image)}, 2)
    for name, milliseconds in times.items():
        records.setdefault(name, {}).update(ms=milliseconds, times_yolo11n=times["YOLO11n"] / milliseconds)
    report(options.work / "detection.json", records | paper_comparison())


if __name__ == "__main__":
    main()
