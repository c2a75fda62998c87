"""Tell which images are frames of one video, by their names and their content, and keep the sides of a split apart."""

import re
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from fieldzoo.datamodules.images.copies import successive_changes
from fieldzoo.datamodules.images.pictures import Picture
from fieldzoo.datamodules.splits import components

BLOCKS = 6
GAP = 0.04  # the fraction of a video's frames that is left out beside a held-out block
DOMINANT = 0.8  # the fraction of the images above which a video must be cut, for anything to be held out
FEWEST_TO_JUDGE = 5


def original_name(path: Path) -> str:
    """Without Roboflow's `_jpg.rf.<hash>` ending and Label Studio's `<hash>-` beginning."""
    return re.sub(r"^(?=\d*[a-f])[0-9a-f]{8}-|_[a-zA-Z]+\.rf\.\w+$", "", path.stem)


def _sequence_and_number(path: Path) -> tuple[str, int]:
    """`pen2_000120.jpg` is frame 120 of `pen2_`."""
    name = original_name(path)
    if re.fullmatch(r"[0-9a-f]{8}-.*_\d{6}", name):  # a hash that happens to have only digits
        name = name[9:]
    match = re.fullmatch(r"(.*?)(\d+)(\D*)", name)
    return (match[1], int(match[2])) if match else (name, 0)


def _is_video(frames: list[Picture], thumbnails: dict[str, np.ndarray], is_alone: bool) -> bool:
    """Photos are numbered too. Among other sequences, it does little harm to keep one together, so doubt says yes."""
    if len(frames) < FEWEST_TO_JUDGE:
        return len(frames) > 1
    correlation, colour_change = successive_changes(np.stack([thumbnails[frame.digest] for frame in frames]))
    if correlation < 0.04 and colour_change > 15:
        return False
    is_named_as_one = re.search(r"frame|vid|_\d{6}$", original_name(frames[0].path), re.IGNORECASE)
    return bool(not is_alone or is_named_as_one or (correlation > 0.3 and colour_change < 10))


class Videos:
    """Gives the pictures their groups. `alike` pairs them by index.

    A video is cut into blocks if it has nearly all of the pictures, or `by_label`, nearly all of one label's.
    """

    def __init__(
        self, pictures: list[Picture], thumbnails: dict[str, np.ndarray], alike: np.ndarray, by_label: bool
    ) -> None:
        self.videos = self._by_name(pictures, thumbnails)
        self._add_by_content(pictures, alike)
        self.interleaved = self._drop_interleaved_validation()
        self.last_blocks: set[str] = set()  # the group at the end of each video that had to be cut

        def counts(frames: list[Picture]) -> Counter[str]:
            free = (frame for frame in frames if frame.part != "test")
            return Counter(label for frame in free for label in (by_label and frame.labels) or {""})

        totals = counts(pictures)
        for name, frames in self.videos.items():
            for frame in frames:
                frame.group = f"{name}/{frame.part}"
            own = [frame for frame in frames if frame.part != "test"]
            is_dominant = any(count > DOMINANT * totals[label] for label, count in counts(own).items())
            if is_dominant and all(frame.part != "val" for frame in own):
                for position, frame in enumerate(own):
                    frame.group = f"{name}/block {position * BLOCKS // len(own)}"
                self.last_blocks.add(own[-1].group)
        has_video = any(frame.part != "test" for frames in self.videos.values() for frame in frames)
        self.description = "block of neighbouring frames" if self.last_blocks else "video" if has_video else "image"

    @staticmethod
    def _by_name(pictures: list[Picture], thumbnails: dict[str, np.ndarray]) -> dict[str, list[Picture]]:
        sequences: dict[str, list[Picture]] = defaultdict(list)
        for picture in sorted(pictures, key=lambda picture: _sequence_and_number(picture.path)[1]):
            # A data set may deal the frames of one video out to its parts, which have folders of their own.
            folder = "" if picture.part else picture.path.parent
            sequences[f"{folder}/{_sequence_and_number(picture.path)[0]}"].append(picture)
        for name, frames in list(sequences.items()):
            numbers = {(_sequence_and_number(frame.path)[1], frame.original or frame.path) for frame in frames}
            if len(numbers) > len(dict(numbers)):  # numbers repeat, so each folder counts from the start
                for frame in sequences.pop(name):
                    sequences[f"{frame.path.parent}/{name}"].append(frame)
        is_alone = sum(any(frame.part != "test" for frame in frames[1:]) for frames in sequences.values()) == 1
        return {name: frames for name, frames in sequences.items() if _is_video(frames, thumbnails, is_alone)}

    def _add_by_content(self, pictures: list[Picture], alike: np.ndarray) -> None:
        """Frames whose names say nothing are chained by their likeness, which also gives them an order."""
        framed = {frame for frames in self.videos.values() for frame in frames}
        is_loose = np.array([picture not in framed for picture in pictures])
        links = alike[is_loose[alike].all(axis=1)]
        chains = components(len(pictures), links)
        graph = csr_array((np.ones(len(links)), tuple(links.T)), (len(pictures),) * 2)
        sizes = Counter(chains.tolist())
        for index in reverse_cuthill_mckee(graph).tolist():
            if sizes[chains[index]] > 1:
                self.videos.setdefault(f"scene {chains[index]}", []).append(pictures[index])

    def _drop_interleaved_validation(self) -> int:
        """A validation part that was drawn at random from a video is no test of anything. Return its size."""
        dropped = 0
        for frames in self.videos.values():
            parts = [frame.part == "val" for frame in frames if frame.part != "test"]
            if sum(before != after for before, after in pairwise(parts)) > 2:
                dropped += sum(parts)
                for frame in frames:
                    frame.part = "train" if frame.part == "val" else frame.part
        return dropped

    def beside(self, held_out: set[Picture]) -> set[Picture]:
        """The frames that lie too close to held-out ones to be trained on."""
        close: set[Picture] = set()
        for frames in self.videos.values():
            is_held = np.array([frame in held_out for frame in frames])
            # Where held-out frames are scattered, wide gaps would leave nothing.
            reach = max(1, round(GAP * len(frames) / max(1, np.count_nonzero(np.diff(is_held)) / 2)))
            is_close = maximum_filter1d(is_held, 2 * reach + 1, mode="constant")
            close.update(frame for frame, near in zip(frames, is_close, strict=True) if near)
        return close - held_out
