"""Tell the layout of a folder of labelled images, and read it."""

from pathlib import Path

from fieldzoo.datamodules.images.coco import read_coco
from fieldzoo.datamodules.images.pictures import Picture, part_of
from fieldzoo.datamodules.images.voc import read_voc, voc_parts
from fieldzoo.datamodules.images.yolo import YoloReader
from fieldzoo.datamodules.items import PARTS
from fieldzoo.datamodules.matching import Finder
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.inventory import IMAGE_SUFFIXES, IMAGES, VIDEO_SUFFIXES, Inventory


def image_inventory(given: Inventory) -> Inventory:
    """That of the folder with the images, where `data.root` is a label file or a folder of them."""
    inventory = given if given.is_folder else Inventory(given.root.parent)
    if inventory.root.absolute().name.casefold() == "annotations" and not inventory.with_suffix(IMAGE_SUFFIXES):
        return Inventory(inventory.root.absolute().parent)
    return inventory


def read_pictures(inventory: Inventory, given: Path, classes: list[str]) -> tuple[list[Picture], list[str]]:
    """Return the labelled pictures, and the data set's own order of its classes. `given` is `data.root`."""
    root = inventory.root
    given = given.absolute() if root.is_absolute() else given
    if not (images := inventory.take(IMAGES)):
        raise FieldzooError(f"{root} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")

    def likeness(image: Path, source: Path) -> tuple[bool, int, bool]:
        same_part = part_of(image.parent.relative_to(root)) == part_of(Path(source.parent.name, source.stem))
        shared = sum(own == other for own, other in zip(image.parts, source.parts, strict=False))
        return same_part, shared, image.suffix.lower() in IMAGE_SUFFIXES

    finder, names = Finder(root, images, likeness), []
    sources: dict[Path, tuple[Path, Picture]] = {}

    def add(source: Path, pictures: list[Picture]) -> None:
        for picture in pictures:
            if (earlier := sources.setdefault(picture.path, (source, picture)))[1] is not picture:
                raise FieldzooError(f"{earlier[0]} and {source} both label {picture.path.name}: give one as data.root")
        inventory.use([source] * bool(pictures))

    def described(suffix: str) -> list[Path]:
        return [path for path in inventory.with_suffix({suffix}) if path.is_relative_to(given)]

    for path in described(".json"):
        pictures, categories = read_coco(path, finder)
        add(path, pictures)
        names += categories
    if not sources:
        listings = [path for path in inventory.files if path.parts[-3:-1] == ("ImageSets", "Main")]
        inventory.use(listings := [path for path in listings if path.stem.casefold() in PARTS])
        parts = voc_parts(listings)
        for path in described(".xml"):
            add(path, [picture] if (picture := read_voc(path, finder, parts)) else [])
    if not (pictures := [picture for _, picture in sources.values()]):
        yolo = YoloReader(inventory, finder, images, given)
        pictures, names = yolo.read(classes), yolo.names
    if not pictures:
        raise FieldzooError(f"{given} holds no boxes in the YOLO, Darknet, COCO or Pascal VOC layout")
    unlabelled = set(images) - {picture.path for picture in pictures}
    inventory.leave_out(unlabelled, "no labels: an empty label file would mark background")
    inventory.leave_out(inventory.with_suffix(VIDEO_SUFFIXES), "video: `fieldzoo frames` samples it for labelling")
    for picture in pictures:
        picture.labels = {box.label for box in picture.boxes} - {""}
    return pictures, list(dict.fromkeys(names))
