"""From users' files and arrays to records, the same for a torch model and for an export."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fieldzoo.runtime import inventory
from fieldzoo.runtime.errors import FieldzooError, check_range, some
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.gaps import describe_gaps
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.records import box_records, row_records, sound_records
from fieldzoo.runtime.segments import Chunk, Segment, segment
from fieldzoo.runtime.tables import TOO_LARGE, read_table, unusable_features

if TYPE_CHECKING:
    from fieldzoo.runtime.images import Frame

log = logging.getLogger(__name__)
BATCH = 8  # larger batches cost memory and gain no speed on a CPU
KINDS = {"sound": inventory.SOUND, "detection": inventory.IMAGES_AND_VIDEO, "table": inventory.TABLES}


def batched(items: Iterable[Any], size: int = BATCH) -> Iterator[list[Any]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


class Predictor:
    info: ModelInfo

    def infer(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Run the graph on a float32 batch: `[probabilities]`, or `[boxes, scores]` for a detector."""
        raise NotImplementedError

    @property
    def labels(self) -> list[str]:
        return self.info.labels

    def predict(
        self,
        source: Any,
        sample_rate: int | None = None,
        *,
        threshold: float | None = None,
        overlap_s: float | None = None,
        merge: bool = False,
        channel: int | None = None,
        every_s: float | None = None,
    ) -> list[Any]:
        """Return the detections in a file, a folder, a list of paths or an array, as named tuples.

        An array is sound with its `sample_rate`, a uint8 image `[height, width, 3]`, or rows of features.
        """
        self.check_options(threshold, overlap_s, every_s)
        records: list[Any] = []
        for name, item in self.sources(source):
            try:
                if self.info.task == "sound":
                    chunks = self.chunks(item, sample_rate, channel)
                    blocks = map(self.score_segments, batched(segment(chunks, self.info, self.hop(overlap_s))))
                    records += sound_records(name, blocks, self.info, threshold, merge)
                    problem = describe_gaps(getattr(chunks, "gaps", []))
                elif self.info.task == "detection":
                    for frame in (frames := self.frames(item, every_s)):
                        boxes = self.detect(frame, threshold)
                        records += box_records(name, frame.number, frame.time_s, boxes, self.labels)
                    problem = describe_gaps(getattr(frames, "gaps", []))
                else:
                    block, problem = self.score_rows(item)
                    records += row_records(name, block, self.info, threshold)
                if problem:
                    log.warning(f"{name}: {problem}" if name else problem)
            except FieldzooError as error:
                raise FieldzooError(f"{name}: {error}" if name and name not in str(error) else str(error)) from error
        return records

    def check_options(self, threshold: float | None, overlap_s: float | None, every_s: float | None) -> None:
        if self.info.task not in KINDS:
            raise FieldzooError("this model was made from a custom module: call its infer() with a batch")
        if threshold is not None:
            check_range("threshold", threshold, 0, 1)
        if every_s is not None:
            check_range("every_s", every_s, 0.001)
        if self.info.task == "sound":
            self.hop(overlap_s)

    def sources(self, source: Any) -> list[tuple[str, Any]]:
        """Pair each file below `source` with its name. An array has no name."""
        paths = source if isinstance(source, list | tuple) else [source]
        if not all(isinstance(path, str | Path) for path in paths):
            return [("", source)]
        found = []
        for path in paths:
            files, account = self.take_files(path)
            found += files
            for file, problem in account.problems.items():
                log.warning(f"{file}: {problem}")
        return [(str(file), file) for file in found]

    def take_files(self, source: str | Path) -> tuple[list[Path], inventory.Inventory]:
        """The files below `source` that this model can take, and the account of all. The rest are reported."""
        kind, account = KINDS[self.info.task], inventory.Inventory(existing(source))
        if not (files := account.take(kind)):
            problems = "".join(f"; {file}: {problem}" for file, problem in list(account.problems.items())[:3])
            raise FieldzooError(f"{source} holds no {kind.name} ({', '.join(sorted(kind.suffixes))}){problems}")
        for message in account.messages(f"not {kind.name}"):
            log.warning(message)
        return files, account

    def hop(self, overlap_s: float | None) -> int:
        if overlap_s is None:
            return self.info.hop_samples
        check_range("overlap_s", overlap_s, 0, (self.info.window_samples - 1) / self.info.sample_rate)
        return self.info.window_samples - round(overlap_s * self.info.sample_rate)

    def chunks(self, source: Any, sample_rate: int | None = None, channel: int | None = None) -> Iterable[Chunk]:
        from fieldzoo.runtime.audio import AudioStream, array_chunks

        channel = self.info.data.get("channel") if channel is None else channel
        chunks: Iterable[Chunk]
        if isinstance(source, Path):
            chunks = stream = AudioStream(source, self.info.sample_rate, channel)
            sample_rate = stream.source_rate
        elif sample_rate is None:
            raise FieldzooError("an array needs its rate: predict(samples, sample_rate=48_000)")
        else:
            chunks = array_chunks(source, sample_rate, self.info.sample_rate, channel)
        if sample_rate / 2 < (top := self.info.band_hz[1]):
            log.warning(f"Sound sampled at {sample_rate} Hz cannot cover this model's band, which reaches {top:g} Hz.")
        return chunks

    def score_segments(self, segments: list[Segment]) -> np.ndarray:
        """[segments, 2 + classes]: first sample, end sample, scores"""
        starts, ends, samples = zip(*segments, strict=True)
        return np.column_stack([starts, ends, self.infer(np.stack(samples))[0]])

    def frames(self, source: Any, every_s: float | None = None) -> Iterable["Frame"]:
        from PIL import Image

        from fieldzoo.runtime.frames import read_frames
        from fieldzoo.runtime.images import as_frame

        if isinstance(source, Path):
            return read_frames(source, self.info.input_shape[-1], every_s)
        if not isinstance(source, Image.Image):
            pixels = np.asarray(source)
            if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
                raise FieldzooError(f"expected uint8 [height, width, 3], not {pixels.dtype} {list(pixels.shape)}")
            source = Image.fromarray(pixels)
        return [as_frame(source)]

    def detect(self, frame: "Frame", threshold: float | None = None) -> np.ndarray:
        """[boxes, 6]: class, score, corners in pixels of the original image"""
        from fieldzoo.runtime.boxes import suppress, voted
        from fieldzoo.runtime.images import Letterbox, as_input

        letterbox = Letterbox(frame.size, self.info.input_shape[-1])
        boxes, scores = self.infer(as_input(letterbox.pixels(frame.image)[None]))
        found = suppress(boxes[0], scores[0], self.info.thresholds if threshold is None else [threshold])
        found[:, 2:] = letterbox.to_original(voted(found, boxes[0], scores[0]))
        return found[(found[:, 4:] > found[:, 2:4]).all(axis=1)]  # a box on the padding shrinks to nothing

    def rows(self, source: Any) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
        """Return the rows' numbers and features, and by index what is wrong with those that cannot be judged."""
        columns = self.info.columns
        table = read_table(source, columns) if isinstance(source, Path) else None
        rows = table.matrix(columns) if table else np.atleast_2d(source)
        if rows.shape[1:] != (len(columns),) or not len(rows):
            raise FieldzooError(f"expected rows of {len(columns)} features, not the shape {list(rows.shape)}")
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32)
        if not table:
            return np.arange(1, len(rows) + 1), rows, unusable_features(rows)
        if empty := sorted(set(range(1, table.positions[-1])) - set(table.positions)):
            log.warning(f"{source}: {len(empty)} empty rows are passed over: {some(empty)}.")
        return np.array(table.positions), rows, table.unusable_rows(rows)

    def score_rows(self, source: Any) -> tuple[np.ndarray, str]:
        """Return `[rows, 1 + classes]`: the row's number and its scores. And what kept any row from being scored."""
        numbers, features, unusable = self.rows(source)
        scores = self.infer(features)[0]
        unusable = dict.fromkeys(np.flatnonzero(~np.isfinite(scores).all(axis=1)).tolist(), TOO_LARGE) | unusable
        causes = some((f"row {numbers[index]} ({cause})" for index, cause in sorted(unusable.items())), 20)
        block = np.delete(np.column_stack([numbers, scores]), list(unusable), axis=0)
        return block, causes and f"{len(unusable)} rows are not scored: {causes}"
