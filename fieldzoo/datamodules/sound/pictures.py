"""Show sound to people."""

import numpy as np
from PIL import Image, ImageOps
from scipy.signal import spectrogram

from fieldzoo.datamodules.sound.clips import Clip

LONGEST_S = 10


def spectrogram_picture(clip: Clip, start: int, end: int, rate: int) -> Image.Image:
    samples = clip.read(start, max(1024, min(end - start, LONGEST_S * rate)))
    level = 10 * np.log10(spectrogram(samples, window="hann", nperseg=512, noverlap=384)[2][::-1] + 1e-20)
    level -= 0.8 * np.median(level, axis=1, keepdims=True)  # or rumble would hide faint calls
    low, high = max(np.percentile(level, 70), level.max() - 60), np.percentile(level, 99.95)
    grey = Image.fromarray((np.clip((level - low) / (high - low + 1e-6), 0, 1) * 255).astype(np.uint8))
    return ImageOps.colorize(grey.resize((420, 140)), "#ffffff", "#101040", "#e0803c")
