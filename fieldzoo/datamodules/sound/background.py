"""Generated sound that holds no class, from which a model learns what absence is."""

import numpy as np


def synthetic_background(length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Silence, or steady noise from blue to brown at any level, as a recorder might store it."""
    size = 1 << length.bit_length()
    hertz = np.fft.rfftfreq(size, 1 / rate)
    gain = (hertz + 10) ** -rng.choice([0, rng.uniform(-0.25, 1)], p=[0.25, 0.75])
    if rng.random() < 0.3:  # a file of a lower rate, or a lossy codec, leaves the top of the band empty
        gain[hertz > rng.uniform(0.3, 1) * hertz[-1]] = 0
    noise = np.fft.irfft(rng.standard_normal(2 * len(hertz)).view(complex) * gain, size)[:length]
    noise *= 10 ** rng.uniform(-5.5, -0.5) / noise.std() * (rng.random() > 0.1)
    if rng.random() < 0.2:  # a short file ends early
        noise[rng.integers(length) :] = 0
    return ((noise * 2**15).round() / 2**15 if rng.random() < 0.5 else noise).astype(np.float32)
