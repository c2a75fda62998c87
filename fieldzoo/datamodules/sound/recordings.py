"""Find recordings and their labels: in a manifest, in label files, or in the names of folders."""

from pathlib import Path

from fieldzoo.configs.sound import SoundData
from fieldzoo.datamodules.columns import Note
from fieldzoo.datamodules.folders import parts_and_folders
from fieldzoo.datamodules.items import group_by_path
from fieldzoo.datamodules.manifests import (
    head_of,
    leave_out_unlisted,
    manifest_columns,
    only_manifest,
    refuse_other_labels,
)
from fieldzoo.datamodules.matching import Finder
from fieldzoo.datamodules.sound.label_files import LabelFiles
from fieldzoo.datamodules.sound.manifests import read_sound_manifest
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.datamodules.sound.timed_tables import timed_header
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.inventory import AUDIO_SUFFIXES, SOUND, Inventory
from fieldzoo.runtime.labels import clean_label, is_background, labels_in
from fieldzoo.runtime.sound.records import SoundRecord
from fieldzoo.runtime.tables.csv_files import find_header

# The columns by which fieldzoo's own results are known.
OWN_TABLES = SoundRecord._fields, ["seconds_analysed", "problem"]
OWN_RAVEN_TABLE = ["Confidence", "Begin Path", "Clock Time"]


def _finder(root: Path, paths: list[Path]) -> Finder:
    return Finder(root, paths, prefer=lambda file, _: file.suffix.lower() in AUDIO_SUFFIXES)


class RecordingReader:
    def __init__(self, inventory: Inventory, settings: SoundData, classes: list[str], note: Note) -> None:
        """`classes` are those of the model or of `data.classes`, if there are any."""
        self.inventory, self.settings, self.classes, self.note = inventory, settings, classes, note
        self.root = inventory.folder

    def read(self) -> tuple[list[Recording], str]:
        """Return the recordings, and a description of how they are grouped."""
        recordings, grouping = self._from_folder() if self.inventory.is_folder else self._from_table()
        parts = parts_and_folders(self.root, [recording.path for recording in recordings])
        for recording in recordings:
            recording.part = recording.part or parts.get(recording.path, ("", ()))[0]
        if not grouping and self.settings.group is not None:
            grouping = group_by_path(recordings, self.root, self.settings.group)
        return recordings, grouping or "recording"

    def _from_table(self) -> tuple[list[Recording], str]:
        if (table := self.inventory.root).suffix.lower() in AUDIO_SUFFIXES:
            raise FieldzooError(f"{table} is one recording: data.root must be a folder or a CSV manifest")
        self.inventory.use([table])
        if not (columns := timed_header(head_of(table), self.settings)):
            return read_sound_manifest(table, self.settings, self.note)
        files = LabelFiles(
            _finder(self.root, Inventory(self.root).with_suffix(AUDIO_SUFFIXES)), self.settings, self.classes, self.note
        )
        files.add_table(table, columns, may_point_outside=True)
        return list(files.recordings().values()), files.grouping

    def _from_folder(self) -> tuple[list[Recording], str]:
        paths = self.inventory.take(SOUND)
        heads = {path: head_of(path) for path in self.inventory.with_suffix({".txt", ".csv", ".tsv"})}
        for path in [path for path, head in heads.items() if any(find_header(head, own) for own in OWN_TABLES)]:
            self.inventory.leave_out([path], "fieldzoo's own results; to learn from them, give them as data.root")
            del heads[path]
        timed = {path: columns for path, head in heads.items() if (columns := timed_header(head, self.settings))}
        manifests = [
            path
            for path, head in heads.items()
            if path.parent == self.root and path not in timed and find_header(head, manifest_columns(self.settings))
        ]
        if manifest := only_manifest(self.inventory, manifests):
            recordings, grouping = read_sound_manifest(manifest, self.settings, self.note)
            leave_out_unlisted(self.inventory, paths, recordings, manifest)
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
        folders = {folders[0] for _, folders in parts_and_folders(self.root, list(annotated)).values() if folders}
        rivals = [f"the folder {name}" for name in sorted(folders) if is_own or labels_in(name) & names]
        rivals += [str(path) for path in files.marking if path not in predictions]
        if rivals:
            raise FieldzooError(
                f"{predictions[0]} holds a model's predictions, and {rivals[0]} gives other labels: "
                "move one of them away, or give the table as data.root"
            )
        self.note(f"The labels in {truncated_list((path.name for path in predictions), 3)} are a model's predictions.")

    def _from_class_folders(self, paths: list[Path], annotated: dict[Path, Recording]) -> list[Recording]:
        """The recordings without timed labels whose folder names their class."""
        folders = {path: own for path, (_, own) in parts_and_folders(self.root, paths).items()}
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
            self.note(f"Beside the timed labels, these folders are taken as classes: {truncated_list(classes)}.")
        return recordings
