"""The settings of a teacher. For a file that fieldzoo did not make, they state its contract."""

from dataclasses import dataclass
from typing import Literal

from fieldzoo.configs.schema import Reasons, Section, setting

CONTRACT = ("labels_header", "label_format", "sample_rate", "window_s", "image_size", "mean", "std", "scores")


@dataclass
class Teacher(Section):
    path: str | None = setting(
        None, "A zoo entry, model file or output folder, or an ONNX or TFLite file.", common=True
    )
    labels: str | None = setting(None, "For another maker's file: its labels, one on each line.", common=True)
    labels_header: bool = setting(False, "The first line of teacher.labels is no label.")
    label_format: Literal["plain", "scientific_common"] = setting(
        "plain", "With scientific_common, a line such as `Parus major_Great Tit` gives a class two names."
    )
    names: dict[str, str] = setting({}, "The teacher's name for each of your classes that it calls otherwise.")
    sample_rate: int | None = setting(None, "Sound: the rate in Hz that the file takes.", 1000, 1_000_000)
    window_s: float | None = setting(None, "Sound: the seconds that the file takes at once.", 0.01, 60)
    image_size: int | None = setting(None, "Images: the side of the RGB square that the file takes.", 8, 4096)
    mean: list[float] = setting([0, 0, 0], "Images: subtracted from each channel, in which white is 1.")
    std: list[float] = setting([1, 1, 1], "Images: what each channel is then divided by.", 1e-9)
    scores: Literal["sigmoid", "softmax", "probabilities"] = setting(
        "sigmoid", "What turns the file's output into probabilities, unless it is that already."
    )
    embedding: int = setting(0, "The width of the file's embedding, if it has one.", 0)
    licence: str | None = setting(None, "The teacher's licence, which the student and its exports then carry.")
    live: bool = setting(False, "Run a fieldzoo teacher on every augmented batch, and not once on each file.")
    max_hours: float = setting(24, "Sound: hours of data.unlabelled to use, in files chosen at random.", 0.001)

    def unused(self) -> Reasons:
        reasons = dict.fromkeys(["max_hours", "names"] * self.live, "teacher.live is set")
        if not self.labels and not self.sample_rate:
            reasons |= dict.fromkeys([*CONTRACT, "embedding"], "it describes a file that comes with teacher.labels")
        return reasons
