"""Networks by name. A model file holds only that name, and can make no code run that is not installed for it."""

import inspect
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any, TypeVar

from torch import nn

from fieldzoo.runtime.errors import FieldzooError, suggestion, truncated_list

ENTRY_POINTS = "fieldzoo.networks"
# Arguments that only choose the first weights. A model file does not keep them.
INITIALISATION = {"pretrained": False, "weights": None}
Builder = Callable[..., nn.Module]
AnyBuilder = TypeVar("AnyBuilder", bound=Builder)
_BUILDERS: dict[str, Builder] = {}


def register_network(name: str) -> Callable[[AnyBuilder], AnyBuilder]:
    """Decorate an `nn.Module` class, or a function that returns one, so that `model.network.kind=NAME` builds it.

    It is called with `inputs` (planes or features) and `classes`, with those settings of `model` that its other
    parameters name, and with any further keys of `model.network`.
    """

    def register(builder: AnyBuilder) -> AnyBuilder:
        if (earlier := _BUILDERS.get(name, builder)).__module__ != builder.__module__:
            raise FieldzooError(f"{earlier.__module__} has registered a network named {name} already")
        _BUILDERS[name] = builder
        return builder

    return register


def builder_of(kind: str) -> Builder:
    import fieldzoo.zoo.networks  # noqa: F401 (ours register as they are imported)

    if kind not in _BUILDERS:
        installed = entry_points(group=ENTRY_POINTS)
        if kind not in installed.names:
            known = sorted({*_BUILDERS, *installed.names})
            raise FieldzooError(
                f"the network {kind} is not one of: {truncated_list(known, 20)}. Install or import the package that "
                f"registers it{suggestion(kind, known)}"
            )
        _BUILDERS[kind] = installed[kind].load()
    return _BUILDERS[kind]


def parameters_of(kind: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(builder_of(kind)).parameters)


def describe_network(kind: str, offered: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`ModelInfo.network`, but for its `inputs` and `classes`.

    The builder gets all that is `given`, and what it has a parameter for of what is `offered`.
    """
    parameters = parameters_of(kind)
    named = {
        name: spec for name, spec in parameters.items() if spec.kind not in (spec.VAR_KEYWORD, spec.VAR_POSITIONAL)
    }
    own = named.keys() - {"inputs", "classes", *INITIALISATION}
    if all(spec.kind != spec.VAR_KEYWORD for spec in parameters.values()):
        for name in given.keys() - own:
            raise FieldzooError(f"the network {kind} has no argument model.network.{name}{suggestion(name, own)}")
    arguments = {name: value for name, value in offered.items() if name in own} | dict(given)
    for name in sorted(own - arguments.keys()):
        if named[name].default is inspect.Parameter.empty:
            raise FieldzooError(f"the network {kind} needs model.network.{name}=...")
    return {"kind": kind, **arguments}


def build_network(description: Mapping[str, Any], pretrained: bool = False, weights: str | None = None) -> nn.Module:
    """`description` is `ModelInfo.network`. `weights` is a file of first weights, in the network's own format."""
    arguments = {name: value for name, value in description.items() if name not in INITIALISATION}
    parameters = parameters_of(kind := arguments.pop("kind"))
    first = {
        name: value for name, value in {"pretrained": pretrained, "weights": weights}.items() if name in parameters
    }
    return builder_of(kind)(**arguments, **first)
