"""The settings of each command."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fieldzoo.configs.compression import Budget, Compression, Limits
from fieldzoo.configs.data import Data
from fieldzoo.configs.model import Model
from fieldzoo.configs.schema import InvalidValue, Reasons, Section, changed_default, setting
from fieldzoo.configs.teacher import Teacher
from fieldzoo.configs.training import Optimizer, Search, Trainer
from fieldzoo.tasks import TASKS


def data_schemas() -> list[Any]:
    return [task.load("data_settings") for task in TASKS.values() if task.data_settings]


def model_schemas() -> list[Any]:
    return [family for task in TASKS.values() for family in task.model_families()]


class Origin(NamedTuple):
    """How a run was asked for."""

    command: str = "fieldzoo"  # with no folder in it, since a model file keeps it
    config: str = ""  # YAML of all that is used, from which the run can be repeated


@dataclass
class Command(Section):
    output: str | None = setting(None, "Where the result goes.", common=True)
    overwrite: bool = setting(False, "Replace an earlier result.")
    origin: Origin = field(default=Origin(), kw_only=True)


@dataclass
class ModelCommand(Command):
    checkpoint: str | None = setting(None, "A zoo entry, a model file, an output folder or an export.", common=True)


@dataclass
class DataCommand(ModelCommand):
    data: Data = setting(Data(), "Your data.", variants=data_schemas)


@dataclass
class Export(DataCommand):
    format: Literal["onnx", "tflite"] | None = setting(
        None, "The export's format. By default the output's suffix; in run, both; otherwise onnx.", common=True
    )
    precision: Literal["fp32", "int8"] = setting("fp32", "The export's precision.", common=True)
    max_drop: float = setting(0.01, "How much of the validation metric int8 may lose.", 0, 1)

    def unused(self) -> Reasons:
        return {} if self.precision == "int8" else {"max_drop": "it limits what precision=int8 may lose"}


@dataclass
class ExportCommand(Export):
    format: Literal["onnx", "tflite", "tflite_micro", "birdnet"] | None = setting(  # type: ignore[assignment]
        None,
        "By default the output's suffix. tflite_micro adds a C array; birdnet takes the place of BirdNET's own file.",
        common=True,
    )
    names: str | None = setting(None, "For format=birdnet: a file with lines such as `Parus major_Great Tit`.")

    def unused(self) -> Reasons:
        if self.format == "birdnet":
            return super().unused() | dict.fromkeys(["precision", "data"], "format=birdnet is written in float")
        return super().unused() | {"names": "it is for format=birdnet"}


@dataclass
class Training(Export):
    """For run, train, compress, inspect, baselines and probes, so that one experiment serves them all."""

    checkpoint: str | None = setting(None, "The zoo entry, model file or output folder to start from.", common=True)
    model: Model | None = setting(None, "The model to build.", variants=model_schemas)
    trainer: Trainer = setting(Trainer(), "Arguments of Lightning's Trainer.")
    optimizer: Optimizer = setting(Optimizer(), "The optimizer of the training.")
    loss: Literal["default", "squared_tanh"] = setting("default", "Cross-entropy, or classic squared error on tanh.")
    keep_best: bool = setting(False, "End with the weights that validated best, and not the last.")
    search: Search = setting(Search(), "The search for a learning rate.")
    seed: int = setting(0, "Seed of the first weights, the batches and dropout.", 0, 2**32 - 1)
    resume: bool = setting(False, "Carry on with the unfinished run in the output folder.")
    false_alarms_per_hour: float | None = setting(None, "Set each class's threshold for this rate, not the best F1.", 0)
    generated_recordings: int = setting(0, "Without data.root, train on this many recordings of generated calls.", 0)
    budget: Budget = setting(Budget(), "What the compressed model may cost.")
    compression: Compression = setting(Compression(), "How it is compressed.")
    ensemble: list[str] | str = setting([], "Further teachers, such as the same training with other seeds.")

    @property
    def limits(self) -> Limits:
        return self.budget if self.budget.is_set else self.compression.default_budget


@dataclass
class Distill(Training):
    teacher: Teacher = setting(Teacher(), "The model to learn from.")

    def unused(self) -> Reasons:
        return super().unused() | ({} if self.teacher.live else {"ensemble": "it needs teacher.live=true"})


@dataclass
class Evaluate(DataCommand):
    output: str | None = setting(None, "A JSON file for the figures.", common=True)
    false_alarms_per_hour: float | None = changed_default(Training, "false_alarms_per_hour", None)
    min_precision: float | None = setting(
        None, "Set each class's threshold where a detection is this likely to be right.", 0.01, 0.999
    )
    save_model: str | None = setting(None, "Write a copy of the model, with thresholds chosen on this data.")

    def unused(self) -> Reasons:
        return {"false_alarms_per_hour": "min_precision sets the thresholds"} if self.min_precision else {}


@dataclass
class Predict(ModelCommand):
    input: str | None = setting(None, "A file, a folder, or - for live sound on standard input.", common=True)
    format: Literal["csv", "raven", "audacity", "yolo"] = setting(
        "csv", "The output's format: raven and audacity are for sound, yolo for boxes.", common=True
    )
    classes: list[str] | str | None = setting(None, "The classes to report: a list, or a file with one on each line.")
    names: str | None = setting(None, "A file with lines such as `Parus major_Great Tit`, to report common names.")
    threshold: float | None = setting(None, "In place of the model's own. 0 writes every score.", 0, 1, common=True)
    threads: int | None = setting(None, "Threads to use. By default, one for each core.", 1, 1024)
    parts: int | None = setting(None, "Split the files into this many jobs for Hydra's launcher.", 1, 10_000)
    part: int | None = setting(None, "Score only this one of the parts, from 0, and leave it to be merged.", 0)
    overlap_s: float | None = setting(None, "Sound: seconds by which windows overlap. By default, the model's own.", 0)
    merge: bool = setting(False, "Sound: join a label's detections that touch.")
    channel: int | None = setting(None, "Sound: the channel to use, from 1. By default, their average.", 1)
    raw_rate: int | None = setting(None, "Live sound: the rate of 16-bit mono that has no header.", 1)
    min_duration_s: float = setting(0, "Live sound: report a label once it has lasted this long.", 0)
    cooldown_s: float = setting(0, "Live sound: seconds before the same label is reported again.", 0)
    patience_s: float = setting(5, "Live sound: seconds before a stalled or flat signal is reported.", 0.1)
    every_s: float | None = setting(None, "Video: seconds between the frames to analyse. By default, all.", 0.001)
    interval_s: float = setting(60, "Detectors: length of the intervals in which animals are counted.", 0.001)
    pictures: str | None = setting(None, "Detectors: a folder for pictures with the boxes drawn.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.part is not None and self.part >= (self.parts or 0):
            raise InvalidValue(f"part={self.part} counts from 0, so it needs parts={self.part + 1} or more")

    def unused(self) -> Reasons:
        return {"parts": "live sound cannot be split"} if self.input == "-" else {}


@dataclass
class DetectionsCommand(Command):
    input: list[str] | str | None = setting(None, "The CSV that predict wrote for sound, or a list.", common=True)
    classes: list[str] | str | None = changed_default(Predict, "classes", None)
    threshold: float = setting(0, "Leave out detections that score less.", 0, 1)


@dataclass
class Clips(DetectionsCommand):
    pick: Literal["unsure", "best", "spread"] = setting(
        "unsure", "The scores nearest to 0.5, the highest, or a sample across them all.", common=True
    )
    count: int = setting(20, "Clips for each class.", 1, common=True)
    context_s: float = setting(1, "Seconds of sound before and after the detection.", 0, 30)
    channel: int | None = changed_default(Predict, "channel", None)
    reviewed: str | None = setting(None, "A folder of earlier clips, which are not cut again.")


@dataclass
class Summary(DetectionsCommand):
    site: int | str | None = setting(
        None, "The folder level, or a pattern in the file name, that gives a recording's site.", common=True
    )
    shift_h: float = setting(0, "Hours to add to the recorders' clocks, such as from UTC to local time.", -24, 24)


@dataclass
class Benchmark(ModelCommand):
    checkpoint: str | None = setting(None, "A zoo entry, a model file, an export or a folder of probes.", common=True)
    output: str | None = setting(None, "A JSON file for the figures.", common=True)
    threads: int = setting(1, "Threads for each call.", 1, 1024)


@dataclass
class Frames(Command):
    input: str | None = setting(None, "A video, or a folder of them.", common=True)
    every_s: float = setting(10, "Seconds between the frames to save.", 0.001, common=True)


class CommandSpec(NamedTuple):
    schema: type[Command]
    required: tuple[str, ...] = ()


COMMANDS = {
    "run": CommandSpec(Training, ("output",)),
    "inspect": CommandSpec(Training),
    "frames": CommandSpec(Frames, ("input", "output")),
    "train": CommandSpec(Training, ("output",)),
    "distill": CommandSpec(Distill, ("output",)),
    "compress": CommandSpec(Training, ("checkpoint", "output")),
    "export": CommandSpec(ExportCommand, ("checkpoint", "output")),
    "predict": CommandSpec(Predict, ("checkpoint", "input")),
    "summary": CommandSpec(Summary, ("input", "output")),
    "clips": CommandSpec(Clips, ("input", "output")),
    "evaluate": CommandSpec(Evaluate, ("checkpoint",)),
    "benchmark": CommandSpec(Benchmark, ("checkpoint",)),
    "probes": CommandSpec(Training, ("checkpoint", "output")),
    "baselines": CommandSpec(Training),
}
