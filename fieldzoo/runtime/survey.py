"""Score any number of files of any length, on all cores, in constant memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fieldzoo.runtime.analysis import Analysis, empty_summary
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.journal import Journal


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    """Decoders and runtimes release the GIL, so threads are enough."""

    analysis: Analysis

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
                    for block in self.analysis.blocks(file, summary, spread):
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
