"""The steps of the command line as Python functions. `fieldzoo` offers each of them under the same name."""

import tempfile
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fieldzoo.configs.commands import Export
from fieldzoo.datamodules import make_datamodule, open_data
from fieldzoo.datamodules.base import DataModule
from fieldzoo.evaluation import score
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import check_suffix, check_writable, existing, write_whole
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.settings import unused
from fieldzoo.settings.composing import compose, compose_prepared
from fieldzoo.settings.merging import OwnConfigs
from fieldzoo.settings.overrides import for_hydra, quoted
from fieldzoo.training.module import TrainingModule
from fieldzoo.workflows.building import describe_input, open_model_file, with_generated_data
from fieldzoo.workflows.compressing import compress
from fieldzoo.workflows.exporting import export_checked, split_data
from fieldzoo.workflows.outputs import measure_size, record_provenance, validate
from fieldzoo.workflows.ownership import MODEL
from fieldzoo.workflows.training import module_for
from fieldzoo.zoo import storage
from fieldzoo.zoo.model import ZooModel

# What the `train` command does around the module, and `build` leaves to its caller.
CALLERS_OWN = ("output", "overwrite", "resume", "data.folds")
LENGTH = ("trainer.max_steps", "trainer.max_epochs")


def build(*overrides: str, config_dir: str | Path | None = None) -> tuple[TrainingModule, DataModule[Any]]:
    """Read and split the data, and return a LightningModule and a LightningDataModule for your own Trainer.

    Args:
        overrides: Those of `fieldzoo train`, such as `"experiment=pig_sounds"` and `"data.root=calls"`. Without
            `seed=`, the first weights and the batches follow torch's own seed.
        config_dir: A folder with your own YAML files, as for `--config-dir`.
    """
    own = OwnConfigs((existing(config_dir).absolute(),) if config_dir else ())
    composition = compose("train", *overrides, own=own)
    composition.refuse_unused()
    unused.refuse(
        (key for key in composition.typed if key not in LENGTH),
        dict.fromkeys([*CALLERS_OWN, "trainer"], "with build(), the Trainer and what it writes are your own"),
    )
    settings, seed = with_generated_data(composition.settings), None
    if "seed" in (*composition.typed, *composition.written):
        torch.manual_seed(seed := settings.seed)
    else:
        settings = replace(settings, seed=torch.initial_seed() % 2**32)
    source = open_model_file(settings) if settings.checkpoint else None
    data = make_datamodule(settings.data, describe_input(settings, source), seed)
    data.setup()
    module, _ = module_for(settings, data, source)
    record_provenance(module.model, f"fieldzoo.build {composition.recorded()}", {})
    return module, data


def _finished(model: TrainingModule | ZooModel, data: DataModule[Any] | None) -> ZooModel:
    """The model with its sizes measured and, given data, its thresholds chosen, as a copy on the CPU."""
    own = model.model if isinstance(model, TrainingModule) else model
    if data:
        data.setup()
        _check_classes(own, data)
        validate(own, data)
    measure_size(copy := deepcopy(own).cpu().float().eval())
    return copy


def _check_classes(model: Predictor, data: DataModule[Any]) -> None:
    if data.info.labels != model.labels or data.info.input_shape != model.info.input_shape:
        raise FieldzooError("the datamodule was built for another model: its classes or its input differ")


def save_model(
    model: TrainingModule | ZooModel, path: str | Path, data: DataModule[Any] | None = None, overwrite: bool = False
) -> None:
    """Write a model file, which `load` and every command take.

    Args:
        model: A module from `build`, or a model from `load`.
        path: A `.safetensors` file.
        data: The module's datamodule. Its validation data then sets the model's thresholds and metrics.
        overwrite: Replace an earlier file.
    """
    check_suffix("path", Path(path), ".safetensors")
    check_writable(Path(path), overwrite)
    storage.save_model(_finished(model, data), Path(path), overwrite)


def compress_model(model: TrainingModule | ZooModel, data: DataModule[Any], *overrides: str) -> ZooModel:
    """Return a pruned and distilled copy of a model, as `fieldzoo compress` makes it.

    Args:
        model: A module from `build`, or a model from `load`.
        data: The datamodule whose data it is distilled and validated on.
        overrides: Those of the command, such as `"budget.macs=0.25"`. `"output=DIR"` keeps the run and its teacher.
    """
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        storage.save_model(_finished(model, None), teacher := Path(folder, MODEL))
        roots = ",".join(map(quoted, data.settings.roots))
        ours = [
            f"++checkpoint={quoted(str(teacher))}",
            f"++output={quoted(f'{folder}/small')}",
            f"++data.root=[{roots}]",
        ]
        ours.append(f"++seed={torch.initial_seed() % 2**32 if data.seed is None else data.seed}")
        composition = compose_prepared("compress", [*ours, *map(for_hydra, overrides)])
        settings = composition.checked()
        check_writable(
            kept := Path(settings.output, "teacher", MODEL).absolute(), settings.overwrite or settings.resume
        )
        # config.yaml names a copy of the teacher that outlasts this call.
        origin = replace(composition, settings=replace(settings, checkpoint=str(kept))).checked().origin
        compress(replace(settings, origin=origin), open_model_file(settings))
        write_whole(kept, teacher.read_bytes())
        return storage.load_model(Path(settings.output, MODEL))


def export_model(
    model: TrainingModule | ZooModel,
    path: str | Path,
    data: DataModule[Any] | None = None,
    precision: str = Export().precision,
    max_drop: float = Export().max_drop,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a verified export, and return what was measured.

    Args:
        model: A module from `build`, or a model from `load` or `compress_model`.
        path: An `.onnx` or `.tflite` file.
        data: The datamodule that int8 is calibrated on, and that the export is scored on.
        precision: "fp32" or "int8", which needs `data`.
        max_drop: How much of the validation metric int8 may lose.
        overwrite: Replace an earlier file.
    """
    check_writable(Path(path), overwrite)
    own = _finished(model, data if isinstance(model, TrainingModule) else None)
    return export_checked(own, data and split_data(own, data.settings), Path(path), precision, max_drop, overwrite)


def evaluate_model(model: TrainingModule | Predictor, data: DataModule[Any]) -> dict[str, Any]:
    """Return the figures of `fieldzoo evaluate`: on the data's test part, or on all that was not trained on.

    Args:
        model: A module from `build`, or a model or an export from `load`.
        data: A datamodule from `build`, which knows what was trained on even where an export does not.
    """
    own = model.model if isinstance(model, TrainingModule) else model
    data.setup()
    fresh = open_data(data.settings, replace(deepcopy(own.info), split=own.info.split or data.info.split))
    return score(own, fresh, fresh.unseen()[0]).summary(own.info.thresholds)
