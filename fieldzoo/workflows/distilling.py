"""Train a model from a teacher."""

import hashlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fieldzoo.compression.distillation.course import Course
from fieldzoo.compression.distillation.foreign import ForeignModel
from fieldzoo.compression.distillation.live import LiveTeacher, open_live
from fieldzoo.compression.distillation.loss import Adviser, DistillationLoss
from fieldzoo.configs.commands import Distill
from fieldzoo.configs.teacher import CONTRACT, Teacher
from fieldzoo.datamodules import make_datamodule
from fieldzoo.datamodules.base import DataModule
from fieldzoo.runtime.engines import Export
from fieldzoo.runtime.entries import is_export, locate
from fieldzoo.runtime.errors import FieldzooError
from fieldzoo.runtime.files import DIGEST_LENGTH, digest_of
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.tasks import TASKS
from fieldzoo.training.transform import network_batch
from fieldzoo.workflows.building import checkpoint_files, describe_input
from fieldzoo.workflows.ownership import owned_folder
from fieldzoo.workflows.training import fit_and_finish, module_for, training_workspace
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.storage import load_model


def course_class(info: ModelInfo) -> type[Course]:
    if not (course := TASKS[info.task].load("course")):
        raise FieldzooError(f"{info.task} data needs labels, and a teacher needs teacher.live=true for it")
    return course


def _open_teacher(path: Path, settings: Teacher, student: ModelInfo) -> Predictor:
    if not is_export(path):
        if settings.labels or settings.sample_rate:
            raise FieldzooError(
                f"teacher= and teacher.labels= describe an .onnx or .tflite file, and {path} is neither"
            )
        return load_model(path)
    if settings.labels:
        return ForeignModel(path, settings, student, course_class(student).finds_boxes)
    try:
        return Export(path)
    except FieldzooError as error:
        raise FieldzooError(f"{error}. Another maker's file needs teacher.labels=") from error


def _digest(path: Path, settings: Teacher) -> str:
    contract = [getattr(settings, name) for name in (*CONTRACT, "embedding")]
    return hashlib.sha256(repr([digest_of(path), contract]).encode()).hexdigest()[:DIGEST_LENGTH]


def _inherit(data: DataModule[Any], teacher: ModelInfo) -> None:
    """What a teacher has learnt from cannot validate its student."""
    info = data.info
    if teacher.task != info.task:
        raise FieldzooError(
            f"a {teacher.task} model cannot teach a {info.task} one: choose an experiment= that suits it"
        )
    info.inherit_licences(teacher)
    for side, digests in teacher.split.items():
        info.split[side] = sorted({*info.split.get(side, ()), *digests})
    if not teacher.split and data.settings.roots:
        data.note("The teacher does not say what it was trained on. If that includes this data, validation runs high.")


def distill(settings: Distill, source: ZooModel | None = None) -> dict[str, Any] | None:
    """Return the metrics, on the main process. `source` is the student to start from."""
    if not settings.teacher.path:
        raise FieldzooError("distill needs teacher.path=...")
    ensemble = settings.ensemble if isinstance(settings.ensemble, list) else [settings.ensemble]
    paths = [locate(name) for name in (settings.teacher.path, *ensemble)]
    with owned_folder(settings, [*checkpoint_files(settings), *paths]) as folder:
        return _distill(settings, source, paths, folder)


def _distill(settings: Distill, source: ZooModel | None, paths: list[Path], folder: Path) -> dict[str, Any] | None:
    started, method, weights = time.monotonic(), settings.teacher, settings.compression.weights
    torch.manual_seed(settings.seed)
    data = make_datamodule(settings.data, describe_input(settings, source), settings.seed)
    live = open_live(list(map(str, paths))) if method.live else {}
    teachers: list[Predictor] = [*live.values()] or [_open_teacher(paths[0], method, data.info)]
    teachers[0].info.licences += [method.licence] if method.licence else []
    for teacher in teachers:
        _inherit(data, teacher.info)
    digests = [_digest(path, method) for path in paths]
    course = None if live else course_class(data.info)(teachers[0], digests[0], data, method)
    (course or data).load()
    data.setup()
    if live:
        data.add_unlabelled()
    advisers: list[Adviser] = [LiveTeacher(path, model, data.info) for path, model in live.items()]
    taught = [digests, method.live, course and course.columns, weights]
    workspace, finished = training_workspace(folder, settings, data, source, teacher=taught)
    if finished:
        return finished
    module, _ = module_for(settings, data, source)
    data.replacement = None  # an MLP's cached features would hide the input from the teacher
    if advisers := course.begin(weights) if course else advisers:
        sample = network_batch(module.model, data.draw(np.random.default_rng(0)), augment=False)[0]
        module.distillation = DistillationLoss(module.model.network, None, sample, module.objective, weights, advisers)
    return fit_and_finish(module, data, settings, workspace, started, {"teachers": [path.name for path in paths]})
