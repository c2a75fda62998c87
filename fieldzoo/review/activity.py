"""Count detections, and the hours in which there could have been any, by site and hour."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import pairwise, takewhile
from pathlib import PurePosixPath

from fieldzoo.review.detections import Coverage
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.grouping import groups_by_path
from fieldzoo.runtime.sound.records import SoundRecord, recording_start

HOUR = timedelta(hours=1)
LONGEST_PAUSE = timedelta(days=366)  # a longer one, as after a clock's reset, gets no empty days
DATED_FOLDER = r"(19|20)\d\d([-_.]?\d\d){0,2}([-_T ]\d+)?"
Hour = tuple[date | None, int]  # the date is None for a recording whose name gives no time


@dataclass
class Site:
    seconds: dict[Hour, float] = field(default_factory=lambda: defaultdict(float))
    counts: dict[str, Counter[Hour]] = field(default_factory=lambda: defaultdict(Counter))

    def days(self) -> list[date]:
        """From the first to the last, with those on which nothing was recorded."""
        recorded = sorted({day for day, _ in self.seconds if day})
        pauses = ((day, later - day) for day, later in pairwise(recorded) if later - day <= LONGEST_PAUSE)
        return sorted({*recorded, *(day + timedelta(later) for day, pause in pauses for later in range(pause.days))})

    def rows(self, labels: list[str]) -> Iterator[list[object]]:
        """For each day: its date, its hours, and each label's count, which is empty where nothing was analysed."""
        for day in [*self.days(), *[None] * ((None, 0) in self.seconds)]:
            hours = [(day, hour) for hour in range(24)]
            seconds = sum(self.seconds.get(hour, 0) for hour in hours)
            counts = [sum(self.counts[label][hour] for hour in hours) for label in labels]
            yield [day or "unknown", round(seconds / 3600, 6), *(count if seconds or count else "" for count in counts)]


def _shared_depth(folders: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))


def sites_of(files: list[str], rule: int | str | None) -> list[str]:
    """By default, the first folder in which the paths differ. Folders that are named by dates do not count."""
    paths = [PurePosixPath(file.replace("\\", "/")) for file in files]
    folders = [path.parent.parts for path in paths]
    if paths and rule is not None:
        return groups_by_path(paths, PurePosixPath(*folders[0][: _shared_depth(folders)]), rule, "site")
    named = [[name for name in own if not re.fullmatch(DATED_FOLDER, name)] for own in folders]
    depth = _shared_depth(named)
    return [own[: depth + 1][-1] if own else "all" for own in named]


def _hour_of(moment: datetime) -> Hour:
    return moment.date(), moment.hour


def activity(
    records: list[SoundRecord], coverage: dict[str, Coverage], rule: int | str | None, shift_h: float
) -> dict[str, Site]:
    names = sites_of(list(coverage), rule)
    sites, places = {name: Site() for name in sorted(set(names))}, {}
    for name, (file, (spans, live)) in zip(names, coverage.items(), strict=True):
        began = (clock := recording_start(file.replace("\\", "/"))) and clock + shift_h * HOUR
        places[file] = (site := sites[name]), began
        for first, last in spans:
            if not began:
                site.seconds[None, 0] += (last - first) * live
                continue
            start, end = began + timedelta(seconds=first), began + timedelta(seconds=last)
            site.seconds[_hour_of(start)] += 0  # an unreadable recording still gives its day a row
            while start < end:
                stop = min(end, start.replace(minute=0, second=0, microsecond=0) + HOUR)
                site.seconds[_hour_of(start)] += (stop - start).total_seconds() * live
                start = stop
    for record in records:
        if record.file not in places:
            raise FieldzooError(f"{record.file} has detections, but no row in the coverage table")
        site, began = places[record.file]
        site.counts[record.label][_hour_of(began + timedelta(seconds=record.start_s)) if began else (None, 0)] += 1
    return sites
