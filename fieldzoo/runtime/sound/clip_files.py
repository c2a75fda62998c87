"""Clips for people to listen to. A clip's name says which recording it was cut from."""

import io
import re
import wave
from pathlib import Path

import numpy as np

CLIP_NAME = re.compile(r"_(\d+\.\d{3})s_from-([0-9a-f]{16})")


def clip_name(recording: Path, digest: str, start_s: float, score: float) -> str:
    """The score comes first, so that a folder sorts by it."""
    return f"{score:.3f}_{recording.stem[:40]}_{start_s:.3f}s_from-{digest}.wav"


def origin_of(clip: Path) -> tuple[str, str] | None:
    """The second at which its detection begins, as text, and its recording's digest."""
    return (match[1], match[2]) if (match := CLIP_NAME.search(clip.name)) else None


def as_wav(samples: np.ndarray, rate: int) -> bytes:
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((samples * 2**15).round().clip(-(2**15), 2**15 - 1).astype(np.int16).tobytes())
    return content.getvalue()
