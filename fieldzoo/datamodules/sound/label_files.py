"""Give recordings the timed labels of the files that lie among them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from fieldzoo.configs.sound import SoundData
from fieldzoo.datamodules.columns import Note, apply_columns
from fieldzoo.datamodules.manifests import path_beside
from fieldzoo.datamodules.matching import Finder
from fieldzoo.datamodules.sound.audacity import read_audacity
from fieldzoo.datamodules.sound.recording import Event, Recording
from fieldzoo.datamodules.sound.timed_tables import RAVEN_START, read_timed_table
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.labels import is_background


@dataclass(frozen=True)
class Source:
    path: Path
    format: str
    is_predictions: bool


class LabelFiles:
    """Add each file, then take the `recordings`."""

    def __init__(self, finder: Finder, settings: SoundData, classes: list[str], note: Note) -> None:
        self.finder, self.settings, self.classes, self.note = finder, settings, classes, note
        self.grouping = ""  # its description, if a column gave it
        self.sources: dict[Path, Source] = {}  # the files that label some recording
        self.marking: list[Path] = []  # those of them that are not empty
        self._recordings: dict[Path, Recording] = {}
        self._sources_of: dict[Path, list[Source]] = defaultdict(list)
        self._events: dict[Recording, list[Event]] = defaultdict(list)
        self._orphans: list[str] = []

    def own_recording(self, file: Path) -> Path | None:
        """That of rec.txt, rec.wav.txt or rec.Table.1.selections.txt."""
        pieces = file.name.split(".")
        for count in range(len(pieces) - 1, 0, -1):
            if self.finder.has(stem := ".".join(pieces[:count])):
                return self.finder.find(f"{stem}.{pieces[count]}", file)
        return None

    def _recording(self, path: Path, source: Source) -> Recording:
        if source not in (earlier := self._sources_of[path]):
            # People keep several tables of one recording. Two programs' files are two accounts of the same calls.
            if earlier and (source.format != earlier[0].format or source.is_predictions or earlier[0].is_predictions):
                raise FieldzooError(
                    f"{earlier[0].path} and {source.path} both label {path.name}: move one of them away"
                )
            earlier.append(source)
            self.sources[source.path] = source
        return self._recordings.setdefault(path, Recording(path))

    def add_audacity(self, file: Path, recording: Path) -> None:
        events, has_scores = read_audacity(file)
        self._events[self._recording(recording, Source(file, "Audacity", has_scores))] += events
        self.marking += [file] * bool(events)

    def add_table(self, file: Path, columns: list[str], may_point_outside: bool) -> None:
        timed = read_timed_table(file, columns, self.settings, self.classes)
        source = Source(file, "Raven" if timed.table.has(RAVEN_START) else "table", timed.is_predictions)
        names = {name for row in timed.selections for name in (row.source, row.runs_into) if name}
        paths = {name: own for name in names if may_point_outside and (own := path_beside(file, name)).is_file()}
        found = self.finder.find_all(sorted({row.source for row in timed.selections} - {""} - set(paths)), file) | paths
        if len(names) < 2 and not any(found.values()):  # a recording may have been renamed along with its table
            found = dict.fromkeys(["", *names], self.own_recording(file))
        if not timed.selections and (path := found.get("")):
            self._recording(path, source)
        rows: list[Recording | None] = []
        for row in timed.selections:
            if not (path := found.get(row.source)):
                self._orphans.append(row.source or file.name)
            rows.append(self._recording(path, source) if path and row.is_heard else None)
            if (recording := rows[-1]) and not row.is_repeat:
                self._events[recording].append(row.event)
                if row.runs_into and (following := self.finder.find(row.runs_into, recording.path)):
                    self._recording(following, source).carried_over.append((recording, row.event))
        if ignored := sum(not row.is_heard for row in timed.selections):
            self.note(f"{ignored} rows of {file.name} are for another channel than data.channel, and are left out.")
        if any(rows):
            self.marking.append(file)
            self.grouping = apply_columns(rows, timed.table, self.settings) or self.grouping

    def recordings(self) -> dict[Path, Recording]:
        if self._orphans:
            self.note(
                f"{len(self._orphans)} labels without a recording are left out: "
                f"{truncated_list(dict.fromkeys(self._orphans))}."
            )
        for recording in self._recordings.values():
            recording.events = sorted(self._events[recording], key=lambda event: event[:3])
            names = {event.label for event in (*recording.events, *(event for _, event in recording.carried_over))}
            recording.labels = {name for name in names if name and not is_background(name)}
        return self._recordings
