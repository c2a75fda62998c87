"""Decoded data, kept between runs under the digest of its source. What is incomplete is made again."""

import os
import threading
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from fieldzoo.runtime.files import atomic

# numpy reads an array's header with `ast`, which some releases of Python 3.11 cannot run on two threads at once.
_PARSING = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("FIELDZOO_CACHE") or user_cache_path("fieldzoo"))


def load_arrays(path: Path, *names: str) -> dict[str, np.ndarray] | None:
    """None if the file is absent, lacks one of the arrays, or fails its checksums."""
    try:
        with _PARSING, np.load(path) as stored:
            return {name: stored[name] for name in names}
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return None


def store_arrays(path: Path, **arrays: Any) -> None:
    with atomic(path, durable=False) as scratch:
        np.savez(scratch, **arrays)
