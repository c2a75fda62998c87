from pathlib import Path
from typing import Any

from PIL import Image

from fieldzoo.cli.printing import print_records
from fieldzoo.datamodules import open_data
from fieldzoo.datamodules.base import Data
from fieldzoo.datamodules.images.datamodule import ImageData
from fieldzoo.datamodules.sound.datamodule import AudioData
from fieldzoo.datamodules.sound.demo import with_generated_data
from fieldzoo.evaluation.detection import boxed_picture
from fieldzoo.evaluation.sound import spectrogram_picture
from fieldzoo.report import write_page
from fieldzoo.runtime.files import claim
from fieldzoo.workflows.building import describe_input

BACKGROUND = "(background)"
MOST_SAMPLES = 60


def _members(data: Data[Any], items: list[Any], label: str) -> list[Any]:
    return [
        item
        for item in items
        if (label in item.labels if label != BACKGROUND else item.labels.isdisjoint(data.info.labels))
    ]


def _counts(data: Data[Any], label: str) -> dict[str, Any]:
    sides = {
        "train": data.training,
        "validation": data.validation,
        "test": [item for item in data.items if item.part == "test"],
    }
    counts: dict[str, Any] = {name: len(_members(data, items, label)) for name, items in sides.items()}
    members = _members(data, data.items, label)
    if isinstance(data, AudioData):
        seconds = [item.length / data.info.sample_rate for item in members] or [0.0]
        counts |= {"seconds": sum(seconds), "shortest_s": min(seconds), "longest_s": max(seconds)}
        counts["marked_calls"] = sum(event.label == label for item in members for event in item.events or [])
    elif isinstance(data, ImageData):
        counts["boxes"] = sum(box.label == label for item in members for box in item.boxes)
    return counts


def _samples(data: Data[Any], labels: list[str]) -> list[tuple[str, Image.Image]]:
    samples = []
    for label in labels[:MOST_SAMPLES]:
        members = _members(data, data.training, label)
        for item in members[: max(1, 9 // len(labels))]:
            if isinstance(data, AudioData):
                clip, rate = data.clips[item][0], data.info.sample_rate
                first = next((event.start_s for event in item.events or [] if event.label == label), 0)
                start = max(clip.start, min(round((first - 0.5) * rate), clip.end - 3 * rate))
                samples.append(
                    (
                        f"{label}: {item.path.name}",
                        spectrogram_picture(clip, start, min(clip.end, start + 3 * rate), rate),
                    )
                )
            elif isinstance(data, ImageData):
                samples.append((f"{label}: {item.path.name}", boxed_picture(item)))
    return samples


def run(settings: dict[str, Any]) -> None:
    settings = with_generated_data(settings)
    if output := settings["output"] and Path(settings["output"]):
        output = output if output.suffix.lower() in (".html", ".htm") else output / "report.html"
        claim(output, settings["overwrite"])
    data = open_data(settings["data"], describe_input(settings))
    data.split()
    labels = data.info.labels + [BACKGROUND] * bool(_members(data, data.items, BACKGROUND))
    classes = {label: _counts(data, label) for label in labels}
    overview = (
        f"{len(data.items)} items in {len(data.info.labels)} classes: {len(data.training)} for training and "
        f"{len(data.validation)} for validation, split by {data.grouping}."
    )
    print_records("class", classes)
    print(overview)
    print(f"{data.files['used']} of {sum(data.files.values())} files are used.")
    if output:
        write_page(
            output,
            "data.html",
            settings["overwrite"],
            overview=overview,
            notes=data.notes,
            classes=classes,
            samples=_samples(data, labels),
        )
    print(f"Sample pictures are in {output}" if output else "Add output=data.html to see sample pictures.")
