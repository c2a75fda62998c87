"""The table of tasks. No other code lists them, or asks which one it has."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

Part = Literal["analysis", "data_settings", "datamodule", "model", "module", "outcome", "baseline_features", "course"]


@cache
def _imported(name: str) -> Any:
    return resolve_name(f"fieldzoo.{name}")


@dataclass(frozen=True)
class Task:
    """Parts are named as `module:attribute` and imported on first use, because a device has no torch."""

    name: str
    tensor_names: tuple[str, ...]  # of an export's input, then of its outputs
    analysis: str  # from users' files to records, at run time
    model: str = "zoo.classifier:Classifier"
    module: str = "training.classifier:ClassifierModule"
    data_settings: str | None = None
    model_settings: tuple[str, ...] = ()  # the families of models that suit it
    datamodule: str | None = None
    outcome: str = "evaluation.classification:ExampleOutcome"  # its metrics
    baseline_features: str | None = None  # for the classic classifiers
    course: str | None = None  # how a teacher's stored outputs become training data

    def load(self, part: Part) -> Any:
        """None for a part that the task lacks."""
        return (name := getattr(self, part)) and _imported(name)

    def model_families(self) -> list[Any]:
        return list(map(_imported, self.model_settings))


_TASKS = [
    Task(
        "sound",
        tensor_names=("waveform", "probabilities"),
        analysis="runtime.sound.analysis:SoundAnalysis",
        data_settings="configs.sound:SoundData",
        model_settings=("configs.sound:SpectrogramCNN", "configs.sound:SoundMLP", "configs.sound:FrozenMLP"),
        datamodule="datamodules.sound.datamodule:SoundDataModule",
        outcome="evaluation.sound:SoundOutcome",
        baseline_features="zoo.frontends.features:baseline_statistics",
        course="compression.distillation.sound:SoundCourse",
    ),
    Task(
        "table",
        tensor_names=("features", "probabilities"),
        analysis="runtime.tables.analysis:TableAnalysis",
        data_settings="configs.tables:TableData",
        model_settings=("configs.tables:MLP",),
        datamodule="datamodules.tables.datamodule:TableDataModule",
        baseline_features="zoo.frontends.features:unchanged",
    ),
    Task(
        "detection",
        tensor_names=("images", "boxes", "scores"),
        analysis="runtime.images.detection:DetectionAnalysis",
        model="zoo.detector:Detector",
        module="training.detector:DetectorModule",
        data_settings="configs.detection:DetectionData",
        model_settings=("configs.detection:DetectorNetwork",),
        datamodule="datamodules.images.detection:DetectionDataModule",
        outcome="evaluation.detection:DetectionOutcome",
        course="compression.distillation.images:BoxCourse",
    ),
    Task(
        "image_classes",
        tensor_names=("images", "probabilities"),
        analysis="runtime.images.classes:ImageClassAnalysis",
        data_settings="configs.image_classes:ImageClassData",
        model_settings=("configs.image_classes:ImageCNN",),
        datamodule="datamodules.images.classes:ImageClassDataModule",
        course="compression.distillation.images:ImageClassCourse",
    ),
    # A user's own module, compressed by `compression.compress`. It comes with no data.
    Task(
        "custom",
        tensor_names=("input",),
        analysis="runtime.analysis:Analysis",
        model="zoo.model:ZooModel",
        module="training.module:TrainingModule",
    ),
]
TASKS = {task.name: task for task in _TASKS}
