"""Write results whole or not at all, and never over what is not ours."""

import hashlib
import os
import shutil
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldzoo.runtime.errors import FieldzooError

DIGEST_LENGTH = 16


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def existing(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        raise FieldzooError(f"{path} does not exist")
    return path


def check_writable(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse, before any work is done, to replace an input or an earlier result."""
    if not os.path.lexists(path):
        return
    if any(source.exists() and path.exists() and path.samefile(source) for source in inputs):
        raise FieldzooError(f"{path} is an input of this command: choose another output")
    if not overwrite:
        raise FieldzooError(f"{path} already exists: choose another output, or add overwrite=true")


def check_suffix(name: str, path: Path, *suffixes: str) -> None:
    """Refuse a file name that promises another format than is written. It may have no suffix, as `site.2024`."""
    if path.suffix[1:2].isalpha() and path.suffix.lower() not in suffixes:
        raise FieldzooError(f"{name}={path} must end in {' or '.join(suffixes)}, since that is what is written")


@contextmanager
def atomic(path: Path, overwrite: bool = True, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path of the same name, which takes the place of `path` only if the block succeeds.

    Without `overwrite`, a file that has appeared there since the path was claimed is kept. One that is not `durable`
    may be cut short by a power cut.
    """
    scratch = path.parent / f".fieldzoo-{os.getpid()}-{threading.get_ident()}"
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch / path.name
        if durable:
            with (scratch / path.name).open("rb+") as file:
                os.fsync(file.fileno())
        check_writable(path, overwrite)
        (scratch / path.name).replace(path)
    except OSError as error:
        raise FieldzooError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_whole(path: Path, content: str | bytes, overwrite: bool = True) -> None:
    with atomic(path, overwrite) as scratch:
        scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def mirrored(files: list[Path], root: Path, folder: Path) -> dict[Path, Path]:
    """Each file's place below `folder`, without its suffix unless two files differ in nothing else."""
    places = {file: folder / (file.relative_to(root) if root.is_dir() else file.name) for file in files}
    stems = Counter(place.with_suffix("") for place in places.values())
    return {
        file: place if stems[place.with_suffix("")] > 1 else place.with_suffix("") for file, place in places.items()
    }
