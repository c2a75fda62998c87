"""Write a detector's boxes as YOLO labels, to be corrected in a labelling tool."""

from functools import partial
from pathlib import Path

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import mirrored, write_whole
from fieldzoo.runtime.images.analysis import FrameResults
from fieldzoo.runtime.inventory import is_video
from fieldzoo.runtime.results import Writers


class YoloResults(FrameResults):
    """`output` is a folder, and may be that of the images."""

    def check_output_name(self) -> None:
        if self.output.is_file() or self.output.suffix.lower() in (".csv", ".txt"):
            raise FieldzooError(f"output={self.output} must be a folder, since each image gets a label file")

    def writers(self) -> Writers:
        for video in filter(is_video, self.files):
            raise FieldzooError(f"{video} is a video, and YOLO labels are for images: sample it with `fieldzoo frames`")
        places = {Path(f"{stem}.txt"): file for file, stem in mirrored(self.files, self.root, self.output).items()}
        if (classes := self.output / "classes.txt") in places:
            raise FieldzooError(f"the labels of {places[classes]} would replace the list of classes: rename it")
        writers = super().writers()
        del writers[self.output]
        writers |= {path: partial(self._write_labels, file) for path, file in places.items()}
        return writers | {classes: partial(write_whole, content="\n".join([*self.analysis.names.values(), ""]))}

    def _write_labels(self, file: Path, path: Path) -> None:
        """An empty file would say that there is no animal, so an unreadable image gets none."""
        if (block := next(self.journal.blocks(file), None)) is None:
            return
        size, reported, lines = block[0, 2:4], list(self.analysis.names), []
        for box in block[1:]:
            centre, sides = (box[2:4] + box[4:]) / 2 / size, (box[4:] - box[2:4]) / size
            numbers = " ".join(f"{number:.6f}" for number in (*centre, *sides))
            lines.append(f"{reported.index(self.info.labels[int(box[0])])} {numbers}\n")
        write_whole(path, "".join(lines))
