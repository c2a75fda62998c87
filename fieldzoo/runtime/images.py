"""Decode images and video, and fit them to a detector's square input."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import VIDEO_SUFFIXES

MAX_PIXELS = 80_000_000
PADDING_GREY = 114


class Frame(NamedTuple):
    number: int
    time_s: float
    image: Image.Image  # upright RGB, perhaps decoded at a reduced size
    size: tuple[int, int]  # width and height of the upright original


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=["JPEG", "PNG", "BMP", "TIFF", "WEBP"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise FieldzooError(f"{image.width} x {image.height} pixels are more than the limit of {MAX_PIXELS:,}")
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FieldzooError(f"not readable as an image: {error}") from error


def _upright_size(image: Image.Image) -> tuple[int, int]:
    on_its_side = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8) and image.format != "TIFF"
    return (image.height, image.width) if on_its_side else image.size


def image_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return _upright_size(image)


def read_image(path: Path, side: int | None = None) -> Frame:
    """With `side`, a JPEG is decoded at the smallest power-of-two reduction that still covers it."""
    with _opened(path) as image:
        size = _upright_size(image)
        if side:
            image.draft("RGB", tuple(max(1, length * side // max(size)) for length in image.size))  # type: ignore[arg-type]
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return as_frame(image)._replace(size=size)


def as_frame(image: Image.Image) -> Frame:
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Frame(0, 0.0, image if image.mode == "RGB" else image.convert("RGB"), image.size)


def read_frames(path: Path, side: int | None = None, every_s: float | None = None) -> Iterator[Frame]:
    """Yield an image, or a video's frames: all of them, or the first of every `every_s` seconds."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        yield read_image(path, side)
        return
    import av

    from fieldzoo.runtime.audio import CONTAINERS

    try:
        with av.open(str(path.absolute()), container_options=CONTAINERS) as container:
            if not container.streams.video:
                raise FieldzooError("the file holds no video")
            stream = container.streams.video[0]
            if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
                raise FieldzooError(f"the frames have more pixels than the limit of {MAX_PIXELS:,}")
            stream.cctx.thread_type = "AUTO"
            first, last_slot = None, -1
            for number, frame in enumerate(container.decode(stream)):
                time = frame.time if frame.time is not None else number / float(stream.guessed_rate or 25)
                first = time if first is None else first
                slot = math.floor((time - first) / every_s + 1e-6) if every_s else number
                if slot > last_slot:
                    last_slot = slot
                    image = Image.fromarray(frame.to_ndarray(format="rgb24")).rotate(frame.rotation, expand=True)
                    yield Frame(number, round(time - first, 6), image, image.size)
            if first is None:
                raise FieldzooError("the video holds no frames")
    except av.FFmpegError as error:
        raise FieldzooError(f"not readable as video: {error.strerror}") from error


class Letterbox:
    """The placement of an image, undistorted and centred, on a square."""

    def __init__(self, size: tuple[int, int], side: int) -> None:
        self.size, self.side = size, side
        self.fitted = (max(1, round(size[0] * side / max(size))), max(1, round(size[1] * side / max(size))))
        self.corner = ((side - self.fitted[0]) // 2, (side - self.fitted[1]) // 2)
        self._scale = np.tile(np.divide(self.fitted, size), 2)

    def pixels(self, image: Image.Image) -> np.ndarray:
        """uint8 [side, side, 3]"""
        square = Image.new("RGB", (self.side, self.side), (PADDING_GREY,) * 3)
        square.paste(image.resize(self.fitted, Image.Resampling.BILINEAR), self.corner)
        return np.asarray(square)

    def to_square(self, boxes: np.ndarray) -> np.ndarray:
        return boxes * self._scale + self.corner * 2

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        return np.clip((boxes - self.corner * 2) / self._scale, 0, self.size * 2)


def as_input(pixels: np.ndarray) -> np.ndarray:
    """uint8 [batch, side, side, 3] -> float32 [batch, 3, side, side] in [0, 1]"""
    return np.multiply(pixels.transpose(0, 3, 1, 2), np.float32(1 / 255), dtype=np.float32)
