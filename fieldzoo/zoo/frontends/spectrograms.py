"""Waveforms `[batch, samples]` -> pictures `[batch, planes, frames, bands]`, inside the model."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from fieldzoo.runtime.errors import FieldzooError, check_choice, check_range
from fieldzoo.zoo.frontends.spectrum import PowerSpectrum, frames_of

FFT_SIZES = [2**power for power in range(6, 14)]
USUAL_LEVEL = -2.0  # of log-mel power
SPECTRUM_GAIN = 0.5  # of the plane with the whole spectrum
SILENCE = 1e-14  # mel power below that of the rounding in 24-bit sound


class MelBands(nn.Module):
    """[batch, samples] -> power [batch, frames, mels]"""

    filters: Tensor

    def __init__(self, sample_rate: int, n_fft: int, hop: int, mels: int, f_min: float, f_max: float) -> None:
        super().__init__()
        check_choice("model.frontend.n_fft", n_fft, FFT_SIZES)
        check_range("model.frontend.hop", hop, max(1, n_fft // 64), n_fft, whole=True)
        check_range("model.frontend.mels", mels, 4, 512, whole=True)
        if not 0 <= f_min < f_max <= sample_rate / 2:
            raise FieldzooError(
                f"the band of {f_min} to {f_max} Hz must lie below half of model.frontend.sample_rate={sample_rate}"
            )
        self.n_fft, self.hop, self.highest_bin = n_fft, hop, int(f_max * n_fft / sample_rate)
        self.spectrum = PowerSpectrum(n_fft, self.highest_bin)
        with warnings.catch_warnings(action="ignore"):  # a band narrower than a bin is merely constant
            self.plain_filters = melscale_fbanks(n_fft // 2 + 1, f_min, f_max, mels, sample_rate)
        self.register_buffer("filters", self.spectrum.arrange(self.plain_filters), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.spectrum(frames_of(waveform, self.n_fft, self.hop)) @ self.filters


class LogMel(nn.Module):
    """Three views of the log-mel spectrogram.

    They are the change within each band, the whole spectrum, and the band's height, which convolutions and
    global pooling would otherwise lose. None depends on the recorder's gain, unless the second keeps its `loudness`.

    Power below the `floor` is not heard. With `dynamic_range_db`, the floor also rises with the window's peak, so that
    a quiet recorder gives the same picture as a loud one.

    Digital silence, such as the padding of a short clip, would drag each band's mean down. With `skip_silence`, it is
    left out of the means, and looks like steady background.
    """

    gains: Tensor
    height: Tensor

    def __init__(
        self,
        floor: float,
        hop: int,
        mels: int,
        n_fft: int,
        resolution: float = 1.0,
        loudness: bool = False,
        skip_silence: bool = False,
        dynamic_range_db: float | None = None,
        **band: float,
    ) -> None:
        super().__init__()
        self.floor, self.loudness, self.skip_silence = floor, loudness, skip_silence
        self.dynamic_range_db = dynamic_range_db
        mels = round(mels * resolution)
        self.bands = MelBands(n_fft=n_fft, hop=min(n_fft, round(hop / resolution)), mels=mels, **band)  # type: ignore[arg-type]
        self.register_buffer("gains", torch.tensor([1, SPECTRUM_GAIN, 0]).view(3, 1, 1), persistent=False)
        self.register_buffer("height", torch.linspace(-2, 2, mels) * (self.gains == 0), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        power = self.bands(waveform)
        floor: Tensor | float = self.floor
        if self.dynamic_range_db:
            floor = (power.amax((1, 2), keepdim=True) * 10 ** (-self.dynamic_range_db / 10)).clamp(min=self.floor)
        level = (power + floor).log()
        if self.skip_silence:
            heard = (power.mean(2, keepdim=True) / SILENCE).clamp(max=1)  # [batch, frames, 1]
            # Not a product of matrices, for which TFLite Micro would keep copies.
            band_mean = (heard * level).sum(1, keepdim=True) / heard.sum(1, keepdim=True).clamp(min=1e-3)
            level = band_mean + heard * (level - band_mean)
        else:
            band_mean = level.mean(1, keepdim=True)
        reference = torch.full_like(band_mean, USUAL_LEVEL) if self.loudness else band_mean.mean(2, keepdim=True)
        # Broadcasting makes the planes: stacking whole ones would take as long as the spectrum.
        means = torch.stack([band_mean, reference.expand_as(band_mean), band_mean], dim=1)
        return (level[:, None] - means) * self.gains + self.height


class Spectrogram(nn.Module):
    """A pre-emphasised linear spectrogram, resized to a square as for an image classifier."""

    order: Tensor

    def __init__(
        self, n_fft: int, hop: int, size: int, pre_emphasis: float, resolution: float = 1.0, **band: float
    ) -> None:
        super().__init__()
        check_choice("model.frontend.n_fft", n_fft, FFT_SIZES)
        check_range("model.frontend.hop", hop, max(1, n_fft // 64), n_fft, whole=True)
        self.n_fft, self.hop, self.size, self.pre_emphasis = n_fft, hop, round(size * resolution), pre_emphasis
        low, high = (int(band[edge] * n_fft / band["sample_rate"]) for edge in ("f_min", "f_max"))
        self.spectrum = PowerSpectrum(n_fft, high)
        self.register_buffer("order", self.spectrum.arrange(torch.eye(n_fft // 2 + 1)[:, low:high]), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        waveform = waveform - self.pre_emphasis * F.pad(waveform[:, :-1], (1, 0))
        level = (self.spectrum(frames_of(waveform, self.n_fft, self.hop)) @ self.order + 1e-6).log()[:, None]
        level = F.interpolate(level, (self.size, self.size), mode="bilinear")
        return (level - level.mean((2, 3), keepdim=True)) * 0.3
