"""Write a detector's boxes, its counts per frame and per interval, and pictures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import VIDEO_SUFFIXES, atomic, mirrored
from fieldzoo.runtime.images import read_frames
from fieldzoo.runtime.records import BoxRecord, box_records
from fieldzoo.runtime.results import Results, Writers
from fieldzoo.runtime.tables import write_csv


def draw_boxes(image: Image.Image, boxes: Iterable[tuple[Sequence[float], str]], colour: str = "#ffd400") -> None:
    pen, width = ImageDraw.Draw(image), max(2, max(image.size) // 320)
    font = ImageFont.load_default(7 * width)
    for corners, caption in boxes:
        pen.rectangle(list(corners), outline=colour, width=width)
        pen.text(
            (corners[0] + 2 * width, corners[1] + width), caption, colour, font, stroke_width=1, stroke_fill="black"
        )


@dataclass
class BoxResults(Results):
    interval_s: float
    every_s: float | None
    pictures: Path | None

    def writers(self) -> Writers:
        writers: Writers = {self.beside("counts"): self._write_counts, self.beside("intervals"): self._write_intervals}
        for file, stem in mirrored(self.files, self.root, self.pictures).items() if self.pictures else []:
            first = f"{stem}_000000.jpg" if file.suffix.lower() in VIDEO_SUFFIXES else f"{stem}.jpg"
            writers[Path(first)] = partial(self._write_pictures, file, stem)
        return writers | {self.output: self._write_csv}

    def _frames(self, file: Path) -> Iterator[tuple[int, float, list[BoxRecord]]]:
        for block in self.journal.blocks(file):
            number, time_s = int(block[0, 0]), float(block[0, 1])
            yield number, time_s, box_records(str(file), number, time_s, block[1:], self.info.labels)

    def _counts(self, file: Path) -> Iterator[tuple[int, float, list[int]]]:
        """The count of all animals, then that of each class."""
        for number, time_s, records in self._frames(file):
            counts = Counter(record.label for record in records)
            yield number, time_s, [len(records), *(counts[label] for label in self.info.labels)]

    def _write_csv(self, path: Path) -> None:
        rows = (record for file in self.files for _, _, records in self._frames(file) for record in records)
        write_csv(path, BoxRecord._fields, rows)

    def _write_counts(self, path: Path) -> None:
        header = ["file", "frame", "time_s", "visible_count", *(f"count_{label}" for label in self.info.labels)]
        rows = (
            [str(file), number, time, *counts] for file in self.files for number, time, counts in self._counts(file)
        )
        write_csv(path, header, rows)

    def _write_intervals(self, path: Path) -> None:
        """Animals hide behind each other, so the highest count in an interval is the best estimate of their number."""

        def rows() -> Iterator[list[object]]:
            for file in self.files:
                for index, frames in groupby(self._counts(file), lambda frame: frame[1] // self.interval_s):
                    counts = [frame[2] for frame in frames]
                    span = [round(edge * self.interval_s, 6) for edge in (index, index + 1)]
                    yield [str(file), *span, len(counts), *map(max, zip(*counts, strict=True))]

        header = ["file", "start_s", "end_s", "frames", "max_visible_count"]
        write_csv(path, header + [f"max_count_{label}" for label in self.info.labels], rows())

    def _write_pictures(self, file: Path, stem: Path, first: Path) -> None:
        try:
            for (number, _, records), frame in zip(
                self._frames(file), read_frames(file, every_s=self.every_s), strict=False
            ):
                draw_boxes(frame.image, ((record[4:8], f"{record.label} {record.score:.2f}") for record in records))
                with atomic(Path(f"{stem}_{number:06d}.jpg") if number else first) as scratch:
                    frame.image.save(scratch, quality=90)
        except FieldzooError:
            if not self.summary(file)["problem"]:  # a damaged file has been listed already
                raise
