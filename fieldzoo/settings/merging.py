"""The one merge, in Hydra: the checkpoint's settings, then the config groups, then the overrides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fieldzoo.runtime.errors import FieldzooError, check_choice
from fieldzoo.settings.overrides import quoted, uninterpolated

PRIMARY = "fieldzoo_job"


@dataclass(frozen=True)
class OwnConfigs:
    """Where a user's YAML files are."""

    folders: tuple[Path, ...] = ()
    name: str | None = None  # of a config that takes the place of ours, such as a run's config.yaml

    def search_path(self) -> list[str]:
        """As overrides."""
        folders = ",".join(quoted(f"file://{folder}") for folder in self.folders)
        return [f"hydra.searchpath=[{folders}]"] * bool(folders)


@dataclass
class Merged:
    values: dict[str, Any]  # references such as ${seed} are not yet resolved
    choices: dict[str, str | None]  # the option of each group
    is_sweep: bool  # a config asks for one


def _one_line(error: Exception) -> str:
    message = " ".join(str(error).split("Config search path")[0].split("See https")[0].split())
    if "hydra/launcher/ray" in message:
        return "the Ray launcher is not installed: pip install 'fieldzoo[ray]'"
    if message.startswith(("missing EQUAL", "Error parsing override")) or "LexerNoViableAlt" in message:
        return f"settings are written name=value, with quotes around unusual values ({message})"
    return message


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        if isinstance(error, MissingConfigException) and error.options and "launcher/ray" not in str(error):
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            check_choice(group, option, error.options)
        raise FieldzooError(_one_line(error)) from error


def literal(value: Any) -> Any:
    """The same values, in which OmegaConf will resolve nothing."""
    if isinstance(value, Mapping):
        return {name: literal(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(literal, value))
    return uninterpolated(value) if isinstance(value, str) else value


def merge(base: str, overrides: Sequence[str], own: OwnConfigs, stored: Mapping[str, Any] | None = None) -> Merged:
    """`base` is the config with the list of groups. `stored` lies below all else."""
    ConfigStore.instance().store(PRIMARY, {"defaults": ["_self_", base], **literal(stored or {})})
    running, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None  # a sweep's, or the user's own app
    try:
        with plain_errors(), initialize_config_module("fieldzoo.configs", version_base="1.3"):
            config = compose(PRIMARY, [*own.search_path(), *overrides], return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = running
    values: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]))
    return Merged(values, dict(config.hydra.runtime.choices), config.hydra.mode == RunMode.MULTIRUN)


def _keys(values: Any, prefix: str) -> Iterator[str]:
    for name, value in values.items() if isinstance(values, dict) else ():
        yield from _keys(value, f"{prefix}{name}.") if isinstance(value, dict) else [f"{prefix}{name}"]


def written_keys(own: OwnConfigs, choices: Mapping[str, str | None]) -> list[str]:
    """The settings that stand in the user's own files."""
    keys: list[str] = []
    for group, option in {"": own.name, **choices}.items():
        for path in (folder / group / f"{option}.yaml" for folder in own.folders):
            if path.is_file():
                text = path.read_text(encoding="utf-8-sig")
                keys += _keys(yaml.safe_load(text), "" if not group or "@package _global_" in text else f"{group}.")
    return keys
