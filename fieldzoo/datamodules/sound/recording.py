"""A recording, and the calls that are marked in it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fieldzoo.datamodules.items import Item
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.gaps import Gap
from fieldzoo.runtime.labels import clean_label


class Event(NamedTuple):
    start_s: float
    end_s: float
    label: str  # empty for a box that nobody named
    low_hz: float | None = None
    high_hz: float | None = None


def checked_event(start: float, end: float, label: str, where: str) -> Event:
    if not 0 <= end >= start:
        raise FieldzooError(f"{where}: the times {start:g} and {end:g} are missing, negative or in the wrong order")
    return Event(max(0.0, start), end, clean_label(label))


@dataclass(eq=False)
class Recording(Item):
    events: list[Event] | None = None  # None where the labels hold for the whole recording
    # Events that begin in the file before this one, with times from that file's start.
    carried_over: list[tuple["Recording", Event]] = field(default_factory=list)
    length: int = 0  # samples at the model's rate
    source_rate: int = 0
    gaps: list[Gap] = field(default_factory=list)

    def examples(self) -> list[str]:
        """A label for each marked call, or for the recording as a whole."""
        marked = [event.label for event in self.events or [] if event.label in self.labels]
        return marked + sorted(self.labels.difference(marked))

    def take_carried_events(self, rate: int) -> None:
        """Call this once the lengths are known."""
        for earlier, event in self.carried_over:
            if (end_s := event.end_s - earlier.length / rate) > 0:
                self.events = [event._replace(start_s=0.0, end_s=end_s), *(self.events or [])]
        self.carried_over = []

    def truth(self) -> object:
        return sorted(self.labels) if self.events is None else self.events
