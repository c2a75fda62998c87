from pathlib import Path
from typing import Any

from PIL import Image

from fieldzoo.cli.printing import print_records
from fieldzoo.configs.commands import Training
from fieldzoo.datamodules import open_data
from fieldzoo.datamodules.base import DataModule
from fieldzoo.report import write_page
from fieldzoo.runtime.files import check_writable
from fieldzoo.workflows.building import describe_input, with_generated_data

BACKGROUND = "(background)"
MOST_SAMPLES = 60


def _members(data: DataModule[Any], items: list[Any], label: str) -> list[Any]:
    return [
        item
        for item in items
        if (label in item.labels if label != BACKGROUND else item.labels.isdisjoint(data.info.labels))
    ]


def _counts(data: DataModule[Any], label: str) -> dict[str, Any]:
    sides = {
        "train": data.training,
        "validation": data.validation,
        "test": [item for item in data.items if item.part == "test"],
    }
    counts: dict[str, Any] = {name: len(_members(data, items, label)) for name, items in sides.items()}
    return counts | data.class_figures(label, _members(data, data.items, label))


def _samples(data: DataModule[Any], labels: list[str]) -> list[tuple[str, Image.Image]]:
    return [
        (f"{label}: {item.name}", picture)
        for label in labels[:MOST_SAMPLES]
        for item in _members(data, data.training, label)[: max(1, 9 // len(labels))]
        if (picture := data.picture(item, label))
    ]


def run(settings: Training) -> None:
    settings = with_generated_data(settings)
    if output := settings.output and Path(settings.output):
        output = output if output.suffix.lower() in (".html", ".htm") else output / "report.html"
        check_writable(output, settings.overwrite)
    data = open_data(settings.data, describe_input(settings))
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
            settings.overwrite,
            overview=overview,
            notes=data.notes,
            classes=classes,
            samples=_samples(data, labels),
        )
    print(f"Sample pictures are in {output}" if output else "Add output=data.html to see sample pictures.")
