"""Generated images that hold no class, from which a model learns what absence is."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from fieldzoo.runtime.images.decoding import Letterbox


def synthetic_background(side: int, rng: np.random.Generator) -> np.ndarray:
    """uint8 [side, side, 3]: a blank or noisy frame, or shapes of all sizes that hide each other.

    Such "dead leaves" have the edges and the spectrum of natural photos, but none of their objects.
    """
    short = round(side * rng.choice([1, 1, 3 / 4, 2 / 3, 9 / 16]))
    place = Letterbox((side, short) if rng.random() < 0.5 else (short, side), side)
    count = 0 if rng.random() < 0.15 else int(np.exp(rng.uniform(1, 5.5)))
    # A scene has a few colours, in lighter and darker shades.
    palette = rng.random((rng.integers(1, 6), 3)) * rng.random() ** 0.5
    palette += rng.random((len(palette), 1)) * (1 - palette.max())
    colours = palette[rng.integers(len(palette), size=count + 1)] * rng.uniform(0.4, 1.3, (count + 1, 1))
    ground, *fills = map(tuple, (colours.clip(0, 1) * 255).astype(int).tolist())
    pen = ImageDraw.Draw(image := Image.new("RGB", place.fitted, ground))
    for fill, radius in zip(fills, np.sort(side * np.exp(rng.uniform(-4, -0.7, count)))[::-1], strict=True):
        points = rng.random(2) * place.fitted + rng.uniform(-radius, radius, (4, 2))
        if (shape := rng.integers(3)) == 0:
            pen.polygon(points.ravel().tolist(), fill)
        else:
            (pen.ellipse if shape == 1 else pen.rectangle)([*points.min(axis=0), *points.max(axis=0)], fill)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))), np.float32)
    pixels = pixels + rng.standard_normal((*pixels.shape[:2], rng.choice([1, 3])), np.float32) * 60 * rng.random() ** 4
    return place.pixels(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))
