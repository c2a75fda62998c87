"""Write a detector's boxes, its counts per frame and per interval, and pictures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import atomic, mirrored
from fieldzoo.runtime.images.analysis import FrameResults
from fieldzoo.runtime.images.boxes import BoxRecord
from fieldzoo.runtime.images.frames import existing_pictures, picture_path, read_frames
from fieldzoo.runtime.inventory import is_video
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.results import Writers
from fieldzoo.runtime.tables.csv_files import write_csv


def draw_boxes(image: Image.Image, boxes: Iterable[tuple[Sequence[float], str]], colour: str = "#ffd400") -> None:
    pen, width = ImageDraw.Draw(image), max(2, max(image.size) // 320)
    font = ImageFont.load_default(7 * width)
    for corners, caption in boxes:
        pen.rectangle(list(corners), outline=colour, width=width)
        pen.text(
            (corners[0] + 2 * width, corners[1] + width), caption, colour, font, stroke_width=1, stroke_fill="black"
        )


class BoxResults(FrameResults):
    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(self.analysis.names.values()))

    def writers(self) -> Writers:
        counts: Writers = {self.beside("counts"): self._write_counts, self.beside("intervals"): self._write_intervals}
        return counts | super().writers()

    def _stems(self) -> dict[Path, Path]:
        return mirrored(self.files, self.root, Path(self.settings.pictures)) if self.settings.pictures else {}

    def at_risk(self) -> Iterable[Path]:
        return [*super().at_risk(), *existing_pictures(self._stems())]

    def write(self, journal: Journal) -> None:
        self.journal = journal
        for file, stem in self._stems().items():
            self._write_pictures(file, stem)
        super().write(journal)

    def _frames(self, file: Path) -> Iterator[tuple[int, float, list[BoxRecord]]]:
        for block in self.journal.blocks(file):
            yield int(block[0, 0]), float(block[0, 1]), list(self.analysis.records(str(file), [block]))

    def _counts(self, file: Path) -> Iterator[tuple[int, float, list[int]]]:
        """The count of all animals, then that of each class."""
        for number, time_s, records in self._frames(file):
            counts = Counter(record.label for record in records)
            yield number, time_s, [len(records), *(counts[label] for label in self._names)]

    def _write_counts(self, path: Path) -> None:
        header = ["file", "frame", "time_s", "visible_count", *(f"count_{label}" for label in self._names)]
        rows = (
            [str(file), number, time, *counts] for file in self.files for number, time, counts in self._counts(file)
        )
        write_csv(path, header, rows)

    def _write_intervals(self, path: Path) -> None:
        """Animals hide behind each other, so the highest count in an interval is the best estimate of their number."""

        def rows() -> Iterator[list[object]]:
            for file in self.files:
                for index, frames in groupby(self._counts(file), lambda frame: frame[1] // self.settings.interval_s):
                    counts = [frame[2] for frame in frames]
                    span = [round(edge * self.settings.interval_s, 6) for edge in (index, index + 1)]
                    yield [str(file), *span, len(counts), *map(max, zip(*counts, strict=True))]

        header = ["file", "start_s", "end_s", "frames", "max_visible_count"]
        write_csv(path, header + [f"max_count_{label}" for label in self._names], rows())

    def _write_pictures(self, file: Path, stem: Path) -> None:
        is_numbered = is_video(file)
        try:
            for (number, _, records), frame in zip(
                self._frames(file), read_frames(file, every_s=self.settings.every_s), strict=False
            ):
                draw_boxes(frame.image, ((record[4:8], f"{record.label} {record.score:.2f}") for record in records))
                with atomic(path := picture_path(stem, number if is_numbered or number else None)) as scratch:
                    frame.image.save(scratch, quality=90)
                self.journal.note_written(path)
        except FieldzooError:
            if not self.summary(file)["problem"]:  # a damaged file has been listed already
                raise
