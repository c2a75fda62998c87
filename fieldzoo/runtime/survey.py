"""Score any number of files of any length, on all cores, in constant memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.gaps import describe_gaps
from fieldzoo.runtime.journal import Journal
from fieldzoo.runtime.predictor import Predictor, batched
from fieldzoo.runtime.segments import Chunk, is_flat, segment


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def empty_summary(problem: str = "") -> dict[str, Any]:
    """The account of one file. `analysed` counts samples, frames or rows, and `gaps` are in seconds."""
    return {"analysed": 0, "flat": 0, "gaps": [], "problem": problem}


def map_in_order(pool: Executor, function: Callable[[Any], Any], items: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Like `pool.map`, which would read all of `items` into memory first."""
    pending: deque[Future[Any]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    yield from (future.result() for future in pending)


@dataclass
class Survey:
    """The settings that decide what is scored. Decoders and runtimes release the GIL, so threads are enough."""

    model: Predictor
    threshold: float | None = None
    overlap_s: float | None = None
    channel: int | None = None
    every_s: float | None = None

    def run(self, files: list[Path], journal: Journal, threads: int) -> None:
        """Put every file that the journal lacks into it."""
        self._stopping = threading.Event()
        remaining = [file for file in files if journal.summary(file) is None]
        progress = tqdm(total=len(files), initial=len(files) - len(remaining), unit="file", disable=None, miniters=0)
        with progress, ThreadPoolExecutor(threads) as scorers, ThreadPoolExecutor(threads) as readers:

            def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
                # With many files each thread keeps to its own, which spares the hand-overs.
                few = len(remaining) < 4 * threads
                return map_in_order(scorers, function, items, threads) if few else map(function, items)

            def read(file: Path) -> None:
                summary: dict[str, Any] = empty_summary()
                try:
                    for block in self._blocks(file, summary, spread):
                        if self._stopping.is_set():
                            return
                        journal.add(file, block)
                        progress.update(0)
                except FieldzooError as error:
                    summary["problem"] = str(error)
                except OSError as error:
                    if error.filename is None:  # it is the journal that failed
                        raise
                    summary["problem"] = error.strerror
                journal.finish(file, summary)

            try:
                for _ in map_in_order(readers, read, remaining, 8 * threads):
                    progress.update()
            finally:
                self._stopping.set()
                readers.shutdown(cancel_futures=True)

    def _blocks(
        self, file: Path, summary: dict[str, Any], spread: Callable[..., Iterator[Any]]
    ) -> Iterator[np.ndarray]:
        model = self.model
        if model.info.task == "sound":

            def counted() -> Iterator[Chunk]:
                for chunk in _accounted(stream, summary):
                    summary["analysed"] += len(chunk.samples)
                    summary["flat"] += len(chunk.samples) * is_flat(chunk.samples)
                    yield chunk

            stream = model.chunks(file, channel=self.channel)
            yield from spread(model.score_segments, batched(segment(counted(), model.info, model.hop(self.overlap_s))))
        elif model.info.task == "detection":

            def detect(frame: Any) -> np.ndarray:
                # The first row holds the frame's number and time, so that a frame with no box is recorded too.
                return np.vstack([[frame.number, frame.time_s, 0, 0, 0, 0], model.detect(frame, self.threshold)])

            for block in spread(detect, _accounted(model.frames(file, self.every_s), summary)):
                summary["analysed"] += 1
                yield block
        else:
            block, summary["problem"] = model.score_rows(file)
            summary["analysed"] = len(block)
            yield block


def _accounted(stream: Iterable[Any], summary: dict[str, Any]) -> Iterator[Any]:
    """Pass a stream on, and note its gaps. An error ends it, so that what came before is scored to its end."""
    try:
        yield from stream
    except FieldzooError as error:
        summary["problem"] = str(error)
    summary["gaps"] = getattr(stream, "gaps", [])
    summary["problem"] = summary["problem"] or describe_gaps(summary["gaps"])
