"""An image, and the boxes that are drawn on it."""

import math
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from PIL import Image

from fieldzoo.datamodules.items import PARTS, Item
from fieldzoo.runtime.images.box_results import draw_boxes
from fieldzoo.runtime.images.decoding import read_image

Corners = tuple[float, float, float, float]


class Box(NamedTuple):
    label: str  # empty for a crowd, or a box that nobody named
    corners: Corners
    difficult: bool = False  # it is learnt from, but neither finding nor missing it is scored


@dataclass(eq=False)
class Picture(Item):
    boxes: list[Box] = field(default_factory=list)
    extent: tuple[float, float] | None = None  # the width and height that the corners refer to, where it is stated
    size: tuple[int, int] = (0, 0)
    soft_targets: np.ndarray | None = None  # a teacher's probabilities, which training uses in place of the labels

    def truth(self) -> object:
        return self.boxes


def enclosing(points: list[float]) -> Corners:
    """Of a polygon, given as x and y in turn."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def turned(corners: Corners, degrees: float) -> Corners:
    """The upright box around one that is turned about its centre."""
    x1, y1, x2, y2 = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    wider, taller = (x2 - x1) * (cos - 1) + (y2 - y1) * sin, (y2 - y1) * (cos - 1) + (x2 - x1) * sin
    return x1 - wider / 2, y1 - taller / 2, x2 + wider / 2, y2 + taller / 2


def is_true(flag: object) -> bool:
    return str(flag).strip().casefold() in ("1", "1.0", "true", "yes")


def part_of(path: PurePath) -> str:
    """From the innermost of names such as `train`, `valid`, `instances_val2017`."""
    words = [word.rstrip("0123456789").casefold() for name in path.parts for word in name.replace("-", "_").split("_")]
    return next((PARTS[word] for word in reversed(words) if word in PARTS), "")


def boxed_picture(picture: Picture, found: np.ndarray | None = None) -> Image.Image:
    """Labelled boxes in green, detections in yellow."""
    image = read_image(picture.path, 420).image
    image.thumbnail((420, 420))
    scale = image.width / picture.size[0]
    draw_boxes(image, ((np.multiply(box.corners, scale).tolist(), "") for box in picture.boxes), "#19d36b")
    draw_boxes(image, (((row[2:] * scale).tolist(), f"{row[1]:.2f}") for row in ([] if found is None else found)))
    return image
