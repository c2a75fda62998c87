"""Read boxes in the Pascal VOC layout."""

import math
from pathlib import Path
from xml.etree import ElementTree

from fieldzoo.datamodules.images.pictures import Box, Picture, is_true, part_of, turned
from fieldzoo.datamodules.items import PARTS
from fieldzoo.datamodules.matching import Finder
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.labels import clean_label
from fieldzoo.runtime.tables.csv_files import parse_number, read_text


def voc_parts(listings: list[Path]) -> dict[Path, dict[str, str]]:
    """From the lists in `ImageSets/Main`: for the folder of each data set, the part of each image's name."""
    parts: dict[Path, dict[str, str]] = {}
    for listing in sorted(listings, key=lambda path: PARTS[path.stem.casefold()] == "test"):
        names = dict.fromkeys(map(str.strip, read_text(listing).splitlines()), PARTS[listing.stem.casefold()])
        parts.setdefault(listing.absolute().parents[2], {}).update(names)
    return parts


def _box(node: ElementTree.Element, path: Path) -> Box:
    def number(name: str, default: str = "") -> float:
        return parse_number(node.findtext(name) or default, f"{path}, {name}")

    if node.find("robndbox") is not None:  # roLabelImg's, in radians
        x, y, width, height, angle = (number(f"robndbox/{name}") for name in ("cx", "cy", "w", "h", "angle"))
        corners = turned((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle))
    else:
        x1, y1, x2, y2 = (number(f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
        degrees = number("attributes/attribute[name='rotation']/value", "0")  # CVAT's
        corners = turned((x1 - 1, y1 - 1, x2, y2), degrees)  # from 1, inclusive
    return Box(clean_label(node.findtext("name", "")), corners, is_true(node.findtext("difficult")))


def read_voc(path: Path, finder: Finder, parts: dict[Path, dict[str, str]]) -> Picture | None:
    """None for any other XML file."""
    try:
        tree = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FieldzooError(f"{path} is not XML in UTF-8 ({error}): save it again as UTF-8") from error
    if tree.tag != "annotation":
        return None
    image = finder.find(path.name, path) or finder.find(tree.findtext("filename") or path.name, path)
    if image is None:
        raise FieldzooError(f"{path} has no image below {finder.root}")
    width, height = (parse_number(tree.findtext(f"size/{side}") or "0", str(path)) for side in ("width", "height"))
    listed = next((parts[folder] for folder in path.absolute().parents if folder in parts), {})
    part = listed.get(path.stem) or part_of(image.parent.relative_to(finder.root))
    boxes = [_box(node, path) for node in tree.findall("object")]
    return Picture(image, part=part, boxes=boxes, extent=(width, height) if width and height else None)
