"""Which settings would have no effect. A command refuses those that are given, and does not print the others."""

from collections.abc import Iterable
from typing import Any

from fieldzoo.configs.commands import Command, DataCommand, Distill, Evaluate, Export, Training
from fieldzoo.configs.data import AUGMENTATION, BATCHES, SPLIT
from fieldzoo.configs.schema import Reasons, Section, settings_of, walk
from fieldzoo.configs.sound import FrozenMLP
from fieldzoo.configs.tables import MLP
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.metadata import ModelInfo

# The sections that each command uses. `train` stores its `compression` in the model, for `compress` to take over.
_FITTING = "checkpoint data trainer seed resume false_alarms_per_hour compression"
USES = {
    "train": f"{_FITTING} generated_recordings model optimizer loss keep_best search",
    "distill": f"{_FITTING} model optimizer keep_best teacher ensemble",
    "compress": f"{_FITTING} budget ensemble format precision",
    "probes": "checkpoint compression format precision",
    "inspect": "data generated_recordings model",
    "baselines": "data generated_recordings model",
}
# The data settings that only some commands use.
DATA_USERS = {
    "part": ("evaluate",),
    "folds": ("run", "train", "baselines"),
    "unlabelled": ("run", "distill", "compress", "export"),
    "multilabel": ("run", "train", "distill", "inspect", "baselines"),
    "synthetic_background": ("run", "train", "distill", "compress", "inspect", "baselines"),
    "top_view": ("run", "train", "distill", "compress"),
}
ROLE_USERS = {
    AUGMENTATION: ("run", "train", "distill", "compress"),
    BATCHES: ("run", "train", "distill", "compress"),
    SPLIT: ("run", "train", "distill", "compress", "inspect", "baselines", "export"),
}


def _because(reason: str, *keys: str) -> Reasons:
    return dict.fromkeys(keys, reason)


def for_other_commands(command: str, settings: Command) -> Reasons:
    """An experiment's file may hold these, since it serves every command. They must not be typed."""
    keys = []
    if command in USES:
        keys += [name for name in settings_of(settings) if name not in ["output", "overwrite", *USES[command].split()]]
    if isinstance(settings, Export | Evaluate):
        keys += [f"data.{name}" for name, users in DATA_USERS.items() if command not in users]
        for role, users in ROLE_USERS.items():
            keys += [f"data.{name}" for name in settings.data.with_role(role) if command not in users]
    if command == "compress":
        keys += ["trainer.max_steps", "trainer.max_epochs"]
    if command == "probes":
        keys += [f"compression.{name}" for name in ("default_budget", "steps", "optimizer", "weights", "trials")]
    if command in ("inspect", "baselines") and isinstance(settings, Training) and settings.model:
        keys += [f"model.{name}" for name in ("network", "width", *settings.model.FOR_THE_NETWORK)]
    reasons = _because(f"{command} does not use it", *keys)
    if not isinstance(settings, Training):
        return reasons
    if settings.checkpoint and not isinstance(settings.model, FrozenMLP):
        reasons["model"] = "the network is that of checkpoint="
    elif settings.checkpoint:
        inputs = ("backbone", "pretrained", "frontend", "window_s", "overlap", "segmenter")
        reasons |= _because("the backbone is that of checkpoint=", *(f"model.{name}" for name in inputs))
    if command != "train" and settings.budget.max_drop is None:
        reasons["compression.trials"] = "it is for budget.max_drop"
    if command == "compress" and not settings.limits.needs_measuring:
        reasons |= _because("it is for budgets of time, size or RAM, and for export", "format", "precision")
    return reasons


def _not_for_the_network(settings: Training) -> Reasons:
    model = settings.model
    if not model or model.network.kind == type(model)().network.kind:
        return {}
    from fieldzoo.zoo.registry import parameters_of

    ignored = (name for name in model.FOR_THE_NETWORK if name not in parameters_of(model.network.kind))
    return _because(f"the network {model.network.kind} has no such argument", *(f"model.{name}" for name in ignored))


def without_effect(settings: Command, source: ModelInfo | None) -> Reasons:
    """Those that other settings, or the kind of model, leave without effect in every command."""
    reasons = settings.unused()
    for key, section, _ in walk(settings):
        if isinstance(section, Section):
            reasons |= {f"{key}.{name}": reason for name, reason in section.unused().items()}
    if isinstance(settings, Training | Evaluate) and not hasattr(settings.data, "annotations"):
        reasons["false_alarms_per_hour"] = "it needs recordings with timed labels"
    if (
        source
        and isinstance(settings, DataCommand)
        and getattr(settings.data, "features", None) != source.data.get("features")
    ):
        reasons["data.features"] = "the columns are those of checkpoint="
    if not isinstance(settings, Training):
        if isinstance(settings, Export) and settings.data.roots:
            reasons["data.unlabelled"] = "the export is calibrated and checked on data.root"
        return reasons
    data = settings.data
    if isinstance(settings.model, MLP) or (not settings.model and source and source.network.get("kind") == "mlp"):
        reasons |= _because(
            "an MLP has no BatchNorm or convolution",
            *("optimizer.freeze_bn_fraction", "compression.optimizer.freeze_bn_fraction"),
            "compression.pruning.width_step",
        )
        reasons |= _because("an MLP does not see spectrograms", "data.warp", "data.mask", "data.equaliser_db")
        if not (data.unlabelled or settings.ensemble or isinstance(settings, Distill)):
            augmentations = (f"data.{name}" for name in data.with_role(AUGMENTATION))
            reasons |= _because("an MLP's features are computed once, without augmentation", *augmentations)
    if settings.search.method:
        reasons["optimizer.lr"] = "the rate is searched for; add search.method=null"
    if data.folds:
        reasons |= _because("data.folds holds out each fold in turn", "data.val_fraction", "keep_best")
    if data.roots:
        reasons["generated_recordings"] = "data.root is given"
    if not hasattr(data, "annotations"):
        reasons["compression.window_s"] = "it is for sound"
    if not settings.limits.needs_probes:
        reasons["budget.latency_table"] = "it is for budget.latency_ms, budget.speedup and budget.size_mb"
    elif settings.limits.ram_kb:
        reasons["budget.latency_table"] = "no table can be measured in TFLite Micro, which budget.ram_kb is for"
    return reasons | _not_for_the_network(settings)


def reason_for(key: str, reasons: Reasons) -> str | None:
    """That of the setting, or of a section that it is in."""
    return next((reason for name, reason in reasons.items() if f"{key}.".startswith(f"{name}.")), None)


def asks_for_nothing(value: Any, role: str | None) -> bool:
    """Turning off what would not happen anyway is no mistake."""
    return value is None or value is False or (role == AUGMENTATION and not value)


def refuse(keys: Iterable[str], reasons: Reasons) -> None:
    for key in keys:
        if reason := reason_for(key, reasons):
            raise FieldzooError(f"{key}= would have no effect: {reason}")
