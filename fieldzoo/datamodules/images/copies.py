"""Find images that show the same thing: copies that are resized, flipped or encoded anew, and neighbouring frames."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft
from scipy.spatial import KDTree

SIDE = 32  # of a thumbnail
NEIGHBOURS = 6  # that each image is compared with
ALIKE = 0.8  # the correlation of edges; distinct photos stay below 0.7
LARGEST_CHANGE = 0.8  # of any one pixel in a copy, in standard deviations of the image
PLAIN_COLOUR_CHANGE = 4  # of 255


def thumbnail(image: Image.Image) -> np.ndarray:
    """uint8 [SIDE, SIDE, 3], whatever the proportions"""
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=3))


def _standardised(values: np.ndarray) -> np.ndarray:
    values = values - values.mean(axis=(1, 2), keepdims=True)
    return values / np.sqrt(np.square(values).mean(axis=(1, 2), keepdims=True)).clip(1e-3)


def _grey(thumbnails: np.ndarray) -> np.ndarray:
    return thumbnails @ np.full(3, 1 / 3, np.float32)


def _edges(grey: np.ndarray) -> np.ndarray:
    return np.concatenate([np.diff(grey, axis=1), np.diff(grey, axis=2).swapaxes(1, 2)], axis=1)


def edge_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of grey thumbnails, pair by pair. Smooth shading, which many scenes share, counts for little."""
    return (_standardised(_edges(first)) * _standardised(_edges(second))).mean(axis=(1, 2))


def successive_changes(thumbnails: np.ndarray) -> tuple[float, float]:
    """From one image to the next: the usual correlation of edges, and the usual change in a pixel's colour."""
    steps = np.linspace(0, len(thumbnails) - 2, min(200, len(thumbnails) - 1)).astype(int)
    first, second = thumbnails[steps], thumbnails[steps + 1]
    changes = np.median(np.abs(first.astype(int) - second).max(axis=3), axis=(1, 2))
    return float(np.median(edge_correlation(_grey(first), _grey(second)))), float(np.median(changes))


class Likenesses(NamedTuple):
    """Each is `[pairs, 2]`, by index."""

    alike: np.ndarray  # the same scene, as in neighbouring frames
    copies: np.ndarray  # those of them in which nothing has moved


def _compare(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    own, other = _grey(first), _grey(second)
    views = np.stack([np.rot90(view, turns, (1, 2)) for view in (other, other[:, ::-1]) for turns in range(4)])
    best = views[np.einsum("nij,vnij->vn", _standardised(own), views).argmax(axis=0), np.arange(len(own))]
    # A picture of plain areas says too little by its edges, so its colours must agree too.
    is_plain = np.median(np.abs(_edges(own)), axis=(1, 2)) < 0.5
    colour_change = np.abs(first.mean(axis=(1, 2)) - second.mean(axis=(1, 2))).max(axis=1)
    alike = (edge_correlation(own, best) > ALIKE) & (~is_plain | (colour_change < PLAIN_COLOUR_CHANGE))
    return alike, alike & (np.abs(_standardised(own) - _standardised(best)).max(axis=(1, 2)) < LARGEST_CHANGE)


def find_likenesses(thumbnails: np.ndarray) -> Likenesses:
    """Candidates are neighbours by their coarsest patterns, whose sizes no flip or turn changes."""
    patterns = np.concatenate(
        [
            np.abs(fft.dctn(_standardised(_grey(part)), axes=(1, 2), norm="ortho")[:, :5, :5])
            for part in np.array_split(thumbnails, len(thumbnails) // 1000 + 1)
        ]
    )
    rows, columns = np.triu_indices(5)
    points = np.column_stack(
        [(patterns + patterns.swapaxes(1, 2))[:, rows, columns], thumbnails.mean(axis=(1, 2)) / 50]
    )
    count = len(points)
    # The bound on the distance, and the slack, keep the search from looking at every image.
    nearest = KDTree(points).query(points, NEIGHBOURS + 1, eps=1, distance_upper_bound=SIDE / 4)[1]
    pairs = np.column_stack([np.repeat(np.arange(count), NEIGHBOURS + 1), nearest.ravel()])
    pairs = np.unique(np.sort(pairs[(pairs[:, 1] < count) & (pairs[:, 0] != pairs[:, 1])]), axis=0)
    verdicts = [_compare(*thumbnails[pairs[start : start + 256].T]) for start in range(0, len(pairs), 256)]
    alike, same = np.concatenate(verdicts, axis=1) if verdicts else np.zeros((2, 0), bool)
    return Likenesses(pairs[alike], pairs[same])
