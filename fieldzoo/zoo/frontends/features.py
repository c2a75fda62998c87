"""Feature vectors for the MLPs: sound statistics, embeddings of a frozen backbone, selection and scaling."""

import torch
from torch import Tensor, nn
from torchaudio.functional import create_dct

from fieldzoo.runtime.errors import check_range
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.zoo.frontends.spectrograms import MelBands
from fieldzoo.zoo.frontends.spectrum import frames_of
from fieldzoo.zoo.heads import embed

FLOOR = 1e-7


def _spread(values: Tensor) -> Tensor:
    centred = values - values.mean(1, keepdim=True)
    return ((centred * centred).mean(1) + 1e-6).sqrt()


class Statistics(nn.Module):
    """[batch, samples] -> [batch, features]: the mean and spread of measures of each frame, and of their changes."""

    dct: Tensor
    height: Tensor

    def __init__(
        self, measures: list[str], mfccs: int, denoise: float, lags: list[int], mels: int, **spectrum: int
    ) -> None:
        super().__init__()
        check_range("model.frontend.mfccs", mfccs, 1, mels)
        self.measures, self.denoise, self.lags = measures, denoise, lags
        self.bands = MelBands(mels=mels, **spectrum)
        self.register_buffer("dct", create_dct(mfccs, mels, "ortho").contiguous(), persistent=False)
        self.register_buffer("height", torch.linspace(0, 1, mels), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        power = self.bands(waveform)  # [batch, frames, mels]
        # Spectral subtraction, with each band's geometric mean over its quieter half of time standing for the noise.
        level = (power + FLOOR).log()
        noise = torch.minimum(level, level.mean(1, keepdim=True)).mean(1, keepdim=True).exp()
        power = torch.maximum(power - self.denoise * noise, 0.1 * power) + FLOOR
        level, energy = power.log(), power.sum(2, keepdim=True)
        tracks = []
        if "energy" in self.measures:
            frames = frames_of(waveform, self.bands.n_fft, self.bands.hop)
            centred = frames - frames.mean(2, keepdim=True)
            tracks += [energy.log(), ((centred * centred).mean(2, keepdim=True) + FLOOR).log()]
        if "spectral" in self.measures:
            centroid = (power * self.height).sum(2, keepdim=True) / energy
            offset = self.height - centroid
            bandwidth = ((power * offset * offset).sum(2, keepdim=True) / energy + 1e-6).sqrt()
            flux = (level[:, 1:] - level[:, :-1]).relu().mean(2, keepdim=True)
            tracks += [
                centroid,
                bandwidth,
                level.mean(2, keepdim=True) - energy.log(),
                torch.cat([flux[:, :1], flux], 1),
            ]
        if "mfcc" in self.measures:
            tracks.append(level @ self.dct)
        track = torch.cat(tracks, dim=2)
        changes = [_spread(track[:, lag:] - track[:, :-lag]).log() for lag in self.lags]
        return torch.cat([track.mean(1), _spread(track).log(), *changes], dim=1)


def baseline_statistics(info: ModelInfo) -> nn.Module:
    """The features of sound that classic classifiers get, whatever the model's own front end."""
    spectrum = {name: info.frontend[name] for name in ("sample_rate", "n_fft", "hop", "f_min", "f_max")}
    return Statistics(["energy", "spectral", "mfcc"], mfccs=20, denoise=0, lags=[1], mels=40, **spectrum)


def unchanged(info: ModelInfo) -> nn.Module:
    """For input that is features already."""
    return nn.Identity()


class Embedding(nn.Module):
    """A network's last features, in place of its scores."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> Tensor:
        return embed(self.network, features)


class Scale(nn.Module):
    """Keep the selected features, fill missing ones with their median, and scale by training statistics."""

    selected: Tensor
    fill: Tensor
    shift: Tensor
    gain: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("selected", torch.arange(count))
        for name in ("fill", "shift", "gain"):
            self.register_buffer(name, torch.zeros(count))

    @classmethod
    def fitted(cls, features: Tensor, targets: Tensor, method: str, per_class: int | None) -> "Scale":
        fill = features.nanmedian(0).values.nan_to_num()
        features = torch.where(features.isnan(), fill, features)
        selected = telling_features(features, targets, per_class) if per_class else torch.arange(features.shape[1])
        features = features[:, selected]
        shift = features.amin(0) if method == "minmax" else features.mean(0)
        width = features.amax(0) - shift if method == "minmax" else features.std(0, correction=0)
        scale = cls(len(selected))
        gain = torch.where(width > 1e-6 * shift.abs() + 1e-12, 1 / width, 0)  # a constant tells nothing
        scale.load_state_dict({"selected": selected, "fill": fill[selected], "shift": shift, "gain": gain})
        return scale

    def forward(self, features: Tensor) -> Tensor:
        features = features.index_select(1, self.selected)
        return (torch.where(features == features, features, self.fill) - self.shift) * self.gain


def telling_features(features: Tensor, targets: Tensor, per_class: int) -> Tensor:
    """The union of the features that best tell each class from the rest, by Fisher's ratio."""
    chosen = []
    for member in (targets > 0.5).T:
        inside, outside = features[member], features[~member]
        ratio = (inside.mean(0) - outside.mean(0)) ** 2 / (inside.var(0, correction=0) + outside.var(0, correction=0))
        chosen.append(ratio.nan_to_num().topk(min(per_class, len(ratio))).indices)
    return torch.cat(chosen).unique()
