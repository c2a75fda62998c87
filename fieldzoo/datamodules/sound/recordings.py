"""Find recordings and their labels: in a manifest, in label files, or in the names of folders."""

import os
from pathlib import Path
from typing import Any

from fieldzoo.datamodules.columns import Note
from fieldzoo.datamodules.items import PARTS, group_by_path
from fieldzoo.datamodules.labels import clean_label, is_background, labels_in
from fieldzoo.datamodules.matching import Finder
from fieldzoo.datamodules.sound.label_files import LabelFiles
from fieldzoo.datamodules.sound.manifests import manifest_columns, read_manifest, refuse_other_labels
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.datamodules.sound.timed_tables import timed_header
from fieldzoo.runtime.errors import FieldzooError, some
from fieldzoo.runtime.inventory import AUDIO_SUFFIXES, SOUND, Inventory
from fieldzoo.runtime.records import SoundRecord
from fieldzoo.runtime.tables import find_header

# The columns by which fieldzoo's own results are known.
OWN_TABLES = SoundRecord._fields, ["seconds_analysed", "problem"]
OWN_RAVEN_TABLE = ["Confidence", "Begin Path", "Clock Time"]


def _head(path: Path) -> str:
    """Enough of a file to tell its kind, even in an encoding that will then be refused."""
    with path.open(encoding="utf-8-sig", errors="ignore") as file:
        return file.read(1 << 16).replace("\0", "")


def _finder(root: Path, paths: list[Path]) -> Finder:
    return Finder(root, paths, prefer=lambda file, _: file.suffix.lower() in AUDIO_SUFFIXES)


class RecordingReader:
    def __init__(self, inventory: Inventory, settings: dict[str, Any], classes: list[str], note: Note) -> None:
        """`classes` are those of the model or of `data.classes`, if there are any."""
        self.inventory, self.settings, self.classes, self.note = inventory, settings, classes, note
        self.root = inventory.root if inventory.is_folder else inventory.root.parent

    def read(self) -> tuple[list[Recording], str]:
        """Return the recordings, and a description of how they are grouped."""
        recordings, grouping = self._from_folder() if self.inventory.is_folder else self._from_table()
        parts = self._parts([recording.path for recording in recordings])
        for recording in recordings:
            recording.part = recording.part or parts.get(recording.path, ("", ()))[0]
        if not grouping and self.settings["group"] is not None:
            grouping = group_by_path(recordings, self.root, self.settings["group"])
        return recordings, grouping or "recording"

    def _from_table(self) -> tuple[list[Recording], str]:
        if (table := self.inventory.root).suffix.lower() in AUDIO_SUFFIXES:
            raise FieldzooError(f"{table} is one recording: data.root must be a folder or a CSV manifest")
        self.inventory.use([table])
        if not (columns := timed_header(_head(table), self.settings)):
            return read_manifest(table, self.settings, self.note)
        files = LabelFiles(
            _finder(self.root, Inventory(self.root).with_suffix(AUDIO_SUFFIXES)), self.settings, self.classes, self.note
        )
        files.add_table(table, columns, may_point_outside=True)
        return list(files.recordings().values()), files.grouping

    def _from_folder(self) -> tuple[list[Recording], str]:
        paths = self.inventory.take(SOUND)
        heads = {path: _head(path) for path in self.inventory.with_suffix({".txt", ".csv", ".tsv"})}
        for path in [path for path, head in heads.items() if any(find_header(head, own) for own in OWN_TABLES)]:
            self.inventory.leave_out([path], "fieldzoo's own results; to learn from them, give them as data.root")
            del heads[path]
        timed = {path: columns for path, head in heads.items() if (columns := timed_header(head, self.settings))}
        manifests = [
            path
            for path, head in heads.items()
            if path.parent == self.root and path not in timed and find_header(head, manifest_columns(self.settings))
        ]
        if len(manifests) > 1:
            raise FieldzooError(f"{self.root} has several manifests: give one of {some(manifests)} as data.root")
        if manifests:
            self.inventory.use(manifests)
            recordings, grouping = read_manifest(manifests[0], self.settings, self.note)
            listed = {os.path.abspath(recording.path) for recording in recordings}  # noqa: PTH100 (it drops `..`)
            unlisted = (path for path in paths if os.path.abspath(path) not in listed)  # noqa: PTH100
            self.inventory.leave_out(unlisted, f"not labelled in {manifests[0].name}")
            return recordings, grouping
        files = self._label_files(paths, heads, timed)
        if not (annotated := files.recordings()) and not paths:
            raise FieldzooError(f"{self.root} holds no recordings ({', '.join(sorted(AUDIO_SUFFIXES))})")
        by_folder = self._from_class_folders(paths, annotated)
        self._refuse_mixed_predictions(files, heads, annotated)
        for path, head in heads.items():
            if path not in files.sources and not annotated:
                refuse_other_labels(path, head, by_folder or list(map(Recording, paths)))
        if not (annotated or by_folder):
            raise FieldzooError(
                f"{self.root} has no labels: it needs a folder for each class, an Audacity or Raven label file beside "
                "each recording, or a CSV manifest (name its columns with data.path_column= and data.label_column=)"
            )
        return sorted([*annotated.values(), *by_folder], key=lambda recording: recording.path), files.grouping

    def _label_files(self, paths: list[Path], heads: dict[Path, str], timed: dict[Path, list[str]]) -> LabelFiles:
        files = LabelFiles(_finder(self.root, paths), self.settings, self.classes, self.note)
        own = [path for path in timed if find_header(heads[path], OWN_RAVEN_TABLE)]
        for path, head in heads.items():
            if path in timed and path not in own:
                files.add_table(path, timed[path], bool(find_header(head, manifest_columns(self.settings))))
            elif path not in timed and path.suffix.lower() == ".txt" and (recording := files.own_recording(path)):
                files.add_audacity(path, recording)
        if files.sources:
            self.inventory.leave_out(own, "fieldzoo's own results, beside other labels")
        else:  # they may have been checked in Raven
            for path in own:
                files.add_table(path, timed[path], may_point_outside=False)
        self.inventory.use(files.sources)
        return files

    def _refuse_mixed_predictions(
        self, files: LabelFiles, heads: dict[Path, str], annotated: dict[Path, Recording]
    ) -> None:
        """A model's results are labels only where they are all that there is."""
        if not (predictions := [path for path, source in files.sources.items() if source.is_predictions]):
            return
        names = {*self.classes, *(label for recording in annotated.values() for label in recording.labels)}
        is_own = find_header(heads[predictions[0]], OWN_RAVEN_TABLE)
        folders = {folders[0] for _, folders in self._parts(list(annotated)).values() if folders}
        rivals = [f"the folder {name}" for name in sorted(folders) if is_own or labels_in(name) & names]
        rivals += [str(path) for path in files.marking if path not in predictions]
        if rivals:
            raise FieldzooError(
                f"{predictions[0]} holds a model's predictions, and {rivals[0]} gives other labels: "
                "move one of them away, or give the table as data.root"
            )
        self.note(f"The labels in {some((path.name for path in predictions), 3)} are a model's predictions.")

    def _parts(self, paths: list[Path]) -> dict[Path, tuple[str, tuple[str, ...]]]:
        """For each path below the root: the part that a folder names, and the folders that may name its class."""
        folders = {path: path.relative_to(self.root).parts[:-1] for path in paths if path.is_relative_to(self.root)}
        places = {
            path: next((place for place, name in enumerate(own) if name.casefold() in PARTS), None)
            for path, own in folders.items()
        }
        named = {PARTS[folders[path][place].casefold()] for path, place in places.items() if place is not None}
        others = [folders[path] for path, place in places.items() if place is None]
        # Beside other classes, a lone `train` is the vehicle.
        if named == {"train"} and any(own and not is_background(own[0]) for own in others):
            return {path: ("", own) for path, own in folders.items()}
        wrappers = {folders[path][:place] for path, place in places.items() if place is not None}
        return {
            path: ("", own) if (place := places[path]) is None
            else (PARTS[own[place].casefold()], (own[:place] if len(wrappers) > 1 else ()) + own[place + 1 :])
            for path, own in folders.items()
        }  # fmt: skip

    def _from_class_folders(self, paths: list[Path], annotated: dict[Path, Recording]) -> list[Recording]:
        """The recordings without timed labels whose folder names their class."""
        folders = {path: own for path, (_, own) in self._parts(paths).items()}
        rest = [path for path in paths if path not in annotated]
        names = {folders[path][0] for path in rest if folders[path] and clean_label(folders[path][0])}
        if annotated:
            # Beside timed labels, a folder may as well be a site that nobody has labelled yet.
            sites = {folders[path][0] for path in annotated if folders.get(path)}
            known = {*self.classes, *(label for recording in annotated.values() for label in recording.labels)}
            names = {name for name in names if name not in sites or labels_in(name) & known}
            if sites and not any(labels_in(name) & known for name in names):
                names = set()
        recordings, unlabelled = [], []
        for path in rest:
            if folders[path][:1] and folders[path][0] in names:
                recordings.append(Recording(path, labels_in(folders[path][0])))
            elif annotated and any(is_background(clean_label(name)) for name in folders[path]):
                recordings.append(Recording(path))
            else:
                unlabelled.append(path)
        reason = "no labels: an empty label file would mark background, and data.classes can name a folder as a class"
        self.inventory.leave_out(unlabelled, reason if annotated else "in no class folder")
        if annotated and (classes := sorted({label for recording in recordings for label in recording.labels})):
            self.note(f"Beside the timed labels, these folders are taken as classes: {some(classes)}.")
        return recordings
