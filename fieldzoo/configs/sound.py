"""Settings for sound: its data, its front ends and its models."""

from dataclasses import dataclass
from typing import Any, Literal

from fieldzoo.configs.data import AUGMENTATION, COLUMN, FACT, Data
from fieldzoo.configs.model import Backbone, Model, Network
from fieldzoo.configs.schema import Reasons, Section, as_dict, changed_default, setting
from fieldzoo.configs.tables import MLP
from fieldzoo.runtime.errors import check_range


@dataclass
class SoundData(Data):
    task: str = changed_default(Data, "task", "sound")
    annotations: Literal["complete", "partial"] | None = setting(
        None, "Whether the gaps between timed labels are background, or unknown.", common=True, role=FACT
    )
    path_column: str = setting("path", "The column of a manifest that names the files.", role=COLUMN)
    label_column: str | None = setting(None, "The column with the labels. By default, found by its name.", role=COLUMN)
    multilabel: bool | Literal["auto"] = setting(
        "auto", "Score each class independently. `auto` does where there is background, or labels overlap."
    )
    channel: int | None = setting(None, "The channel to use, from 1. By default, their average.", 1)
    mix: float = setting(0.7, "Fraction of the examples to which a second sound is added.", 0, 1, role=AUGMENTATION)
    unmixed: float = setting(0.0, "Fraction of the final steps that train without mixing.", 0, 1, role=AUGMENTATION)
    background: float = setting(
        0.0, "Fraction of the examples that get another recording's background.", 0, 1, role=AUGMENTATION
    )
    negative_speed: float = setting(
        1.0,
        "Largest factor by which a recording with no labels is sped up, and so made higher.",
        1,
        8,
        role=AUGMENTATION,
    )
    equaliser_db: float = setting(
        0.0, "Largest smooth change of the spectrum, as by another microphone.", 0, 40, role=AUGMENTATION
    )
    warp: float = setting(0.2, "Largest stretch in time; pitch shifts by a sixth of it.", 0, 1, role=AUGMENTATION)
    mask: float = setting(0.15, "Largest fraction of time, and of the bands, that is blanked.", 0, 1, role=AUGMENTATION)
    gain_db: float = setting(14, "Largest change of an example's loudness.", 0, role=AUGMENTATION)
    synthetic_background: bool = setting(True, "Add silence and plain noise as examples of no class.")

    def unused(self) -> Reasons:
        return {} if self.mix else {"unmixed": "data.mix is 0"}


@dataclass
class Frontend(Section):
    kind: str = setting("", "log_mel, spectrogram or statistics.")
    sample_rate: int = setting(32000, "The rate in Hz that all sound is brought to.", 1000, 1_000_000)
    n_fft: int = setting(512, "Samples in each frame of the spectrum: a power of two.", 64, 8192)
    hop: int = setting(384, "Samples from one frame to the next.", 1)
    f_min: float = setting(500, "The lowest frequency that the model hears, in Hz.", 0)
    f_max: float = setting(14000, "The highest frequency that the model hears, in Hz.", 0)


@dataclass
class LogMel(Frontend):
    kind: str = changed_default(Frontend, "kind", "log_mel")
    mels: int = setting(96, "Number of mel bands.", 4, 512)
    floor: float = setting(1e-6, "Power below which nothing is heard.", 1e-30)
    dynamic_range_db: float | None = setting(None, "How far below a window's peak the network still hears.", 1)
    loudness: bool = setting(False, "Let the network hear how loud a sound is, and so the recorder's gain.")
    skip_silence: bool = setting(False, "Keep digital silence, such as a short clip's padding, out of the means.")


@dataclass
class Spectrogram(Frontend):
    kind: str = changed_default(Frontend, "kind", "spectrogram")
    size: int = setting(224, "Side of the square that the spectrogram is resized to.", 8, 2048)
    pre_emphasis: float = setting(0.97, "Coefficient of the filter that lifts high frequencies.", 0, 1)


@dataclass
class Statistics(Frontend):
    kind: str = changed_default(Frontend, "kind", "statistics")
    mels: int = changed_default(LogMel, "mels", 24)
    mfccs: int = setting(16, "Number of cepstral coefficients.", 1, 512)
    denoise: float = setting(0.5, "Fraction of the steady noise that is subtracted.", 0)
    lags: list[int] = setting([1], "Numbers of frames over which changes are measured.", 1)
    measures: list[Literal["energy", "spectral", "mfcc"]] = setting(
        ["energy", "spectral", "mfcc"], "What is measured in each frame."
    )


@dataclass
class SoundModel(Model):
    window_s: float = setting(1.156, "Seconds of sound that the model takes at once.", 0, 60)
    overlap: float = setting(0.0, "Fraction by which windows overlap in prediction.", 0, 0.99)
    segmenter: Literal["windows", "impacts", "endpoints"] = setting(
        "windows", "Score every window, or only the impacts or calls that are found."
    )
    frontend: Frontend = setting(LogMel(), "From waveform to features.", variants=lambda: [LogMel, Spectrogram])

    def unused(self) -> Reasons:
        return {} if self.segmenter == "windows" else {"overlap": f"model.segmenter is {self.segmenter}"}

    def describe_input(self) -> dict[str, Any]:
        rate = self.frontend.sample_rate
        check_range("model.window_s", self.window_s, 2 * self.frontend.n_fft / rate)
        window = round(self.window_s * rate)
        return {
            "frontend": as_dict(self.frontend),
            "sample_rate": rate,
            "window_samples": window,
            "hop_samples": round(window * (1 - self.overlap)),
            "segmenter": self.segmenter,
            "input_shape": [window],
            "band_hz": [self.frontend.f_min, self.frontend.f_max],
        }


@dataclass
class SpectrogramCNN(Backbone, SoundModel):
    FOR_THE_NETWORK = ("backbone", "pretrained", "pooling", "dropout")

    family: str = changed_default(Model, "family", "spectrogram_cnn")
    network: Network = changed_default(Model, "network", Network("cnn"))
    resolution: float = setting(1.0, "Factor on the spectrogram's frames and bands.", 0.1, 4)
    pooling: Literal["max", "mean", "frames"] = setting(
        "max", "How features are pooled over time. `frames` scores each frame."
    )
    dropout: float = setting(0.2, "Fraction of the last features that is dropped in training.", 0, 1)

    def unused(self) -> Reasons:
        return super().unused() | (
            {"pretrained": "callnet has no weights"} if self.backbone.startswith("callnet") else {}
        )

    def describe_input(self) -> dict[str, Any]:
        described = super().describe_input()
        described["frontend"]["resolution"] = self.resolution
        return described


@dataclass
class SoundMLP(MLP, SoundModel):
    family: str = changed_default(Model, "family", "sound_mlp")
    frontend: Frontend = setting(Statistics(), "From waveform to features.", variants=lambda: [Statistics])


@dataclass
class FrozenMLP(MLP, Backbone, SoundModel):
    """An MLP on the features of a backbone that is not trained: ImageNet's, or that of `checkpoint`."""

    family: str = changed_default(Model, "family", "frozen_mlp")
