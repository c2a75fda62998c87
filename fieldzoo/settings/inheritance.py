"""What a command takes over from its checkpoint."""

import logging
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from fieldzoo.configs.data import COLUMN, FACT, PLACE, Data
from fieldzoo.runtime.entries import is_export
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo, read_model_info
from fieldzoo.tasks import TASKS

log = logging.getLogger(__name__)
# A file may come from anyone, so it sets nothing else: no path, and no callback to import.
RECIPE = ("optimizer", "loss", "compression", "keep_best", "false_alarms_per_hour")
LENGTH = ("max_steps", "max_epochs")
# What the options of the `compression` group differ in.
METHOD = {
    "pruning": ("true_labels", "refit_samples", "remove_blocks", "activation"),
    "optimizer": ("freeze_bn_fraction",),
}


def info_of(path: Path) -> ModelInfo:
    from fieldzoo.runtime.engines import Export  # numpy would slow every --help down

    info = Export(path).info if is_export(path) else read_model_info(path)
    if not TASKS[info.task].datamodule:
        raise FieldzooError(f"{path} holds a custom module: open it with fieldzoo.compression.load(path, module)")
    return info


def stored_data(info: ModelInfo) -> dict[str, Any]:
    places = TASKS[info.task].load("data_settings")().with_role(PLACE)
    return {name: value for name, value in info.data.items() if name not in places} | {"task": info.task}


def stored_recipe(info: ModelInfo, has_new_method: bool) -> dict[str, Any]:
    """With `has_new_method`, a `compression=` is chosen: the budget and the length stay, and the method goes."""
    recipe = deepcopy({name: info.recipe[name] for name in RECIPE if name in info.recipe})
    recipe["trainer"] = {name: value for name, value in info.recipe.get("trainer", {}).items() if name in LENGTH}
    for section, names in METHOD.items() if has_new_method else ():
        for name in names:
            stored = recipe.get("compression", {}).get(section, {})
            if not (name == "refit_samples" and stored.get(name)):  # a method only turns the refit off
                stored.pop(name, None)
    return recipe


def foreign_facts(data: Data, info: ModelInfo, exempt: set[str]) -> list[str]:
    """The inherited data settings that do not hold for the data at `data.root`.

    Facts hold only for the model's own data set. Names of columns hold wherever the data has those columns.
    The `exempt` ones were not inherited, or are not used.
    """
    defaults = type(data)()
    facts, columns = (
        [name for name in data.with_role(role) if name not in exempt and getattr(data, name) != getattr(defaults, name)]
        for role in (FACT, COLUMN)
    )
    if not data.roots or not (facts or columns):
        return []
    from fieldzoo.datamodules import make_datamodule

    foreign = facts + columns
    for without in ([], facts):
        trial = make_datamodule(replace(data, **{name: getattr(defaults, name) for name in without}), deepcopy(info))
        trial.is_quiet = True
        try:
            trial.read_items()
            is_same = not without and trial.is_known_to_model()
        except (FieldzooError, OSError):
            continue
        has_group_column = all(grouping.startswith("column") for grouping in trial.groupings)
        foreign = [] if is_same else [name for name in facts if not (name == "group" and has_group_column)]
        break
    if foreign:
        listed = " ".join(f"data.{name}={getattr(data, name)}" for name in foreign)
        log.warning(f"Not known to be the model's own data, so its {listed} is not used; give that again if it holds.")
    return foreign
