"""The help of one command, made from the dataclasses of its settings."""

import shutil
import textwrap
from importlib.resources import files
from typing import Any

from fieldzoo.configs.commands import COMMANDS, Training
from fieldzoo.configs.schema import Section, choices_of, walk
from fieldzoo.settings.composing import Composition
from fieldzoo.settings.overrides import GROUPS
from fieldzoo.settings.unused import for_other_commands, reason_for

COLUMN = 44
FOOTER = (
    "The values are those for the settings given so far, such as experiment= or checkpoint=.",
    "--cfg job prints what will be used, without running. --multirun sweeps over lists such as seed=0,1,2.",
    "--config-dir DIR adds your own YAML files; with --config-name config, it repeats the run in DIR.",
)


def _as_typed(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _entry(name: str, text: str) -> str:
    width, first = max(100, shutil.get_terminal_size().columns), f"  {name} ".ljust(COLUMN)
    return textwrap.fill(text, width, initial_indent=first, subsequent_indent=" " * COLUMN, break_on_hyphens=False)


def _options(group: str) -> str:
    return ", ".join(sorted(file.name.removesuffix(".yaml") for file in (files("fieldzoo.configs") / group).iterdir()))


def help_text(composition: Composition, summary: str) -> str:
    command, settings = composition.command, composition.settings
    foreign, common, others = for_other_commands(command, settings), [], []
    if isinstance(settings, Training):
        common.append(_entry("experiment=NAME", f"The recipe: {_options('experiment')}."))
        groups = [
            group for group in GROUPS if group != "experiment" and hasattr(settings, group) and "," in _options(group)
        ]
        others += [_entry(f"{group}=NAME", f"{_options(group)}.") for group in groups if group not in foreign]
        # These wait only for another setting.
        foreign = {key: reason for key, reason in foreign.items() if "budget" not in reason}
    for key, value, spec in walk(settings):
        if not isinstance(value, Section) and not reason_for(key, foreign):
            text = spec.metadata["doc"] + (f" ({', '.join(choices)})" if (choices := choices_of(spec.type)) else "")
            shown = "..." if value is None and key in COMMANDS[command].required else _as_typed(value)
            is_common = spec.metadata.get("common") and key.count(".") < 2
            (common if is_common else others).append(_entry(f"{key}={shown}", text))
    lines = [f"usage: fieldzoo {command} [name=value ...]", summary, "", "Common settings:", *common]
    return "\n".join([*lines, "", "Other settings:", *others, "", *FOOTER])
