"""What a model file or an export says about itself."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fieldzoo.runtime.errors import FieldzooError, check_choice
from fieldzoo.runtime.migration import migrated
from fieldzoo.tasks import TASKS

FORMAT_VERSION = 2
METADATA_KEY = "fieldzoo"
# Needed to rebuild or retrain a network. They stay out of exports, which are handed around.
MODEL_FILE_ONLY = ("network", "shape", "recipe", "split", "provenance", "for_micro")


@dataclass
class ModelInfo:
    task: str  # a key of `fieldzoo.tasks.TASKS`
    architecture: str
    labels: list[str]
    thresholds: list[float] = field(default_factory=list)
    multilabel: bool = False  # independent scores, where otherwise the classes exclude each other
    has_background: bool = False  # whether it has learnt what the absence of every class is like
    input_shape: list[int] = field(default_factory=list)  # without the batch
    sample_rate: int = 0
    window_samples: int = 0
    hop_samples: int = 0
    segmenter: str = "windows"
    band_hz: list[float] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    precision: str = "fp32"
    parameters: int = 0
    macs: int = 0
    licences: list[str] = field(default_factory=list)  # of the teachers and entries that it has learnt from
    frontend: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)  # how data sets are read; never a path
    metrics: dict[str, Any] = field(default_factory=dict)
    network: dict[str, Any] = field(default_factory=dict)
    shape: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    split: dict[str, list[str]] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    for_micro: bool = False  # whether a TFLite export gets the form of the spectrum that needs little RAM
    graph_mutes_flat_input: bool = True  # otherwise the runtime must do it for an export

    @property
    def scores_frames(self) -> bool:
        """Whether the network gives logits for each frame, which are then pooled over the window."""
        return bool(self.network.get("pooling") == "frames")

    @property
    def abstains(self) -> bool:
        """Whether the classes exclude each other, and what their scores leave of one is the score of "none"."""
        return self.has_background and not self.multilabel

    @property
    def default_threshold(self) -> float:
        """Where classes exclude each other, the best one counts whatever its score."""
        return 0.5 if self.multilabel else 0.0

    @property
    def mutes_flat_input(self) -> bool:
        """A flat signal holds no call, but its blank spectrum can set a network off."""
        return bool(self.window_samples) and (self.multilabel or self.has_background)

    def inherit_licences(self, teacher: "ModelInfo") -> None:
        self.licences = list(dict.fromkeys([*self.licences, *teacher.licences]))

    def to_json(self, for_export: bool = False) -> str:
        values = asdict(self) | {"format_version": FORMAT_VERSION}
        del values["graph_mutes_flat_input"]
        return json.dumps({k: v for k, v in values.items() if not (for_export and k in MODEL_FILE_ONLY)})

    @classmethod
    def from_json(cls, text: str | bytes | None, path: Path) -> "ModelInfo":
        if not text:
            raise FieldzooError(f"{path} was not made by fieldzoo: it has no '{METADATA_KEY}' metadata")
        try:
            values = json.loads(text)
            if (version := values["format_version"]) > FORMAT_VERSION:
                raise FieldzooError(f"{path} has the newer format version {version}: upgrade fieldzoo")
            check_choice(f"{path}: task", values["task"], TASKS)
            return cls(**migrated(values))
        except (ValueError, TypeError, KeyError) as error:
            raise FieldzooError(f"{path} has damaged metadata: {error}") from error


def read_model_info(path: Path) -> ModelInfo:
    """Read a model file's metadata, and none of its weights."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return ModelInfo.from_json((file.metadata() or {}).get(METADATA_KEY), path)
    except SafetensorError as error:
        raise FieldzooError(f"{path} is truncated or is not a fieldzoo model file ({error})") from error
