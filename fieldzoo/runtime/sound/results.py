"""Write sound detections as CSV, Raven selection tables or Audacity labels, with a coverage table."""

import re
from functools import partial
from pathlib import Path

from fieldzoo.runtime.files import check_suffix, mirrored
from fieldzoo.runtime.gaps import closed_gaps
from fieldzoo.runtime.results import Results, Writers
from fieldzoo.runtime.sound.records import clock_time, recording_start
from fieldzoo.runtime.tables.csv_files import as_text, text_output

RAVEN_COLUMNS = [
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Annotation", "Confidence", "Begin Path", "File Offset (s)", "Clock Time"),
]


def _tab_separated(cells: list[object]) -> str:
    """Neither Raven nor Audacity knows quoting, so tabs and line breaks become spaces."""
    plain = (re.sub(r'[\t\r\n]|^"(?=[=+@-])', " ", cell) if isinstance(cell, str) else cell for cell in cells)
    return "\t".join(str(as_text(cell)) for cell in plain) + "\n"


class SoundResults(Results):
    def check_output_name(self) -> None:
        if self.settings.format == "csv":
            super().check_output_name()
        elif self.settings.format == "raven" or not self.root.is_dir():
            check_suffix("output", self.output, ".txt", ".tsv")

    def writers(self) -> Writers:
        writers: Writers = {self.beside("coverage"): self._write_coverage}
        if self.settings.format != "audacity":
            return writers | {self.output: self.write_records if self.settings.format == "csv" else self._write_raven}
        # Audacity labels name no recording, so each recording of a folder gets a file.
        places = {self.files[0]: self.output}
        if self.root.is_dir():
            places = {file: Path(f"{stem}.txt") for file, stem in mirrored(self.files, self.root, self.output).items()}
        return writers | {path: partial(self._write_audacity, file) for file, path in places.items()}

    def _seconds(self, file: Path, kind: str = "analysed") -> float:
        return round(self.summary(file)[kind] / self.info.sample_rate, 6)

    def _closed_gaps(self, file: Path) -> list[tuple[float, float]]:
        return closed_gaps(self.summary(file)["gaps"], self._seconds(file))

    def _write_raven(self, path: Path) -> None:
        with text_output(path) as table:
            table.write("\t".join(RAVEN_COLUMNS) + "\n")
            selection, elapsed = 0, 0.0  # Raven lays a sequence of files end to end
            for file in self.files:
                source = str(file.absolute())
                for record in self.records(file):
                    selection += 1
                    times = [f"{elapsed + time:.6f}" for time in (record.start_s, record.end_s)]
                    place = [
                        selection,
                        "Spectrogram 1",
                        self.settings.channel or 1,
                        *times,
                        *map(float, self.info.band_hz),
                    ]
                    rest = [record.label, record.score, source, f"{record.start_s:.6f}", record.clock_time]
                    table.write(_tab_separated(place + rest))
                elapsed += self._seconds(file) + sum(end - start for start, end in self._closed_gaps(file))

    def _write_audacity(self, file: Path, path: Path) -> None:
        """A label file says that all else is background, so what was not heard gets a box with no label, or no file."""
        if not self.summary(file)["analysed"]:
            return
        spans = [(record.start_s, record.end_s, record.label) for record in self.records(file)]
        with text_output(path) as labels:
            for start, end, label in spans + [(start, end, "") for start, end in self._closed_gaps(file)]:
                labels.write(_tab_separated([f"{start:.6f}", f"{end:.6f}", label]))

    def _write_coverage(self, path: Path) -> None:
        def figures(file: Path) -> list[object]:
            return [self._seconds(file), self._seconds(file, "flat"), clock_time(recording_start(str(file)), 0)]

        self.write_coverage(path, ["seconds_analysed", "seconds_flat", "clock_time"], figures)
