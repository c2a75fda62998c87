"""Generated bird-like calls. They show that everything runs, and say nothing about accuracy on real sound."""

import io
import wave
from pathlib import Path

import numpy as np

from fieldzoo.datamodules.cache import cache_folder
from fieldzoo.runtime.files import write_whole

NOTE = "The data is generated bird-like calls: these figures show that everything runs, not how accurate it is."
FOLDER = "fieldzoo-generated-calls"
RATE, SECONDS = 32_000, 3
# pitch in Hz, sweep in octaves, vibrato in Hz, notes
SPECIES = {
    "whistler": (2200, 0.0, 0, 1),
    "riser": (2500, 1.0, 0, 2),
    "faller": (6000, -1.0, 0, 2),
    "warbler": (4000, 0.0, 22, 1),
    "ticker": (7000, 0.2, 0, 6),
}


def _call(species: str, rng: np.random.Generator) -> np.ndarray:
    pitch, sweep, vibrato, notes = SPECIES[species]
    time = np.arange(int(RATE * rng.uniform(0.35, 0.6))) / RATE
    progress = time / time[-1] * notes % 1
    frequency = pitch * rng.uniform(0.9, 1.1) * 2 ** (sweep * progress + 0.2 * np.sin(2 * np.pi * vibrato * time))
    return np.sin(2 * np.pi * np.cumsum(frequency) / RATE) * np.sin(np.pi * progress) ** 2


def generate_calls(folder: Path, recordings: int, seed: int = 0) -> Path:
    """Write WAV files with Audacity labels; every sixth is background."""
    rng = np.random.default_rng(seed)
    for number in range(recordings):
        sound, lines = rng.normal(0, rng.uniform(0.005, 0.03), RATE * SECONDS), []
        names = [*SPECIES, None]
        for species in [names[number % 6], names[rng.integers(6)]] if names[number % 6] else []:
            if species:
                call = _call(species, rng) * rng.uniform(0.03, 0.3)
                start = int(rng.integers(len(sound) - len(call)))
                sound[start : start + len(call)] += call
                lines.append(f"{start / RATE:.6f}\t{(start + len(call)) / RATE:.6f}\t{species}\n")
        with wave.open(content := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((sound.clip(-1, 1) * 32767).astype("<i2").tobytes())
        write_whole(folder / f"generated{number:03d}.wav", content.getvalue())
        write_whole(folder / f"generated{number:03d}.txt", "".join(lines))
    return folder


def generated_data(recordings: int) -> Path:
    """A folder in the cache with that many recordings."""
    return generate_calls(cache_folder() / f"{FOLDER}-{recordings}", recordings)
