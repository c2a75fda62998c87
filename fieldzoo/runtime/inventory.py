"""One account of a folder: each file in it is used, or is left out for a stated reason."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from fieldzoo.runtime.errors import FieldzooError, truncated_list

SYSTEM_NAMES = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "Thumbs.db", "desktop.ini"}
AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".w64"}
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mts", ".mpg"}
TEXT_SUFFIXES = {".txt", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".md", ".html", ".log", ".names", ".data"}
# Of a camera's raw file, Pillow would read only the preview.
RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2"}
# Of these, FFmpeg would read only the first tile.
TILED_SUFFIXES = {".heic", ".heif", ".avif"}


def _is_sound(path: Path) -> bool:
    from fieldzoo.runtime.containers import holds_stream

    return holds_stream(path, "audio")


def _is_image(path: Path) -> bool:
    from fieldzoo.runtime.images.decoding import is_image

    return is_image(path)


def is_video(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in VIDEO_SUFFIXES | IMAGE_SUFFIXES | TILED_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    from fieldzoo.runtime.containers import holds_stream

    return not _is_image(path) and holds_stream(path, "video")


class Kind(NamedTuple):
    """A kind of input. Files of other suffixes are opened, to see whether they `hold` it all the same."""

    name: str
    suffixes: Collection[str]
    holds: Callable[[Path], bool]
    undecodable: Collection[str] = ()  # of this kind, but in an encoding that no open library may have


SOUND = Kind("sound", AUDIO_SUFFIXES, _is_sound, {".w4v", ".wac", ".zc", ".wma", ".wv", ".sud"})
IMAGES = Kind("images", IMAGE_SUFFIXES, _is_image, {*TILED_SUFFIXES, ".jxl"})
VIDEO = Kind("video", VIDEO_SUFFIXES, is_video)
IMAGES_AND_VIDEO = Kind(
    "images or video",
    IMAGE_SUFFIXES | VIDEO_SUFFIXES,
    lambda path: _is_image(path) or is_video(path),
    IMAGES.undecodable,
)
TABLES = Kind("CSV tables", {".csv"}, lambda _: False)


class Inventory:
    """The files below `root`, in a stable order. A file stands for itself."""

    def __init__(self, root: Path) -> None:
        self.root, self.is_folder = root, root.is_dir()
        self.files: list[Path] = []
        self.problems: dict[Path, str] = {}  # what may hold input, but cannot be opened
        self._reasons: dict[Path, str] = {}
        self._used: set[Path] = set()
        if self.is_folder:
            self._walk()
        elif root.is_file():
            self.files = [root]
        else:
            raise FieldzooError(f"{root} is not an ordinary file; for a stream of sound, use input=-")

    @property
    def folder(self) -> Path:
        return self.root if self.is_folder else self.root.parent

    def _walk(self) -> None:
        folders, visited = deque([self.root]), set()
        while folders:
            if (real := os.path.realpath(folder := folders.popleft())) in visited:
                self.leave_out([folder], "links to a folder that is read anyway")
                continue
            visited.add(real)
            try:
                with os.scandir(folder) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        self._add(entry, folders)
            except OSError as error:
                self.problems[folder] = f"the folder cannot be read: {error.strerror}"
        self.files.sort()

    def _add(self, entry: os.DirEntry[str], folders: deque[Path]) -> None:
        path = Path(entry.path)
        try:
            if entry.name.startswith(".") or entry.name in SYSTEM_NAMES:
                self.leave_out([path], "hidden, or the system's")
            elif entry.is_dir():  # links wait until last, so that a folder goes by its own name
                (folders.append if entry.is_symlink() else folders.appendleft)(path)
            elif entry.is_file():
                self.files.append(path)
            else:
                entry.stat()
                self.leave_out([path], "not ordinary files")
        except OSError as error:
            self.problems[path] = f"the link leads nowhere: {error.strerror}"

    def with_suffix(self, suffixes: Collection[str]) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def take(self, kind: Kind) -> list[Path]:
        """The files of a kind, which count as used unless they are left out later."""
        taken, others = [], TEXT_SUFFIXES | AUDIO_SUFFIXES | IMAGE_SUFFIXES | RAW_SUFFIXES
        for path in self.files:
            suffix = path.suffix.lower()
            if not self.is_folder or suffix in kind.suffixes or (suffix not in others and kind.holds(path)):
                taken.append(path)
            elif suffix in kind.undecodable:
                self.problems[path] = f"this {suffix} file cannot be decoded: convert it with its maker's software"
        self.use(taken)
        return taken

    def use(self, paths: Iterable[Path]) -> None:
        self._used.update(paths)

    def leave_out(self, paths: Iterable[Path], reason: str) -> None:
        self._reasons |= dict.fromkeys(paths, reason)

    def left_out(self, otherwise: str) -> dict[str, list[Path]]:
        """By reason, all but the `problems`. `otherwise` is the reason for the files that nothing asked for."""
        unasked = (path for path in self.files if path not in self._used and path not in self.problems)
        found: dict[str, list[Path]] = defaultdict(list)
        for path, reason in sorted((dict.fromkeys(unasked, otherwise) | self._reasons).items()):
            found[reason].append(path)
        return found

    def messages(self, otherwise: str) -> list[str]:
        return [
            f"{len(paths)} left out ({reason}): {truncated_list(map(self.name_of, paths))}."
            for reason, paths in self.left_out(otherwise).items()
        ]

    def name_of(self, path: Path) -> Path:
        return path.relative_to(self.root) if self.is_folder and path.is_relative_to(self.root) else path
