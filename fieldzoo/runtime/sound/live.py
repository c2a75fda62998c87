"""Listen to standard input and raise alerts as sounds happen."""

import logging
import math
import queue
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.sound.analysis import SoundAnalysis
from fieldzoo.runtime.sound.decoding import AudioStream
from fieldzoo.runtime.sound.records import SoundRecord, clock_time
from fieldzoo.runtime.sound.segments import Chunk, is_flat, segment

log = logging.getLogger(__name__)


def open_standard_input(rate: int, channel: int | None, raw_rate: int | None) -> AudioStream:
    # FFmpeg would otherwise gather seconds of sound before the first sample.
    options = {"probesize": "32", "analyzeduration": "0", "max_probe_packets": "1"}
    if raw_rate:
        return AudioStream("pipe:0", rate, channel, format="s16le", options=options | {"sample_rate": str(raw_rate)})
    with warnings.catch_warnings():  # a piped WAV header cannot know its length, and other formats have no such option
        warnings.filterwarnings("ignore", "The demuxer did not use")
        return AudioStream("pipe:0", rate, channel, options=options | {"ignore_length": "1"})


def watched(open_stream: Callable[[], Iterable[Chunk]], rate: int, patience_s: float) -> Iterator[Chunk]:
    """Pass the stream on, and report when it stalls or goes flat for `patience_s`, recovers, or ends."""
    arrivals: queue.Queue[Chunk | Exception | None] = queue.Queue(256)

    def read() -> None:
        try:
            for chunk in open_stream():
                arrivals.put(chunk)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    threading.Thread(target=read, daemon=True).start()
    heard, flat_samples, trouble = 0, 0, ""
    while True:
        try:
            chunk = arrivals.get(timeout=patience_s)
        except queue.Empty:
            state = f"The signal has stalled: nothing arrived for {patience_s:g} s"
        else:
            if chunk is None:
                log.warning(f"The stream ended after {heard / rate:.1f} s ({datetime.now():%Y-%m-%d %H:%M:%S}).")
                return
            if isinstance(chunk, Exception):
                raise FieldzooError(f"standard input: {chunk} (for sound with no header, give raw_rate=)") from chunk
            heard += len(chunk.samples)
            flat_samples = flat_samples + len(chunk.samples) if is_flat(chunk.samples) else 0
            state = "The signal is flat: check the microphone" if flat_samples >= patience_s * rate else ""
            yield chunk
        if state != trouble:
            log.warning(f"{state or 'The signal is back'} ({datetime.now():%Y-%m-%d %H:%M:%S}).")
            trouble = state


def alerts(records: Iterable[SoundRecord], min_duration_s: float, cooldown_s: float) -> Iterator[SoundRecord]:
    """Pass on a detection once its label has lasted `min_duration_s`, then rest that label for `cooldown_s`."""
    runs: dict[str, tuple[float, float]] = {}
    last_alert: dict[str, float] = {}
    for record in records:
        start, end = runs.get(record.label, (0, -math.inf))
        start = start if record.start_s <= end else record.start_s
        runs[record.label] = start, record.end_s
        rested = record.end_s - last_alert.get(record.label, -math.inf) >= cooldown_s
        if record.end_s - start >= min_duration_s - 1e-6 and rested:
            last_alert[record.label] = record.end_s
            yield record


def listen(analysis: SoundAnalysis, chunks: Iterable[Chunk]) -> Iterator[SoundRecord]:
    blocks = (analysis.score([piece]) for piece in segment(chunks, analysis.info, analysis.hop))
    for record in analysis.records("-", blocks):
        # Counting back from now stays right after a stall, and when the sound card's clock drifts.
        began = datetime.now().astimezone() - timedelta(seconds=record.end_s - record.start_s)
        yield record._replace(clock_time=clock_time(began, 0))
