"""Find recordings and their labels: in a manifest, in label files, or in the names of folders."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from fieldzoo.datamodules.annotations import Event, is_raven, read_audacity, read_raven
from fieldzoo.datamodules.items import BACKGROUND_NAMES, PARTS, Item, clean_label, group_by_path, labels_in
from fieldzoo.runtime.errors import FieldzooError, some
from fieldzoo.runtime.files import AUDIO_SUFFIXES, find_files
from fieldzoo.runtime.tables import Table, find_header, read_table

Note = Callable[[str], None]


@dataclass(eq=False)
class Recording(Item):
    events: list[Event] | None = None  # None where the labels hold for the whole recording
    length: int = 0  # samples at the model's rate


def read_recordings(root: Path, settings: dict[str, Any], note: Note) -> tuple[list[Recording], str]:
    """Return the recordings, and a description of how they are grouped."""
    group = settings["group"]
    columns = [settings["path_column"], settings["label_column"] or "label"]
    if manifest := _find_manifest(root, columns):
        table = read_table(manifest, columns)
        recordings, root = _from_manifest(table, columns, note), manifest.parent
        if grouping := apply_columns(recordings, table, settings):
            return recordings, grouping
    else:
        if not (paths := find_files(root, AUDIO_SUFFIXES)):
            raise FieldzooError(f"{root} holds no recordings ({', '.join(sorted(AUDIO_SUFFIXES))})")
        has_parts = all(path.relative_to(root).parts[0].casefold() in PARTS for path in paths)
        recordings = _from_label_files(root, paths, settings["label_column"], note)
        recordings = recordings or _from_folders(root, paths, int(has_parts), note)
        for recording in recordings if has_parts else []:
            recording.part = PARTS[recording.path.relative_to(root).parts[0].casefold()]
    return recordings, "recording" if group is None else group_by_path(recordings, root, group)


def apply_columns(items: list[Any], table: Table, settings: dict[str, Any]) -> str:
    """Give each row's item its fold and group. Return the grouping's description, if a column gave it."""
    if isinstance(settings["folds"], str):
        for item, fold in zip(items, table.texts(settings["folds"]), strict=True):
            item.fold = fold
    if not isinstance(settings["group"], str) or not table.has(settings["group"]):
        return ""
    for item, group, line in zip(items, table.texts(settings["group"]), table.lines, strict=True):
        if not group:
            raise FieldzooError(f"{table.path}, line {line}: the group column '{settings['group']}' is empty")
        item.group = group.casefold()
    return f"column {settings['group']}"


def drop_unlabelled(table: Table, column: str, note: Note) -> None:
    """A row with no label is unknown, which is not the same as background."""
    labels = table.texts(column)
    if lines := [line for line, label in zip(table.lines, labels, strict=True) if not label]:
        note(f"{len(lines)} rows of {table.path.name} have no label and are left out: lines {some(lines)}.")
    table.rows = [row for row, label in zip(table.rows, labels, strict=True) if label]
    table.lines = [line for line, label in zip(table.lines, labels, strict=True) if label]
    if not table.rows:
        raise FieldzooError(f"{table.path} has no labelled rows")


def _find_manifest(root: Path, columns: list[str]) -> Path | None:
    if root.is_file():
        if root.suffix.lower() in AUDIO_SUFFIXES:
            raise FieldzooError(f"{root} is one recording: data.root must be a folder or a CSV manifest")
        return root
    manifests = []
    for path in sorted(root.glob("[!.]*.[cC][sS][vV]")):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            manifests += [path] if find_header(file.read(1 << 16), columns) else []
    if len(manifests) > 1:
        raise FieldzooError(f"{root} has several manifests: give one of {some(manifests)} as data.root")
    return manifests[0] if manifests else None


def _from_manifest(table: Table, columns: list[str], note: Note) -> list[Recording]:
    drop_unlabelled(table, columns[1], note)
    labels: dict[Path, set[str]] = defaultdict(set)  # a file may have a row for each of its labels
    recordings = []
    for name, label, line in zip(*map(table.texts, columns), table.lines, strict=True):
        if not name:
            raise FieldzooError(f"{table.path}, line {line}: the path is empty")
        path = table.path.parent / Path(PureWindowsPath(name).as_posix()).expanduser()
        labels[path] |= labels_in(label)
        recordings.append(Recording(path, labels[path]))
    return recordings


def _from_folders(root: Path, paths: list[Path], level: int, note: Note) -> list[Recording]:
    folders = {path: path.relative_to(root).parts[level:-1] for path in paths}
    if not any(folders.values()):
        raise FieldzooError(
            f"{root} has no labels: it needs a folder for each class, an Audacity or Raven label file beside each "
            "recording, or a CSV manifest (name its columns with data.path_column= and data.label_column=)"
        )
    if loose := [path.name for path in paths if not folders[path]]:
        note(f"{len(loose)} recordings are in no class folder and are left out: {some(loose)}.")
    return [Recording(path, labels_in(folders[path][0])) for path in paths if folders[path]]


def _from_label_files(root: Path, paths: list[Path], label_column: str | None, note: Note) -> list[Recording]:
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        by_stem[clean_label(path.stem).casefold()].append(path)

    def recording_named(stem: str, near: Path, spelled: str = "") -> Path | None:
        """Among recordings of one name, the one that the table spells out, else the one beside it."""
        same = by_stem.get(clean_label(stem).casefold(), [])
        spelled_out = [path for path in same if f"/{spelled}".endswith(f"/{path.relative_to(root).as_posix()}")]
        found = spelled_out or [path for path in same if path.parent == near.parent] or same
        if len(found) > 1:
            raise FieldzooError(f"{near} could belong to any of {some(found)}")
        return found[0] if found else None

    events: dict[Path, list[Event]] = defaultdict(list)
    orphans = []
    for file in find_files(root, {".txt"}):
        pieces = file.name.split(".")  # rec.txt, rec.wav.txt, rec.Table.1.selections.txt
        stems = (".".join(pieces[:count]) for count in range(len(pieces) - 1, 0, -1))
        own_stem = next((stem for stem in stems if clean_label(stem).casefold() in by_stem), "")
        found = read_raven(file, label_column) if is_raven(file) else {"": read_audacity(file)} if own_stem else {}
        for source, listed in found.items():
            recording = recording_named(Path(source).stem, file, source) if source else None
            if recording is None and len(found) == 1:
                recording = recording_named(own_stem, file)
            if recording:
                events[recording] += listed
            elif listed:
                orphans.append(Path(source).name or file.name)
    if orphans:
        note(f"Labels without a recording are left out: {some(Counter(orphans))}.")
    if not events:
        return []
    recordings, unlabelled = [], []
    for path in paths:
        if path in events:
            names = {event.label for event in events[path] if event.label.casefold() not in {"", *BACKGROUND_NAMES}}
            recordings.append(Recording(path, names, events=sorted(events[path], key=lambda event: event[:3])))
        elif any(folder.casefold() in BACKGROUND_NAMES for folder in path.relative_to(root).parts[:-1]):
            recordings.append(Recording(path))
        else:
            unlabelled.append(path.relative_to(root))
    if unlabelled:
        note(
            f"{len(unlabelled)} recordings have no label file and are left out (an empty one would mark "
            f"background): {some(unlabelled)}."
        )
    return recordings
