"""Run a command under Hydra."""

import importlib
import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fieldzoo.runtime.errors import FieldzooError, check_range

PATHS = {"output", "input", "checkpoint", "pictures", "save_model", "model.weights", "budget.latency_table"}
PATHS |= {"data.root", "data.classes", "data.unlabelled", "ensemble"}
TEXTS = {"data.group", "data.folds", "data.features", "data.label_column", "data.path_column"}
SWITCHES = {
    "overwrite",
    "resume",
    "merge",
    "keep_best",
    "pretrained",
    "flip",
    "loudness",
    "skip_silence",
    "top_view",
    "true_labels",
    "remove_blocks",
}
# Those that nothing deeper checks: lowest, highest, and whether whole.
NUMBERS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(["mix", "unmixed", "warp", "collage", "mask", "shift", "colour", "noise"], (0, 1)),
    **dict.fromkeys(["settle", "dropout", "momentum", "weight_decay"], (0, 1)),
    **dict.fromkeys(["gain_db", "rotation_degrees", "scale", "denoise", "f_min", "f_max", "inner", "lr"], (0,)),
    **dict.fromkeys(["workers", "split_seed", "steps", "n_fft", "hop", "mels", "trials"], (0, 2**32, True)),
    **dict.fromkeys(["max_steps", "max_epochs"], (-1, 2**32, True)),
    "resolution": (0.1, 4),
}
QUOTES = "'\""
TRAINING_COMMANDS = {"run", "train", "compress", "inspect", "baselines", "probes"}


def _quoted(text: str) -> str:
    """Hydra's grammar would reject or misread `site (2)`, `Grünfink`, `~/x`, `a,b` and `2024_05_01`."""
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return "'" + re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + ("\\'" if match[2] else ""), text) + "'"


def protected(argument: str, is_sweep: bool) -> str:
    key, equals, value = argument.partition("=")
    if not equals or key not in PATHS | TEXTS:
        return argument
    if not value:
        raise FieldzooError(f"{key}= needs a value")
    is_list = key in ("data.classes", "data.features", "ensemble") and value.startswith("[") and value.endswith("]")
    if is_list and not os.path.lexists(value) and not set(QUOTES) & set(value):
        return f"{key}=[{','.join(_quoted(name.strip()) for name in value[1:-1].split(','))}]"
    was_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in QUOTES
    if not os.path.lexists(value) and (is_list or was_quoted or value == "null"):
        return argument
    if key in ("data.group", "data.folds") and value.isdecimal():
        return argument
    value = os.path.expanduser(value) if key in PATHS else value  # noqa: PTH111 (a Path would be tidied)
    swept = is_sweep and key in PATHS - {"output"} and not os.path.lexists(value)
    return f"{key}={','.join(map(_quoted, value.split(',') if swept else [value]))}"


def _as_recorded(override: str) -> str:
    """An override without any folder in it, for the record in a model file."""
    key, _, value = override.lstrip("+").partition("=")
    value = value.strip(QUOTES)
    if key == "ensemble":
        return f"{key}=[{','.join(Path(path.strip(QUOTES)).name for path in value.strip('[]').split(','))}]"
    return f"{key}={Path(value).name if key in PATHS else value}"


def _check_kinds(values: dict[str, Any], prefix: str = "") -> None:
    """Catch text where a number or a switch belongs, before any work. `false` as text would count as true."""
    for name, value in values.items():
        if isinstance(value, dict):
            _check_kinds(value, f"{prefix}{name}.")
        elif name in SWITCHES and not isinstance(value, bool):
            raise FieldzooError(f"{prefix}{name}={value} must be true or false")
        elif name in NUMBERS:
            check_range(f"{prefix}{name}", value, *NUMBERS[name])


def _job(command: str, arguments: list[str], config: DictConfig) -> None:
    # DDP starts its other ranks with this very command line.
    sys.argv[1:] = [command, *arguments]
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise FieldzooError(f"{command} needs {' '.join(f'{key}=...' for key in missing)}")
    settings: Any = OmegaConf.to_container(config, resolve=True)
    _check_kinds(settings)
    state = HydraConfig.get()
    overrides = [
        override for override in state.overrides.task if not override.startswith(("output=", "resume=", "overwrite="))
    ]
    settings["chosen"] = [override.lstrip("+").partition("=")[0] for override in overrides]
    settings["command"] = " ".join(["fieldzoo", command, *map(_as_recorded, overrides)])
    if state.mode == RunMode.MULTIRUN and settings.get("output"):
        output = Path(settings["output"])
        is_folder = command in TRAINING_COMMANDS - {"inspect", "baselines"}
        settings["output"] = str(
            output / str(state.job.num) if is_folder else output.with_stem(f"{output.stem}-{state.job.num}")
        )
    importlib.import_module(f"fieldzoo.cli.{command}").run(settings)


def _one_line(error: Exception) -> str:
    message = " ".join(str(error).split("Config search path")[0].split("See https")[0].split())
    if unknown := re.match(r"Could not override '([^']+)'\. To append", message):
        return f"there is no setting '{unknown[1]}'; --help lists them"
    if "hydra/launcher/ray" in message:
        return "the Ray launcher is not installed: pip install 'fieldzoo[ray]'"
    if message.startswith(("missing EQUAL", "Error parsing override")) or "LexerNoViableAlt" in message:
        return f"settings are written name=value, with quotes around unusual values ({message})"
    return message


def launch(command: str, arguments: list[str]) -> None:
    is_sweep = bool({"-m", "--multirun"} & set(arguments))
    # Hydra's parser takes overrides only in one run, after the flags.
    overrides = [argument for argument in arguments if "=" in argument and not argument.startswith("-")]
    flags = [argument for argument in arguments if argument not in overrides]
    if flags and not flags[0].startswith("-"):
        raise FieldzooError(f"settings are written name=value, and a value with spaces needs quotes: '{flags[0]}'")
    # The keys of a stored model's data depend on its task, so they are checked once it is open.
    is_open = (
        ("data.",)
        if command in ("compress", "evaluate", "export") or any(o.startswith("checkpoint=") for o in overrides)
        else ()
    )
    quoted = ["++" * override.startswith(is_open) + protected(override, is_sweep) for override in overrides]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    name = "training" if command in TRAINING_COMMANDS else command
    with tempfile.TemporaryDirectory() as scratch:  # a sweep insists on a folder for its own notes
        sys.argv[1:] = [*flags, *quoted, *[f"hydra.sweep.dir={_quoted(scratch)}"] * is_sweep]
        job = partial(_job, command, [*flags, *overrides])

        def task(config: DictConfig) -> None:
            try:
                job(config)
            except (FieldzooError, OSError) as error:
                if is_sweep:  # it may be in a launcher's worker, which must not exit
                    raise
                sys.exit(f"error: {error}")  # or Hydra would add a line of its own

        try:
            hydra.main("pkg://fieldzoo.configs", name, version_base="1.3")(task)()
        except (HydraException, OmegaConfBaseException) as error:
            raise FieldzooError(_one_line(error)) from error
    outputs = [override.partition("=")[2] for override in overrides if override.startswith("output=")]
    if is_sweep and outputs and command in ("train", "compress", "run"):
        from fieldzoo.cli.printing import summarise_sweep

        summarise_sweep(Path(outputs[-1].strip(QUOTES)).expanduser())
