"""Fit a user's module and loader to the one form that compression knows: a batch in, tensors out."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor, nn

from fieldzoo.compression.inputs import Inputs, joined, tensors_in
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.zoo.model import evaluating
from fieldzoo.zoo.shape import NORMS

TARGET_KEYS = ("labels", "label", "targets", "target", "y")
MOST_HELD_OUT, HELD_OUT_ONE_IN = 64, 8
NO_BATCHES = "the loader gave no batches; it must be one that can be iterated more than once"
Reading = tuple[tuple[Any, ...], dict[str, Any], Any]  # of a batch: arguments, keywords and targets


class Adapter(nn.Module):
    """It returns the module's one float tensor, or a tuple of them."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        if hasattr(module, "distillation_points"):
            self.distillation_points = [f"module.{name}" for name in module.distillation_points]  # type: ignore[union-attr]

    def train(self, mode: bool = True) -> Self:
        """Only BatchNorm trains: dropout would blur the imitation, and some modules give other outputs in training."""
        self.training = mode
        for part in self.module.modules():
            part.training = mode and isinstance(part, (*NORMS, nn.RNNBase))
        return self

    def forward(self, inputs: Tensor | Inputs) -> Any:
        result = (
            self.module(*inputs.arguments, **inputs.keywords) if isinstance(inputs, Inputs) else self.module(inputs)
        )
        if not (outputs := [tensor for tensor in tensors_in(result) if tensor.is_floating_point()]):
            raise FieldzooError(f"it returns {type(result).__name__}, with no float tensor")
        return tuple(outputs) if outputs[1:] else outputs[0]


def _readings(batch: Any, parameters: set[str]) -> Iterator[Reading]:
    """What a batch may mean, the likeliest first."""
    if isinstance(batch, Mapping):
        targets = next((batch[key] for key in TARGET_KEYS if key in batch), None)
        rest = {key: value for key, value in batch.items() if key not in TARGET_KEYS and tensors_in(value)}
        yield (), {key: value for key, value in rest.items() if key in parameters}, targets
        yield (), {key: value for key, value in batch.items() if key in parameters}, None
        yield tuple(rest.values()), {}, targets
        yield (dict(batch),), {}, targets
    elif isinstance(batch, list | tuple):
        for count in [len(batch) - 1, len(batch), *range(len(batch) - 2, 0, -1)]:
            targets = batch[count] if count < len(batch) else None
            yield tuple(batch[:count]), {}, targets
            if count == 1 and isinstance(batch[0], list | tuple):
                yield tuple(batch[0]), {}, targets
            elif count == 1 and isinstance(batch[0], Mapping):
                yield from ((*inner[:2], targets) for inner in _readings(batch[0], parameters))
        yield (batch,), {}, None
    else:
        yield (batch,), {}, None


def _as_inputs(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    is_plain = len(arguments) == 1 and isinstance(arguments[0], Tensor) and not keywords
    return (arguments[0] if is_plain else Inputs(arguments, keywords)).to("cpu")


class Feed:
    """A loader's batches as `(inputs, targets)`, without end, and without the examples that it holds out."""

    def __init__(self, loader: Iterable[Any], network: nn.Module) -> None:
        self._loader, own = loader, network.module if isinstance(network, Adapter) else network
        self._parameters = set(inspect.signature(own.forward).parameters) - set(TARGET_KEYS[:4])
        batches = iter(loader)
        if (first := next(batches, None)) is None:
            raise FieldzooError(NO_BATCHES)
        self._reading = self._working_reading(first, network)
        seen = [self._read(first)]
        while sum(len(inputs) for inputs, _ in seen) < MOST_HELD_OUT * HELD_OUT_ONE_IN and (
            more := [*islice(batches, 1)]
        ):
            seen.append(self._read(more[0]))
        self.sample, self.targets = seen[0]
        examples = joined([inputs for inputs, _ in seen])
        self.held_out = joined([examples[: max(2, min(MOST_HELD_OUT, len(examples) // HELD_OUT_ONE_IN))]])
        self.calibration = joined([examples[len(self.held_out) :][: 2 * MOST_HELD_OUT]])
        keys = [key for inputs, _ in seen for key in self._keys(inputs)]
        self._held = set(keys[: len(self.held_out)])
        if len(set(keys) - self._held) < 2:
            self._held, self.calibration = set(), examples

    def _working_reading(self, batch: Any, network: nn.Module) -> int:
        first_error = None
        for number, (arguments, keywords, _) in enumerate(_readings(batch, self._parameters)):
            if not tensors_in((arguments, keywords)):
                continue
            try:
                with evaluating(network):
                    network(_as_inputs(arguments, keywords)[:2])
                return number
            except Exception as error:  # it is the user's own code
                first_error = first_error or error
        raise FieldzooError(f"the module does not take the loader's batches: {first_error or 'they hold no tensor'}")

    def _read(self, batch: Any) -> tuple[Any, Any]:
        arguments, keywords, targets = next(islice(_readings(batch, self._parameters), self._reading, None))
        return _as_inputs(arguments, keywords), targets

    @staticmethod
    def _keys(inputs: Any) -> list[int]:
        """By which an example is known again, in whatever order it comes."""
        rows = [tensor for tensor in tensors_in(inputs) if tensor.shape[:1] == (len(inputs),)]
        return [hash(tuple(t[row].double().numpy(force=True).tobytes() for t in rows)) for row in range(len(inputs))]

    @property
    def holds_out(self) -> bool:
        """Not if the examples are too few, or their targets cannot be divided."""
        return bool(self._held)

    def _one_pass(self, with_targets: bool) -> Iterator[tuple[Any, Any]]:
        for inputs, targets in map(self._read, self._loader):
            targets = targets if with_targets else None
            if targets is not None and not (isinstance(targets, Tensor) and targets.shape[:1] == (len(inputs),)):
                self._held = set()
                yield inputs, targets
            elif (kept := torch.tensor([key not in self._held for key in self._keys(inputs)])).any():
                yield inputs[kept], None if targets is None else targets.cpu()[kept]

    def batches(self, with_targets: bool) -> Iterator[tuple[Any, Any]]:
        """A lone example waits for the next batch, since BatchNorm cannot train on it."""
        lone = None
        while True:
            inputs = None
            for inputs, targets in self._one_pass(with_targets):
                if lone:
                    yield joined([lone[0], inputs]), None if targets is None else joined([lone[1], targets])
                    lone = None
                elif len(inputs) == 1 and (targets is None or self.holds_out):
                    lone = inputs, targets
                else:
                    yield inputs, targets
            if inputs is None:
                raise FieldzooError(NO_BATCHES)
