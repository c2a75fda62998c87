"""An output folder has one owner: no run writes over what it did not make, and no two runs share it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from fieldzoo.configs.commands import Training
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_writable, write_whole
from fieldzoo.training.fitting import CHECKPOINT, is_main_process

MODEL, METRICS, REPORT, PRUNED = "model.safetensors", "metrics.json", "report.html", "pruned.safetensors"
UNFINISHED = (CHECKPOINT, PRUNED)
CONFIG = "config.yaml"
CONFIG_HEADER = "# Settings of a fieldzoo run. To repeat it: "
LOCK = ".fieldzoo-running"
SIGNS_OF_A_RUN = (*UNFINISHED, MODEL, CONFIG, LOCK, "logs", "teacher", "fold-1", "trials")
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
        check_writable(path, overwrite or is_own, inputs)


def _check_config(folder: Path, overwrite: bool) -> None:
    """A run that failed early leaves its settings, which are no result to protect."""
    path = folder / CONFIG
    check_writable(path, overwrite or (path.is_file() and path.read_bytes().startswith(CONFIG_HEADER.encode())))


def write_config(folder: Path, settings: Training) -> None:
    """A run that resumes keeps the settings that it began with."""
    if is_main_process() and not (settings.resume and (folder / CONFIG).exists()):
        _check_config(folder, settings.overwrite)
        command = " ".join(settings.origin.command.split()[:2])
        repeat = f"{command} --config-dir THIS_FOLDER --config-name config output=NEW_FOLDER"
        write_whole(folder / CONFIG, f"{CONFIG_HEADER}{repeat}\n{settings.origin.config}")


def _check_start(folder: Path, overwrite: bool, resume: bool, inputs: Collection[Path]) -> None:
    check_results(folder, overwrite, resume, inputs=inputs)
    _check_config(folder, overwrite)
    if not (resume or overwrite) and any((folder / name).exists() for name in UNFINISHED):
        raise FieldzooError(f"{folder} holds an unfinished run: add resume=true, or overwrite=true to start again")


@contextmanager
def owned_folder(settings: Training, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Hold `output` for the block. The system frees the lock of a run that is killed."""
    folder, overwrite, resume = Path(str(settings.output)).expanduser(), settings.overwrite, settings.resume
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
