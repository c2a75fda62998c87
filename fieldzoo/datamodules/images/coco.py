"""Read boxes in the COCO layout, as COCO, CVAT, Label Studio and COCO Camera Traps write it."""

import json
from pathlib import Path
from typing import Any

from fieldzoo.datamodules.images.pictures import Box, Corners, Picture, enclosing, is_true, part_of, turned
from fieldzoo.datamodules.matching import Finder
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.labels import clean_label, is_background
from fieldzoo.runtime.tables.csv_files import read_text


def _corners(annotation: dict[str, Any]) -> Corners | None:
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
        return turned((x, y, x + width, y + height), float((annotation.get("attributes") or {}).get("rotation") or 0))
    outlines = annotation.get("segmentation")
    return (
        enclosing([float(value) for own in outlines for value in own])
        if outlines and isinstance(outlines, list)
        else None
    )


def read_coco(path: Path, finder: Finder) -> tuple[list[Picture], list[str]]:
    """Return the pictures and the names of the classes; neither for any other JSON file."""
    text = read_text(path)
    if not all(f'"{key}"' in text for key in ("categories", "images")):
        return [], []
    try:
        content = json.loads(text)
        names = {str(category["id"]): clean_label(category["name"]) for category in content["categories"]}
        part = part_of(path.relative_to(finder.root).with_suffix(""))
        files = finder.find_all([image["file_name"] for image in content["images"]], path)
        pictures = {}
        for image in content["images"]:
            if (file := files[image["file_name"]]) is None:
                raise FieldzooError(f"{path} names the image {image['file_name']}, which is not below {finder.root}")
            width, height = (float(image.get(side) or 0) for side in ("width", "height"))
            own_part = part or part_of(file.parent.relative_to(finder.root))
            pictures[str(image["id"])] = Picture(
                file, part=own_part, extent=(width, height) if width * height else None
            )
        unboxed = set()
        for annotation in content.get("annotations", []):
            name, picture = names[str(annotation["category_id"])], pictures[str(annotation["image_id"])]
            if corners := _corners(annotation):
                picture.boxes.append(Box("" if is_true(annotation.get("iscrowd")) else name, corners))
            elif name.casefold() != "empty" and not is_background(name):
                unboxed.add(picture)  # an animal is there, and nothing says where
    except KeyError as error:
        raise FieldzooError(f"{path} is not valid COCO: the key or id {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise FieldzooError(f"{path} is not valid COCO: {error}") from error
    return [picture for picture in pictures.values() if picture not in unboxed], list(names.values())
