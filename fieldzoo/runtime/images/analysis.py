"""What the tasks on images and video share at run time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from fieldzoo.runtime.analysis import Analysis, Map, Summary, accounted
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.images.decoding import Frame, Letterbox, as_frame, as_input
from fieldzoo.runtime.images.frames import read_frames
from fieldzoo.runtime.inventory import IMAGES_AND_VIDEO
from fieldzoo.runtime.results import Results, Writers


class FrameResults(Results):
    """The records, and beside them how many frames of each file were analysed."""

    def writers(self) -> Writers:
        def write_coverage(path: Path) -> None:
            self.write_coverage(path, ["frames_analysed"], lambda file: [self.summary(file)["analysed"]])

        return {self.beside("coverage"): write_coverage} | super().writers()


class FrameAnalysis(Analysis):
    """Each frame gives one block."""

    kind = IMAGES_AND_VIDEO
    own_settings: ClassVar[tuple[str, ...]] = ("every_s",)

    @property
    def side(self) -> int:
        return self.info.input_shape[-1]

    def as_batch(self, frame: Frame) -> np.ndarray:
        """float32 [1, 3, side, side]"""
        return as_input(Letterbox(frame.size, self.side).pixels(frame.image)[None])

    def block(self, frame: Frame) -> np.ndarray:
        raise NotImplementedError

    def frames(self, source: Any) -> Iterable[Frame]:
        if isinstance(source, Path):
            return read_frames(source, self.side, self.settings.every_s)
        if not isinstance(source, Image.Image):
            pixels = np.asarray(source)
            if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
                raise FieldzooError(f"expected uint8 [height, width, 3], not {pixels.dtype} {list(pixels.shape)}")
            source = Image.fromarray(pixels)
        return [as_frame(source)]

    def inputs(self, source: Any) -> Iterable[np.ndarray]:
        return (self.as_batch(frame)[0] for frame in self.frames(source))

    def blocks(self, source: Any, summary: Summary, spread: Map = map) -> Iterator[np.ndarray]:
        for block in spread(self.block, accounted(self.frames(source), summary)):
            summary["analysed"] += 1
            yield block

    def results_class(self) -> type[Results]:
        return FrameResults

    def describe_input(self) -> str:
        return f"an image, letterboxed to {self.side} pixels"

    def probe_inputs(self) -> np.ndarray:
        """Patches of colour."""
        patches = np.random.default_rng(0).random((2, 3, *[self.side // 16 + 1] * 2), np.float32)
        return patches.repeat(16, axis=2).repeat(16, axis=3)[..., : self.side, : self.side]
