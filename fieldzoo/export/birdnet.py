"""Give a sound model the input and the output of BirdNET v2.4, so that BirdNET's software can run it."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torchaudio.transforms import Resample

from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.zoo.model import ZooModel

RATE, SAMPLES = 48_000, 144_000
SUREST = 1e-7  # no probability comes nearer to 0 or 1
MOST_PHASES = 8  # of the resampling filter, which grows with their square


class _AsBirdNET(nn.Module):
    """[1, 144000] at 48 kHz -> [1, classes]: the logits of each class's best window."""

    def __init__(self, model: ZooModel) -> None:
        super().__init__()
        rate, self.window = model.info.sample_rate, model.info.window_samples
        self.model = model
        # The filter of FFmpeg's resampler, which `predict` and the training use.
        self.resample = Resample(RATE, rate, "sinc_interp_kaiser", 16, 0.97, 9.0)
        length = SAMPLES * rate // RATE
        self.starts = np.linspace(0, length - self.window, math.ceil(length / self.window)).astype(int).tolist()

    def forward(self, waveform: Tensor) -> Tensor:
        sound = self.resample(waveform)
        windows = torch.cat([sound[:, start : start + self.window] for start in self.starts])
        scores = self.model.final_scores(self.model.audible(windows), self.model(windows))[0]
        scores = scores.reshape(len(self.starts), -1, scores.shape[1]).amax(0).clamp(SUREST, 1 - SUREST)
        return scores.log() - (1 - scores).log()


def as_birdnet(model: ZooModel) -> ZooModel:
    info = model.info
    if (
        not info.window_samples
        or info.segmenter != "windows"
        or info.window_samples * RATE > SAMPLES * info.sample_rate
    ):
        raise FieldzooError("format=birdnet is for sound models that score windows of at most 3 s")
    if info.sample_rate // math.gcd(RATE, info.sample_rate) > MOST_PHASES:
        raise FieldzooError(f"format=birdnet needs a rate such as 16000, 24000 or 32000 Hz, and not {info.sample_rate}")
    wrapped = ModelInfo("custom", info.architecture, [], input_shape=[SAMPLES], licences=info.licences)
    return ZooModel(wrapped, nn.Sequential(), _AsBirdNET(model)).eval()


def label_lines(names: dict[str, str]) -> str:
    """`Scientific_Common`, so neither name may hold an underscore of its own."""
    return "".join("_".join(name.replace("_", " ") for name in pair) + "\n" for pair in names.items())
