"""Find users' files, and write results whole or not at all."""

import os
import shutil
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldzoo.runtime.errors import FieldzooError

AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".w64"}
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mts", ".mpg"}
SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


def existing(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        raise FieldzooError(f"{path} does not exist")
    return path


def find_files(root: Path, suffixes: Collection[str]) -> list[Path]:
    """List the files below `root` in a stable order, without hidden ones. A file stands for itself."""
    if not root.is_dir():
        return [root]

    def refuse(error: OSError) -> None:
        raise error

    found: list[Path] = []
    visited = set()  # a link back to a parent must not loop
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in SYSTEM_FOLDERS)
        found += (Path(folder, name) for name in names if not name.startswith("."))
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def claim(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse, before any work is done, to replace an input or an earlier result."""
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise FieldzooError(f"{path} is an input of this command: choose another output")
    if not overwrite:
        raise FieldzooError(f"{path} already exists: choose another output, or add overwrite=true")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which takes the place of `path` only if the block succeeds."""
    scratch = path.parent / f".fieldzoo-{os.getpid()}-{threading.get_ident()}"
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch / path.name
        with (scratch / path.name).open("rb+") as file:
            os.fsync(file.fileno())
        (scratch / path.name).replace(path)
    except OSError as error:
        raise FieldzooError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_whole(path: Path, content: str | bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def mirrored(files: list[Path], root: Path, folder: Path) -> dict[Path, Path]:
    """Each file's place below `folder`, without its suffix unless two files differ in nothing else."""
    places = {file: folder / (file.relative_to(root) if root.is_dir() else file.name) for file in files}
    stems = Counter(place.with_suffix("") for place in places.values())
    return {
        file: place if stems[place.with_suffix("")] > 1 else place.with_suffix("") for file, place in places.items()
    }
