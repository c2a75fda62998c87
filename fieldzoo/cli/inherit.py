"""Later commands take their settings from the model, apart from those that the user types."""

from copy import deepcopy
from functools import reduce
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from omegaconf import OmegaConf

import fieldzoo
from fieldzoo.runtime.entries import locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo

if TYPE_CHECKING:
    from fieldzoo.zoo.model import ZooModel


def _is_data_setting(name: str, task: str) -> bool:
    """A model stores only the settings of the release that made it, so the configs decide."""
    configs: Any = (OmegaConf.create(file.read_text()) for file in (files("fieldzoo.configs") / "data").iterdir())
    return any(config.get("task") == task and name in config for config in configs)


def inherited(settings: dict[str, Any], info: ModelInfo) -> dict[str, Any]:
    chosen = settings["chosen"]
    stored = {name: value for name, value in info.recipe.items() if name in settings and name not in chosen}
    # A newly chosen experiment or model brings its own way of training.
    stored = deepcopy({"data": info.data} | ({} if {"experiment", "model"} & set(chosen) else stored))
    if "optimizer" in stored and "trainer.max_steps" not in chosen:
        stored["trainer"] = settings["trainer"] | {"max_steps": info.recipe["steps"]}
    for key in chosen:
        *parents, leaf = key.split(".")
        if parents and parents[0] in stored:
            section: Any = reduce(lambda values, name: values.get(name) or {}, parents, stored)
            if leaf not in section and parents[0] == "data" and not _is_data_setting(leaf, info.task):
                raise FieldzooError(f"there is no setting '{key}' for {info.task} data")
            section[leaf] = reduce(dict.__getitem__, parents, settings)[leaf]  # type: ignore[arg-type]
    return settings | stored


def open_model_file(settings: dict[str, Any]) -> tuple["ZooModel", dict[str, Any]]:
    """Open `checkpoint` for a command that needs its network. Return it, and the settings that follow from it."""
    from fieldzoo.zoo.model import ZooModel

    require(settings, "checkpoint")
    path = locate(settings["checkpoint"])
    if not isinstance(model := fieldzoo.load(path), ZooModel):
        raise FieldzooError(f"{path} is an export, and this command needs the model file that it was made from")
    return model, inherited(settings, model.info) | {"checkpoint": str(path)}


def require(settings: dict[str, Any], *names: str) -> None:
    if missing := [f"{name}=..." for name in names if settings[name] is None]:
        raise FieldzooError(f"this command needs {' '.join(missing)}")


def refuse_unused(settings: dict[str, Any], sections: set[str], why: str) -> None:
    """The commands that train share one config, and none may pass over a setting in silence."""
    if unused := [key for key in settings["chosen"] if key.split(".")[0] in sections]:
        raise FieldzooError(f"{unused[0]}= would have no effect: {why}")


def starting_point(settings: dict[str, Any]) -> tuple["ZooModel | None", dict[str, Any]]:
    """The model to fine-tune, if any, and the settings to train with."""
    from fieldzoo.datamodules.sound.demo import with_generated_data

    require(settings, "output")
    if not settings["checkpoint"]:
        return None, with_generated_data(settings)
    if "frozen" not in settings["model"]:
        refuse_unused(settings, {"model", "backbone"}, "the network is that of checkpoint=")
    return open_model_file(settings)


def refuse_ddp(settings: dict[str, Any], what: str) -> None:
    """Lightning starts the other ranks once, so they cannot follow a second training."""
    if settings["trainer"]["devices"] != 1 or settings["trainer"]["num_nodes"] != 1:
        raise FieldzooError(
            f"{what} trains more than once, so it needs a single device; train and compress can use several"
        )
