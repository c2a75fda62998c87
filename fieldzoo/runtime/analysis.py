"""The run-time half of a task: from one file or array, through a model, to records."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fieldzoo.configs.commands import Predict
from fieldzoo.runtime.decisions import passing
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import existing
from fieldzoo.runtime.gaps import describe_gaps
from fieldzoo.runtime.inventory import Inventory, Kind
from fieldzoo.runtime.labels import chosen_classes, common_names

if TYPE_CHECKING:
    from fieldzoo.runtime.predictor import Predictor
    from fieldzoo.runtime.results import Results

log = logging.getLogger(__name__)
BATCH = 8  # larger batches cost memory and gain no speed on a CPU
DEFAULTS = Predict()
COMMON_SETTINGS = {"checkpoint", "input", "output", "overwrite", "origin", "threshold", "classes", "names"}
COMMON_SETTINGS |= {"threads", "parts", "part"}
Summary = dict[str, Any]
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def batched(items: Iterable[Any], size: int = BATCH) -> Iterator[list[Any]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def empty_summary(problem: str = "") -> Summary:
    """The account of one file. `analysed` counts samples, frames or rows, and `gaps` are in seconds."""
    return {"analysed": 0, "flat": 0, "gaps": [], "problem": problem, "failed": False}


def accounted(stream: Iterable[Any], summary: Summary) -> Iterator[Any]:
    """Pass a stream on, and note its gaps. An error ends it, so that what came before is scored to its end."""
    try:
        yield from stream
    except FieldzooError as error:
        summary.update(problem=str(error), failed=True)
    summary["gaps"] = getattr(stream, "gaps", [])
    summary["problem"] = summary["problem"] or describe_gaps(summary["gaps"])


class Analysis:
    """A subclass for each task. This one is that of a custom module, which takes only batches."""

    kind: ClassVar[Kind | None] = None  # of the files that it takes
    columns: ClassVar[tuple[str, ...]] = ()  # of its records
    formats: ClassVar[tuple[str, ...]] = ("csv",)
    own_settings: ClassVar[tuple[str, ...]] = ()  # those of `predict` that it uses, beside the common ones

    def __init__(self, model: "Predictor", settings: Predict = DEFAULTS, sample_rate: int | None = None) -> None:
        """`sample_rate` is that of sound that is given as an array."""
        self.model, self.info, self.settings, self.sample_rate = model, model.info, settings, sample_rate
        # What each class that is reported is called.
        self.names = common_names(settings.names, chosen_classes(settings.classes, model.labels))

    def why_unused(self, name: str) -> str | None:
        """The reason, if a setting of `predict` would have no effect."""
        is_used = name in (*COMMON_SETTINGS, *self.own_settings)
        is_used |= name == "format" and self.settings.format in self.formats
        return None if is_used else f"it is not for {self.info.task.replace('_', ' ')} models"

    def refuse_unused_settings(self) -> None:
        for name, default in vars(DEFAULTS).items():
            if getattr(self.settings, name) != default and (reason := self.why_unused(name)):
                raise FieldzooError(f"{name}= would have no effect: {reason}")

    def take_files(self, source: str | Path) -> tuple[list[Path], Inventory]:
        """The files below `source` that the model can take, and the account of all. The rest are reported."""
        kind, account = self._kind(), Inventory(existing(source))
        if not (files := account.take(kind)):
            problems = "".join(f"; {file}: {problem}" for file, problem in list(account.problems.items())[:3])
            raise FieldzooError(f"{source} holds no {kind.name} ({', '.join(sorted(kind.suffixes))}){problems}")
        for message in account.messages(f"not {kind.name}"):
            log.warning(message)
        return files, account

    def _kind(self) -> Kind:
        if not self.kind:
            raise FieldzooError("this model was made from a custom module: call its infer() with a batch")
        return self.kind

    def sources(self, source: Any) -> list[tuple[str, Any]]:
        """Pair each file below `source` with its name. An array has no name."""
        self._kind()
        paths = source if isinstance(source, list | tuple) else [source]
        if not all(isinstance(path, str | Path) for path in paths):
            return [("", source)]
        found = []
        for path in paths:
            files, account = self.take_files(path)
            found += files
            for file, problem in account.problems.items():
                log.warning(f"{file}: {problem}")
        return [(str(file), file) for file in found]

    def inputs(self, source: Any) -> Iterable[np.ndarray]:
        """Each example in a file or an array, as the graph takes it."""
        raise NotImplementedError

    def blocks(self, source: Any, summary: Summary, spread: Map = map) -> Iterator[np.ndarray]:
        """Score a file or an array, and keep its account in `summary`. `spread` may use several threads."""
        raise NotImplementedError

    def records(self, name: str, blocks: Iterable[np.ndarray]) -> Iterable[Any]:
        raise NotImplementedError

    def passing(self, scores: np.ndarray) -> Iterator[tuple[int, str, float]]:
        """The row, name and score of each detection among `[rows, classes]` that is reported."""
        for row, label, score in passing(scores, self.info, self.settings.threshold):
            if label in self.names:
                yield row, self.names[label], score

    def results_class(self) -> type["Results"]:
        """What writes the files of the `predict` command."""
        from fieldzoo.runtime.results import Results

        return Results

    def live_records(self) -> Iterator[Any]:
        """The records of standard input, as they happen."""
        raise FieldzooError("input=- is for sound models")

    def caveats(self) -> list[str]:
        return []

    def describe_input(self) -> str:
        return f"an array of the shape {self.info.input_shape}"

    def speed_figures(self, latency_ms: float) -> dict[str, float]:
        """What the time for one input means in the task's own terms."""
        return {}

    def probe_inputs(self) -> np.ndarray:
        """A batch that exercises the graph when there is no data."""
        return np.random.default_rng(0).normal(size=(4, *self.info.input_shape)).astype(np.float32)
