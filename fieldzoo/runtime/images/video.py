"""Decode video past any damage, with times that only rise."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from PIL import Image

from fieldzoo.runtime.containers import decode_packets, open_container, stated_seconds
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.gaps import Gap
from fieldzoo.runtime.images.decoding import MAX_PIXELS, Frame, as_frame, in_8_bits

END_SLACK_S = 0.5
REORDERED_WITHIN = 16  # frames


class _Clock:
    """Turns frames' timestamps into seconds from the first. Where they go back or are absent, it counts frames."""

    def __init__(self, period_s: float, has_display_times: bool) -> None:
        self.period_s, self._has_display_times = period_s, has_display_times
        self._stamps: list[float | None] = []
        self.time_s = -period_s

    def advance(self, frame: Any) -> None:
        stamps = [None if stamp is None else float(stamp * frame.time_base) for stamp in (frame.pts, frame.dts)]
        shown, decoded = (
            None if now is None or before is None else now - before
            for now, before in zip(stamps, self._stamps or [None, None], strict=True)
        )
        # A file that was made from a bare stream may give each frame the time of its place in the file.
        if shown and decoded and -REORDERED_WITHIN * self.period_s < shown < 0 < decoded:
            self._has_display_times = False
        step = shown if self._has_display_times else decoded
        self._stamps = stamps
        self.time_s += step if step and step > 0 else self.period_s


def _image(frame: Any) -> Image.Image:
    if frame.format.name.startswith("gray") and frame.format.components[0].bits > 8:  # a thermal camera's
        image = as_frame(in_8_bits(frame.to_ndarray(format="gray16le"))).image
    else:
        image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return image.rotate(frame.rotation, expand=True)


class VideoStream:
    """Iterate to get all frames, or the first of every `every_s` seconds. Then `gaps` has what is missing."""

    def __init__(self, path: Path, every_s: float | None = None) -> None:
        self.path, self.every_s = path, every_s
        self.gaps: list[Gap] = []

    def __iter__(self) -> Iterator[Frame]:
        last_slot = -1
        try:
            for number, (time_s, frame) in enumerate(self._timed_frames()):
                slot = math.floor(time_s / self.every_s + 1e-6) if self.every_s else number
                if slot > last_slot:
                    last_slot, image = slot, _image(frame)
                    yield Frame(number, round(time_s, 6), image, image.size)
        except av.FFmpegError as error:
            raise FieldzooError(f"not readable as video: {error.strerror}") from error

    def _timed_frames(self) -> Iterator[tuple[float, Any]]:
        with open_container(self.path, "video") as container:
            if not container.streams.video or (stream := container.streams.video[0]).cctx is None:
                raise FieldzooError("the file holds no video in a known encoding")
            if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
                raise FieldzooError(f"the frames have more pixels than the limit of {MAX_PIXELS:,}")
            stream.cctx.thread_type = "AUTO"
            clock = _Clock(1 / float(stream.guessed_rate or 25), container.format.name != "avi")
            is_damaged, frame = False, None
            for _, frames in decode_packets(container, stream):
                is_damaged |= frames is None
                for frame in frames or []:
                    before = clock.time_s
                    clock.advance(frame)
                    if (is_damaged or frame.is_corrupt) and before >= 0:
                        self._add_gap(before, clock.time_s)
                    is_damaged = False
                    yield clock.time_s, frame
            if frame is None:
                raise FieldzooError("the video holds no frames")
            end_s = clock.time_s + max(clock.period_s, float(frame.duration * frame.time_base))
            if (stated := stated_seconds(container, stream) or 0) > end_s + END_SLACK_S:
                self._add_gap(end_s, stated)
            elif is_damaged:
                self._add_gap(end_s, None)

    def _add_gap(self, start_s: float, end_s: float | None) -> None:
        self.gaps.append(
            Gap(self.gaps.pop().start_s if self.gaps and self.gaps[-1].end_s == start_s else start_s, end_s)
        )
