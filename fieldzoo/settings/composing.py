"""Compose a command's settings: defaults < checkpoint < experiment < overrides."""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from omegaconf import OmegaConf

from fieldzoo.configs.commands import COMMANDS, Command, DataCommand, Origin, Training
from fieldzoo.configs.schema import Reasons, as_dict, defaults_for, parse, walk
from fieldzoo.configs.sound import FrozenMLP
from fieldzoo.runtime.entries import locate
from fieldzoo.runtime.errors import FieldzooError, suggestion
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.settings import inheritance, unused
from fieldzoo.settings.merging import Merged, OwnConfigs, literal, merge, plain_errors, written_keys
from fieldzoo.settings.overrides import GROUPS, PATHS, as_recorded, for_hydra, key_of
from fieldzoo.tasks import TASKS

NO_CONFIGS = OwnConfigs()
NOT_REPEATED = ("output", "resume", "overwrite")


@dataclass
class Composition:
    command: str
    settings: Any
    overrides: Sequence[str]
    written: list[str]  # the settings in the user's own files
    source: ModelInfo | None  # the checkpoint's
    is_sweep: bool  # a config file has turned Hydra's multirun mode on

    @property
    def typed(self) -> list[str]:
        return list(map(key_of, self.overrides))

    def _without_effect(self) -> Reasons:
        values = {key: (value, spec.metadata.get("role")) for key, value, spec in walk(self.settings)}
        reasons = unused.without_effect(self.settings, self.source)
        return {key: why for key, why in reasons.items() if key in values and not unused.asks_for_nothing(*values[key])}

    def unused(self) -> Reasons:
        return unused.for_other_commands(self.command, self.settings) | self._without_effect()

    def as_yaml(self) -> str:
        """All that the command will use, with absolute paths."""
        reasons = self.unused()

        def located(key: str, value: Any) -> Any:
            if isinstance(value, list):
                return [located(key, member) for member in value]
            is_path = key in PATHS and isinstance(value, str) and (key == "output" or os.path.lexists(value))
            return os.path.abspath(value) if is_path else value  # noqa: PTH100 (it drops `..`)

        def used(values: dict[str, Any], prefix: str) -> dict[str, Any]:
            kept = {name: value for name, value in values.items() if not unused.reason_for(prefix + name, reasons)}
            return {
                name: used(value, f"{prefix}{name}.") if isinstance(value, dict) else located(prefix + name, value)
                for name, value in kept.items()
            }

        values = used(as_dict(self.settings), "")
        return OmegaConf.to_yaml(literal({key: v for key, v in values.items() if key not in ("resume", "overwrite")}))

    def recorded(self) -> str:
        """The overrides, for the record in a model file."""
        return " ".join(as_recorded(override) for override in self.overrides if key_of(override) not in NOT_REPEATED)

    def refuse_unused(self) -> None:
        typed = [key for key in self.typed if (self.command, key) != ("compress", "trainer.max_steps")]
        unused.refuse(typed, unused.for_other_commands(self.command, self.settings))
        unused.refuse([*typed, *self.written], self._without_effect())

    def checked(self) -> Any:
        """The settings, unless one that is needed is missing, or one that is given would have no effect."""
        if missing := [f"{name}=..." for name in COMMANDS[self.command].required if not getattr(self.settings, name)]:
            raise FieldzooError(f"{self.command} needs {' '.join(missing)}")
        self.refuse_unused()
        config = self.as_yaml() if isinstance(self.settings, Training) else ""
        return replace(self.settings, origin=Origin(f"fieldzoo {self.command} {self.recorded()}".strip(), config))


def _refuse_mismatch(values: dict[str, Any], source: ModelInfo | None) -> None:
    """Before the settings of one task are called unknown to another."""
    task, family = (
        section.get(tag) if isinstance(section := values.get(name), dict) else None
        for name, tag in (("data", "task"), ("model", "family"))
    )
    if source and task != source.task:
        raise FieldzooError(f"a {source.task} model cannot use {task} data")
    suited = [name for name, own in TASKS.items() if any(schema().family == family for schema in own.model_families())]
    if suited and task in TASKS and task not in suited:
        raise FieldzooError(f"this model is for {' or '.join(suited)} data, not {task}: pick another model= or data=")


def _check_trainer_arguments(names: Sequence[str]) -> None:
    from lightning import Trainer

    # The plugins and the folder are ours.
    known = {
        f"trainer.{name}" for name in inspect.signature(Trainer).parameters.keys() - {"plugins", "default_root_dir"}
    }
    for name in (name for name in names if f"trainer.{name}" not in known):
        raise FieldzooError(f"there is no setting 'trainer.{name}'{suggestion(f'trainer.{name}', known)}")


def _parsed(default: Command, merged: Merged, source: ModelInfo | None) -> Any:
    values = merged.values
    if "experiment" in values:
        raise FieldzooError("an experiment's file must begin with the line '# @package _global_'")
    _refuse_mismatch(values, source)
    if "${" in repr(values):  # a reference may be to a default, which Hydra has not seen
        with plain_errors():
            whole = OmegaConf.merge(as_dict(defaults_for(default, values)), values)
            values = OmegaConf.to_container(whole, resolve=True)  # type: ignore[assignment]
    settings = parse(default, values, GROUPS if isinstance(default, Training) else ())
    if isinstance(settings, Training) and settings.trainer.others:
        _check_trainer_arguments(list(settings.trainer.others))
    return settings


def _with_checkpoint(command: str, overrides: Sequence[str], own: OwnConfigs) -> tuple[Any, ModelInfo]:
    default, base = COMMANDS[command].schema(), own.name or "no_groups"
    alone = merge(base, overrides, own)
    source = inheritance.info_of(locate(str(_resolved(alone.values, "checkpoint"))))
    stored: dict[str, Any] = {"data": inheritance.stored_data(source)}
    if isinstance(default, Training) and "family" not in (alone.values.get("model") or {}):
        # A model that is chosen brings its own way of training.
        stored |= inheritance.stored_recipe(source, has_new_method=bool(alone.choices.get("compression")))
    settings = _parsed(default, merge(base, overrides, own, stored), source)
    idle = {key.removeprefix("data.") for key in unused.for_other_commands(command, settings)}
    if foreign := inheritance.foreign_facts(settings.data, source, {*(alone.values.get("data") or ()), *idle}):
        stored["data"] = {name: value for name, value in stored["data"].items() if name not in foreign}
        settings = _parsed(default, merge(base, overrides, own, stored), source)
    if isinstance(settings, Training) and not isinstance(settings.model, FrozenMLP):
        settings.model = None
    return settings, source


def _resolved(values: dict[str, Any], name: str) -> Any:
    with plain_errors():
        return OmegaConf.create(values).get(name)


def compose_prepared(command: str, overrides: Sequence[str], own: OwnConfigs = NO_CONFIGS) -> Composition:
    """`overrides` are in Hydra's own grammar."""
    default, typed, source = COMMANDS[command].schema(), list(map(key_of, overrides)), None
    merged = merge(base_config(command, own), overrides, own)
    if isinstance(default, DataCommand) and merged.values.get("checkpoint"):
        settings, source = _with_checkpoint(command, overrides, own)
    else:
        settings = _parsed(default, merged, None)
    if command == "compress" and "trainer.max_steps" in typed:
        settings.compression = replace(settings.compression, steps=settings.trainer.max_steps)
    return Composition(command, settings, overrides, written_keys(own, merged.choices), source, merged.is_sweep)


def base_config(command: str, own: OwnConfigs) -> str:
    return own.name or ("new_model" if issubclass(COMMANDS[command].schema, Training) else "no_groups")


def compose(command: str, *overrides: str, own: OwnConfigs = NO_CONFIGS) -> Composition:
    """`overrides` are as they are typed."""
    return compose_prepared(command, list(map(for_hydra, overrides)), own)
