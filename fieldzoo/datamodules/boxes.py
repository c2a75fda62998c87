"""Read labelled images in the YOLO, Darknet, COCO and Pascal VOC layouts."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree

import yaml

from fieldzoo.datamodules.items import PARTS, Item, clean_label
from fieldzoo.runtime.errors import FieldzooError, some
from fieldzoo.runtime.files import IMAGE_SUFFIXES, find_files
from fieldzoo.runtime.tables import parse_number, read_text

MAX_NORMALISED = 1.5  # beyond this, a YOLO coordinate is no rounding error


class Box(NamedTuple):
    label: str
    corners: tuple[float, float, float, float]


@dataclass(eq=False)
class Picture(Item):
    boxes: list[Box] = field(default_factory=list)
    extent: tuple[float, float] | None = None  # the width and height that the corners refer to, where it is stated
    size: tuple[int, int] = (0, 0)


def _part_of(path: Path) -> str:
    """From the innermost of names such as `train`, `valid`, `instances_val2017`."""
    words = [word.rstrip("0123456789").casefold() for name in path.parts for word in name.replace("-", "_").split("_")]
    return next((PARTS[word] for word in reversed(words) if word in PARTS), "")


class BoxReader:
    def __init__(self, root: Path, note: Callable[[str], None]) -> None:
        self.given, self.note = root, note
        self.root = root if root.is_dir() else root.parent
        if self.root.name.casefold() == "annotations" and not find_files(self.root, IMAGE_SUFFIXES):
            self.root = self.root.parent
        self.images = find_files(self.root, IMAGE_SUFFIXES)
        self.names: list[str] = []
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            self._by_stem[image.stem].append(image)

    def read(self, names: list[str] | None) -> list[Picture]:
        """`names` name YOLO's class numbers where the data set does not."""
        if not self.images:
            raise FieldzooError(f"{self.root} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        descriptions = find_files(self.given, {".json", ".xml", ".yaml", ".yml", ".data"})
        pictures = [picture for path in descriptions if path.suffix.lower() == ".json" for picture in self._coco(path)]
        pictures = pictures or [p for path in descriptions if path.suffix.lower() == ".xml" for p in self._voc(path)]
        pictures = pictures or self._yolo(descriptions, names)
        if not any(picture.boxes for picture in pictures):
            raise FieldzooError(f"{self.given} holds no boxes in the YOLO, Darknet, COCO or Pascal VOC layout")
        if unlabelled := sorted(set(self.images) - {picture.path for picture in pictures}):
            self.note(
                f"{len(unlabelled)} images have no labels and are left out (an empty label file would mark "
                f"background): {some(path.name for path in unlabelled)}."
            )
        if unnamed := sum(not box.label for picture in pictures for box in picture.boxes):
            self.note(f"{unnamed} boxes have no label or mark a crowd; they are greyed out, and not scored.")
        for picture in pictures:
            picture.labels = {box.label for box in picture.boxes} - {""}
        return pictures

    def _image_named(self, name: str, source: Path) -> Path | None:
        """The image that shares most of its path with the name, and then with the file that names it."""
        spelled = PureWindowsPath(name)

        def likeness(image: Path) -> tuple[int, bool, bool]:
            shared = sum(a == b for a, b in zip(image.parts[::-1], spelled.parts[::-1], strict=False))
            same_part = _part_of(image.parent.relative_to(self.root)) == _part_of(Path(source.parent.name, source.stem))
            return shared, image.parent == source.parent, same_part

        same = sorted(self._by_stem.get(spelled.stem, []), key=likeness, reverse=True)
        if len(same) > 1 and likeness(same[0]) == likeness(same[1]):
            raise FieldzooError(f"{source}: {name} could be any of {some(same)}")
        return same[0] if same else None

    def _coco(self, path: Path) -> list[Picture]:
        if '"categories"' not in (text := read_text(path)):
            return []
        try:
            content = json.loads(text)
            names = {category["id"]: clean_label(category["name"]) for category in content["categories"]}
            part = _part_of(path.relative_to(self.root).with_suffix(""))
            pictures = {}
            for image in content["images"]:
                if (file := self._image_named(image["file_name"], path)) is None:
                    raise FieldzooError(f"{path} names the image {image['file_name']}, which is not below {self.root}")
                extent = (image["width"], image["height"]) if image.get("width") and image.get("height") else None
                pictures[image["id"]] = Picture(file, part=part, extent=extent)
            for annotation in content.get("annotations", []):
                x, y, width, height = map(float, annotation["bbox"])
                label = "" if annotation.get("iscrowd") else names[annotation["category_id"]]
                pictures[annotation["image_id"]].boxes.append(Box(label, (x, y, x + width, y + height)))
        except KeyError as error:
            raise FieldzooError(f"{path} is not valid COCO: the key or id {error} is missing") from error
        except (ValueError, TypeError) as error:
            raise FieldzooError(f"{path} is not valid COCO: {error}") from error
        self.names += [name for name in names.values() if name not in self.names]
        return list(pictures.values())

    def _voc(self, path: Path) -> list[Picture]:
        try:
            tree = ElementTree.parse(path).getroot()
        except ElementTree.ParseError as error:
            raise FieldzooError(f"{path} is not valid XML: {error}") from error
        if tree.tag != "annotation":
            return []
        image = self._image_named(path.name, path) or self._image_named(tree.findtext("filename", ""), path)
        if image is None:
            raise FieldzooError(f"{path} has no image below {self.root}")
        width, height = (parse_number(tree.findtext(f"size/{side}") or "0", str(path)) for side in ("width", "height"))
        part = _part_of(image.parent.relative_to(self.root))
        for name in ("val", "test"):
            listing = path.parents[1] / "ImageSets" / "Main" / f"{name}.txt"
            part = name if listing.is_file() and path.stem in read_text(listing).split() else part
        picture = Picture(image, part=part, extent=(width, height) if width and height else None)
        for node in tree.findall("object"):
            edges = ("xmin", "ymin", "xmax", "ymax")
            x1, y1, x2, y2 = (parse_number(node.findtext(f"bndbox/{edge}", ""), f"{path}, {edge}") for edge in edges)
            picture.boxes.append(
                Box(clean_label(node.findtext("name", "")), (x1 - 1, y1 - 1, x2, y2))
            )  # from 1, inclusive
        return [picture]

    def _yolo_settings(self, descriptions: list[Path]) -> dict[str, object]:
        for path in sorted(descriptions, key=lambda path: (len(path.parts), path.stem not in ("data", "obj"))):
            if path.suffix.lower() == ".data":
                lines = (line.partition("=") for line in read_text(path).splitlines())
                return {key.strip(): value.strip() for key, _, value in lines}
            if path.suffix.lower() in (".yaml", ".yml"):
                try:  # this loader builds only text, so a class called `no` or `007` keeps its name
                    content = yaml.load(read_text(path), yaml.BaseLoader)
                except yaml.YAMLError as error:
                    raise FieldzooError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
                if isinstance(content, dict) and "names" in content:
                    return content
        return {}

    def _yolo_parts(self, settings: dict[str, object]) -> dict[Path, str]:
        """Paths in these files are often those of another machine, so they are matched from their end."""
        parts: dict[Path, str] = {}
        for key in ("test", "val", "valid", "train"):  # an image that is also listed for training is training
            entries = settings.get(key) or []
            for entry in entries if isinstance(entries, list) else [entries]:
                steps = [step for step in PureWindowsPath(str(entry)).parts if step not in ("..", "\\")]
                places = (self.root.joinpath(*steps[skip:]) for skip in range(len(steps)))
                if place := next((place for place in places if place.exists()), None):
                    lines = [] if place.is_dir() else filter(None, map(str.strip, read_text(place).splitlines()))
                    listed = [self._image_named(line, place) for line in lines]
                    below = [image for image in self.images if image.is_relative_to(place)]
                    parts |= {image: PARTS[key] for image in listed + below if image}
        return parts

    def _yolo(self, descriptions: list[Path], fallback_names: list[str] | None) -> list[Picture]:
        settings = self._yolo_settings(descriptions)
        names = settings.get("names")
        if not isinstance(names, list | dict):
            lists = [*find_files(self.root, {".names"}), *sorted(self.root.rglob("classes.txt"))]
            lists.sort(key=lambda path: path.name != PureWindowsPath(str(names)).name)
            names = list(filter(str.strip, read_text(lists[0]).splitlines())) if lists else fallback_names
        if not names:
            raise FieldzooError(f"{self.root} has no class names: add a data.yaml with `names:`, or give data.classes=")
        numbered = {
            str(key): clean_label(name)
            for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
        }
        self.names = list(dict.fromkeys(numbered.values()))
        parts = self._yolo_parts(settings)
        pictures = []
        for image in self.images:
            before, found, after = image.absolute().as_posix().rpartition("/images/")
            places = [Path(f"{before}/labels/{after}")] * bool(found) + [image]
            if labels := next((path for place in places if (path := place.with_suffix(".txt")).is_file()), None):
                part = parts.get(image) or _part_of(image.parent.relative_to(self.root))
                pictures.append(Picture(image, part=part, boxes=_yolo_boxes(labels, numbered), extent=(1, 1)))
        return pictures


def _yolo_boxes(path: Path, names: dict[str, str]) -> list[Box]:
    boxes = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        where = f"{path}, line {number}"
        if not (cells := line.split()):
            continue
        if len(cells) != 5:
            raise FieldzooError(f"{where}: expected 'class cx cy w h', not {len(cells)} values")
        kind, x, y, width, height = (parse_number(cell, where) for cell in cells)
        if f"{kind:g}" not in names:
            raise FieldzooError(f"{where}: class {kind:g} is not among those named ({some(names)})")
        if max(x, y, width, height) > MAX_NORMALISED:
            raise FieldzooError(f"{where}: these look like pixels, but YOLO coordinates run from 0 to 1")
        if min(width, height) < 0:
            raise FieldzooError(f"{where}: the box has a negative size")
        boxes.append(Box(names[f"{kind:g}"], (x - width / 2, y - height / 2, x + width / 2, y + height / 2)))
    return list(dict.fromkeys(boxes))
