"""What recordings and their labels must be like for a model to learn the right thing from them."""

from collections import Counter
from collections.abc import Iterator

from fieldzoo.datamodules.sound.clips import LONGEST_UNEXPLAINED_GAP_S, longest_gap_s
from fieldzoo.datamodules.sound.recording import Recording
from fieldzoo.runtime.errors import FieldzooError, truncated_list
from fieldzoo.runtime.gaps import describe_gaps
from fieldzoo.runtime.metadata import ModelInfo


def refuse_calls_outside_band(recordings: list[Recording], info: ModelInfo) -> None:
    """Refuse a class of which most marked calls lie mostly outside what the front end hears."""
    low, high = info.band_hz
    bands: dict[str, list[tuple[float, float]]] = {label: [] for label in info.labels}
    for event in (event for item in recordings for event in item.events or []):
        if event.high_hz and event.label in bands:
            bands[event.label].append((event.low_hz or 0, event.high_hz))
    for label, boxes in bands.items():
        # BirdNET gives every row its whole band, which says nothing about the call.
        is_outside = [min(top, high) - max(bottom, low) < min(top - bottom, high - low) / 2 for bottom, top in boxes]
        if sum(is_outside) > len(boxes) / 2:
            bottom, top = int(min(box[0] for box in boxes)), int(max(box[1] for box in boxes)) + 1
            wanted = {"f_min": bottom < low, "f_max": top > high, "sample_rate": 2 * top > info.sample_rate}
            values = {"f_min": bottom, "f_max": top, "sample_rate": 2 * top}
            raise FieldzooError(
                f"{label} is marked at {bottom} to {top} Hz, but the front end hears {low:g} to {high:g} Hz: add "
                + " ".join(f"model.frontend.{name}={value}" for name, value in values.items() if wanted[name])
            )


def refuse_unclear_labels(recordings: list[Recording], rate: int, annotations: str | None) -> None:
    for item in recordings:
        late = [event for event in item.events or [] if event.start_s > item.length / rate + 0.1]
        if late and not item.gaps:
            raise FieldzooError(
                f"{item.path} lasts {item.length / rate:.2f} s, but has a label at {late[0].start_s:g} s"
            )
    gappy = [item.path.name for item in recordings if longest_gap_s(item, rate) > LONGEST_UNEXPLAINED_GAP_S]
    if gappy and annotations is None:
        raise FieldzooError(
            f"the labels of {truncated_list(gappy, 3)} leave gaps of over {LONGEST_UNEXPLAINED_GAP_S} s: add "
            "data.annotations=complete if every call is marked, or data.annotations=partial if only some are"
        )


def notes_on(recordings: list[Recording], info: ModelInfo) -> Iterator[str]:
    if unnamed := sum(not event.label for item in recordings for event in item.events or []):
        yield f"{unnamed} boxes have no label; the sound in them is left out."
    if damaged := [f"{item.path.name} ({describe_gaps(item.gaps)})" for item in recordings if item.gaps]:
        yield f"{len(damaged)} recordings are used without what is missing from them: {truncated_list(damaged)}."
    if narrow := [item for item in recordings if item.source_rate / 2 < info.band_hz[1]]:
        rates = sorted({item.source_rate for item in narrow})
        counts, totals = (Counter(label for item in items for label in item.labels) for items in (narrow, recordings))
        ranked = sorted(counts, key=lambda label: (-counts[label] / totals[label], label))
        message = (
            f"Sound sampled at {truncated_list(rates)} Hz cannot cover this model's band, "
            f"which reaches {info.band_hz[1]:g} Hz: "
            f"{truncated_list(f'{label} ({counts[label]} of {totals[label]})' for label in ranked) or 'background'}."
        )
        if len(narrow) < len(recordings):
            message += f" A model can then learn the recorder; model.frontend.f_max={rates[0] // 2} prevents that."
        yield message
