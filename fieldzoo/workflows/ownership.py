"""An output folder has one owner: no run writes over what it did not make, and no two runs share it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import claim
from fieldzoo.zoo.fitting import CHECKPOINT, is_main_process

MODEL, METRICS, REPORT, PRUNED = "model.safetensors", "metrics.json", "report.html", "pruned.safetensors"
UNFINISHED = (CHECKPOINT, PRUNED)
LOCK = ".fieldzoo-running"
SIGNS_OF_A_RUN = (*UNFINISHED, MODEL, LOCK, "logs", "teacher", "fold-1", "trials")
# What each result holds if fieldzoo wrote it. Model files and exports have their metadata.
SIGNATURES = {METRICS: b'"command": "fieldzoo ', REPORT: b"<title>fieldzoo report"}


def check_results(
    folder: Path,
    overwrite: bool,
    resume: bool,
    names: Collection[str] = (MODEL, METRICS, REPORT),
    inputs: Collection[Path] = (),
) -> None:
    """A run that resumes may replace fieldzoo's own results, which its settings are then checked against."""
    for path in (folder / name for name in names):
        is_own = resume and path.is_file() and SIGNATURES.get(path.name, b"format_version") in path.read_bytes()
        claim(path, overwrite or is_own, inputs)


def _check_start(folder: Path, overwrite: bool, resume: bool, inputs: Collection[Path]) -> None:
    check_results(folder, overwrite, resume, inputs=inputs)
    if not (resume or overwrite) and any((folder / name).exists() for name in UNFINISHED):
        raise FieldzooError(f"{folder} holds an unfinished run: add resume=true, or overwrite=true to start again")


@contextmanager
def owned_folder(settings: dict[str, Any], inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Hold `output` for the block. The system frees the lock of a run that is killed."""
    folder, overwrite, resume = Path(settings["output"]).expanduser(), settings["overwrite"], settings["resume"]
    if folder.is_file():
        raise FieldzooError(f"output={folder} is a file, and must be a folder")
    if not is_main_process():  # the other ranks start later, and find its files
        yield folder
        return
    names = {path.name for path in folder.glob("[!.]*")} | {path.name for path in folder.glob(LOCK)}
    if resume and not overwrite and names and names.isdisjoint(SIGNS_OF_A_RUN):
        raise FieldzooError(f"{folder} holds no run to resume: check output=, or leave out resume=true")
    created = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.resolve() / LOCK, blocking=False, is_singleton=True)  # `run` holds it around its steps
    try:
        lock.acquire()
    except Timeout:
        raise FieldzooError(f"another run is writing to {folder}: choose another output, or wait for it") from None
    try:
        _check_start(folder, overwrite, resume, inputs)
        yield folder
    finally:
        is_outermost = lock.lock_counter == 1
        with suppress(OSError):  # Windows cannot remove an open file, and its lock removes itself
            if is_outermost:
                (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):  # a run that was refused leaves nothing
            for path in created:
                path.rmdir()
