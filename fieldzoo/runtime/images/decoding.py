"""Decode images, and fit them to a detector's square input."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fieldzoo.runtime.errors import FieldzooError

MAX_PIXELS = 80_000_000
PADDING_GREY = 114
FORMATS = ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF", "JPEG2000", "PPM"]


class Frame(NamedTuple):
    number: int
    time_s: float
    image: Image.Image  # upright RGB, perhaps decoded at a reduced size
    size: tuple[int, int]  # width and height of the upright original


class _Padded(io.BufferedReader):
    """Some cameras leave out a JPEG's end marker. The decoder reads a little ahead, and needs only something there."""

    padding = bytes(16)

    def read(self, size: int | None = -1) -> bytes:
        if (content := super().read(size)) or size == 0:
            return content
        content, self.padding = self.padding, b""
        return content


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with _Padded(io.FileIO(path)) as file, Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise FieldzooError(f"{image.width} x {image.height} pixels are more than the limit of {MAX_PIXELS:,}")
            if image.format not in ("JPEG", "MPO"):
                file.padding = b""
            yield image
    except Image.UnidentifiedImageError as error:
        raise FieldzooError("not readable as an image: its format is unknown") from error
    except (OSError, SyntaxError, ValueError, EOFError, struct.error, Image.DecompressionBombError) as error:
        raise FieldzooError(f"not readable as an image: {error}") from error


def is_image(path: Path) -> bool:
    try:
        with _opened(path):
            return True
    except FieldzooError as error:
        return error.__cause__ is None  # it is merely too large


def _upright_size(image: Image.Image) -> tuple[int, int]:
    on_its_side = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8) and image.format != "TIFF"
    return (image.height, image.width) if on_its_side else image.size


def in_8_bits(values: np.ndarray) -> Image.Image:
    """Stretch an image of any range, such as a thermal camera's counts or kelvins, from black to white."""
    known = values[np.isfinite(values)]
    # A few dead or hot pixels must not set the range, unless they are all that there is to see.
    low, high = np.percentile(known, [0.02, 99.98]) if known.size else (0, 0)
    low, high = (low, high) if low < high or not known.size else (float(known.min()), float(known.max()))
    stretched = (np.nan_to_num(values.astype(np.float64), nan=low) - low) / ((high - low) or 1)
    return Image.fromarray((stretched.clip(0, 1) * 255).round().astype(np.uint8))


def as_frame(image: Image.Image) -> Frame:
    """Upright, and in 8-bit RGB."""
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = in_8_bits(np.asarray(image))
    return Frame(0, 0.0, image if image.mode == "RGB" else image.convert("RGB"), image.size)


def _deep_colour(path: Path, image: Image.Image) -> Image.Image:
    """Of 16-bit colour, Pillow keeps the upper 8 bits, which leaves a 12-bit sensor's picture nearly black."""
    import av

    try:
        with av.open(str(path.absolute()), format=f"{image.format}_pipe".lower()) as container:
            deep = in_8_bits(next(container.decode(video=0)).to_ndarray(format="rgb48le"))
    except (av.FFmpegError, StopIteration) as error:
        raise FieldzooError(f"not readable as an image: {error}") from error
    deep.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return deep


def read_pages(path: Path, side: int | None = None) -> Iterator[Frame]:
    """Yield an image, or each picture of an animation or a stack.

    With `side`, a JPEG is decoded at the smallest power-of-two reduction that still covers it.
    """
    with _opened(path) as image:
        # This comes first: reading a PNG's EXIF data decodes it, and then nothing tells its depth.
        if image.format in ("PNG", "TIFF") and image.mode.startswith("RGB") and ";16" in str(image.tile):  # type: ignore[attr-defined]
            yield as_frame(_deep_colour(path, image))
            return
        size, time_s = _upright_size(image), 0.0
        if side:
            image.draft("RGB", tuple(max(1, length * side // max(size)) for length in image.size))  # type: ignore[arg-type]
        pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        for number in range(pages):
            image.seek(number)
            if number == 0 or _upright_size(image) == size:  # any other is a preview
                image.load()
                yield Frame(number, round(time_s, 6), as_frame(image.copy() if pages > 1 else image).image, size)
                time_s += image.info.get("duration", 0) / 1000


def read_image(path: Path, side: int | None = None) -> Frame:
    return next(read_pages(path, side))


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
