"""How a section of settings is declared, and how plain values become one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from fieldzoo.runtime.errors import FieldzooError, check_choice, check_range, suggestion

SWITCHES = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", list: "a list", dict: "a map"}
Reasons = dict[str, str]  # for each setting or section that has no effect, why


def setting(default: Any, doc: str, low: float | None = None, high: float = float("inf"), **marks: Any) -> Any:
    """Declare a field with its sentence for `--help`, and the range of a number.

    Marks: `common` puts it first in `--help`. `role` is what a data setting serves. `variants` is a function that
    lists the schemas of a section, among which the value of their first field chooses.
    """
    return field(default_factory=lambda: deepcopy(default), metadata={"doc": doc, "low": low, "high": high, **marks})


class InvalidValue(FieldzooError):
    """Its message begins with the setting's name, to which the sections above add theirs."""


def _fitted(value: Any, kind: Any) -> Any:
    """The value as that kind, where it can mean only one thing. Otherwise a TypeError."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for option in sorted(arguments, key=lambda option: option is not type(value)):
            try:
                return _fitted(value, option)
            except TypeError:
                continue
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is list:
        if isinstance(value, list):
            return [_fitted(member, arguments[0]) for member in value]
    elif kind is bool:
        if str(value).lower() in SWITCHES:
            return SWITCHES[str(value).lower()]
    elif kind in (int, float):
        if isinstance(value, Real) and not isinstance(value, bool) and (kind is float or value % 1 == 0):
            return int(value) if kind is int or isinstance(value, Integral) else float(value)  # type: ignore[call-overload]
    elif kind is str and type(value) in (int, float):  # a column or a class may be called 2024
        return str(value)
    elif kind is Any or isinstance(value, origin or kind):
        return value
    raise TypeError


def _options(kind: Any) -> Iterator[Any]:
    """The kinds and the literal values that a type allows."""
    if get_origin(kind) in (Union, UnionType, Literal):
        for option in get_args(kind):
            yield from _options(option)
    elif kind is not type(None):
        yield kind


def choices_of(kind: Any) -> list[str]:
    options = [member for option in _options(kind) for member in _options(*get_args(option)[:1] or [option])]
    return [option for option in options if isinstance(option, str)]


def _checked(name: str, value: Any, spec: Field[Any]) -> Any:
    try:
        value = _fitted(value, spec.type)
    except TypeError:
        choices = choices_of(spec.type)
        kinds = [KINDS[kind] for option in _options(spec.type) if (kind := get_origin(option) or option) in KINDS]
        wrong = next((word for word in value if word not in choices), value) if isinstance(value, list) else value
        hint = suggestion(wrong, [*choices, *["true", "false"] * (KINDS[bool] in kinds)])
        allowed = " or ".join([*kinds, *[f"one of {', '.join(choices)}"] * bool(choices)]) or "a section of settings"
        raise FieldzooError(f"{name}={'null' if value is None else value} must be {allowed}{hint}") from None
    for number in value if isinstance(value, list) else [value]:
        if spec.metadata["low"] is not None and type(number) in (int, float):
            check_range(name, number, spec.metadata["low"], spec.metadata["high"], int in _options(spec.type))
    return value


@dataclass
class Section:
    """A group of settings. Making one checks the type and range of each."""

    def __post_init__(self) -> None:
        try:
            for name, spec in settings_of(self).items():
                setattr(self, name, _checked(name, getattr(self, name), spec))
        except FieldzooError as error:
            raise InvalidValue(str(error)) from None

    def unused(self) -> Reasons:
        """The settings that the others of this section leave without effect."""
        return {}


@dataclass
class OpenSection(Section):
    """It also takes settings that it does not declare, and passes them on."""

    others: dict[str, Any] = field(default_factory=dict, kw_only=True)


AnySection = TypeVar("AnySection", bound=Section)


def settings_of(section: Section | type[Section]) -> dict[str, Field[Any]]:
    return {spec.name: spec for spec in fields(section) if "doc" in spec.metadata}


def changed_default(schema: type[Section], name: str, default: Any) -> Any:
    """Declare a field of `schema` again, with another default."""
    return setting(default, **settings_of(schema)[name].metadata)


def as_dict(section: Section) -> dict[str, Any]:
    values = {name: getattr(section, name) for name in settings_of(section)} | getattr(section, "others", {})
    return {name: as_dict(value) if isinstance(value, Section) else deepcopy(value) for name, value in values.items()}


def walk(section: Section, prefix: str = "") -> Iterator[tuple[str, Any, Field[Any]]]:
    """Yield the dotted name, the value and the declaration of everything in a section, inner sections included."""
    for name, spec in settings_of(section).items():
        yield prefix + name, (value := getattr(section, name)), spec
        if isinstance(value, Section):
            yield from walk(value, f"{prefix}{name}.")


def _variant(key: str, default: Section | None, spec: Field[Any], values: Mapping[str, Any]) -> Section | None:
    """The defaults of the schema that a section's values choose."""
    variants: Callable[[], list[type[Section]]] | None = spec.metadata.get("variants")
    if not variants:
        return default
    candidates = [schema() for schema in variants()]
    if (tag := next(iter(settings_of(candidates[0])))) not in values:
        return default or candidates[0]
    by_tag = {getattr(candidate, tag): candidate for candidate in candidates}
    check_choice(f"{key}.{tag}", values[tag], by_tag)
    return by_tag[values[tag]]


def defaults_for(default: AnySection, values: Mapping[str, Any], prefix: str = "") -> AnySection:
    """`default`, with the schemas that `values` choose for its inner sections."""
    inner = {}
    for name, spec in settings_of(default).items():
        if isinstance(own := values.get(name), Mapping):
            section = _variant(prefix + name, getattr(default, name), spec, own)
            if isinstance(section, Section):
                inner[name] = defaults_for(section, own, f"{prefix}{name}.")
    return replace(default, **inner)


def parse(default: AnySection, values: Mapping[str, Any], groups: Sequence[str] = ()) -> AnySection:
    """`default` with the values laid over it. An unknown name is refused with the nearest setting or group."""
    default = defaults_for(default, values)
    known = [*groups, *(key for key, _, _ in walk(default))]

    def laid_over(section: AnySection, values: Mapping[str, Any], prefix: str) -> AnySection:
        changes: dict[str, Any] = {}
        for name, value in values.items():
            if name in settings_of(section):
                is_inner = isinstance(inner := getattr(section, name), Section) and isinstance(value, Mapping)
                changes[name] = laid_over(inner, value, f"{prefix}{name}.") if is_inner else value
            elif isinstance(section, OpenSection):
                changes.setdefault("others", dict(section.others))[name] = value
            else:
                key = f"{prefix}{name}"
                while isinstance(value, Mapping) and value:
                    name, value = next(iter(value.items()))
                    key += f".{name}"
                same_ending = [other for other in known if other.endswith(f".{name}")]
                hint = suggestion(key, same_ending, cutoff=0) or suggestion(key, known) or "; --help lists them"
                raise FieldzooError(f"there is no setting '{key}'{hint}")
        try:
            return replace(section, **changes)
        except InvalidValue as error:
            raise FieldzooError(f"{prefix}{error}") from None

    return laid_over(default, values, "")
