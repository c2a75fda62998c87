"""A teacher's names, its fit to labels, and `compression.distill`."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import fieldzoo
from fieldzoo import FieldzooError, compression
from fieldzoo.compression.distillation.lessons import windows_of
from fieldzoo.compression.distillation.names import match_classes
from fieldzoo.compression.distillation.probe import corrected

LABELS = [
    *("Curruca undata_Dartford Warbler", "Regulus ignicapilla_Firecrest", "Parus major_Great Tit"),
    *("Corvus corone_Crow", "Corvus cornix_Crow"),
]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        *[("Sylvia undata", 0), ("Regulus ignicapillus", 1), ("great tit", 2), ("Parus_major", 2), (LABELS[3], 3)],
        *[("Dendrocopos major", None), ("Corvus corax", None), ("Regulus regulus", None)],
    ],
)
def test_a_species_is_found_under_its_synonyms_and_under_no_other_name(name, column):
    assert match_classes([name], LABELS, True, {})[0].get(name) == column


def test_a_name_that_fits_twice_needs_the_user_s_choice():
    with pytest.raises(FieldzooError, match="'Crow' fits"):
        match_classes(["Crow"], LABELS, True, {})
    assert match_classes(["Crow"], LABELS, True, {"Crow": "Corvus cornix"})[0] == {"Crow": 4}


@given(st.integers(100, 200), st.integers(0, 900))
def test_windows_cover_a_span(window, more):
    windows = windows_of(np.arange(window + more), window)
    assert windows.shape[1] == window and len(np.unique(windows)) >= 0.95 * (window + more)


def test_labels_teach_a_class_that_the_teacher_lacks_and_leave_its_others_alone():
    embedding = np.random.default_rng(0).normal(size=(900, 4)).astype(np.float32)
    logits, is_labelled = np.tile(3 * embedding[:, 1:2], 2), np.arange(900) < 600
    targets = np.column_stack([embedding[:600, 0] > 0, np.zeros(600)]).astype(np.float32)
    result = corrected(logits, np.array([False, True]), embedding, targets, is_labelled)
    assert ((result[600:, 0] > 0) == (embedding[600:, 0] > 0)).mean() > 0.9
    assert (result[:, 1] == logits[:, 1]).all()


@pytest.mark.parametrize("form", ["module", "onnx", "labels"])
def test_a_module_learns_from_another_architecture(tmp_path, form):
    teacher, student = nn.Linear(6, 3), nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 3))
    inputs, fresh, before = 4 * torch.randn(256, 6), 4 * torch.randn(200, 6), student[0].weight.clone()
    loader = [(batch, teacher(batch).argmax(1)) if form == "labels" else batch for batch in inputs.split(32)]
    if form == "onnx":
        torch.onnx.export(teacher, inputs[:1], tmp_path / "teacher.onnx", external_data=False)
    result = compression.distill(
        tmp_path / "teacher.onnx" if form == "onnx" else teacher, student, loader, steps=150, lr=0.02
    )
    assert (result.model(fresh).argmax(1) == teacher(fresh).argmax(1)).float().mean() > 0.9
    assert torch.equal(student[0].weight, before)
    result.save(tmp_path / "student.safetensors")
    assert torch.equal(compression.load(tmp_path / "student.safetensors", student)(fresh), result.model(fresh))


def test_a_student_of_an_entry_keeps_its_terms(tmp_path):
    loader = [0.01 * torch.randn(2, *fieldzoo.load("birds-small").info.input_shape)]
    teacher = fieldzoo.load("birds-small")
    teacher.info.licences = ["some terms"]
    compression.distill(teacher, fieldzoo.load("birds-tiny"), loader, steps=2).save(tmp_path / "own.safetensors")
    assert "some terms" in fieldzoo.load(tmp_path / "own.safetensors").info.licences


@pytest.mark.parametrize(("teacher", "cause"), [(nn.Linear(6, 4), r"gives \[4\]"), (nn.Linear(5, 3), "does not take")])
def test_a_teacher_that_does_not_fit_is_refused(teacher, cause):
    with pytest.raises(FieldzooError, match=cause):
        compression.distill(teacher, nn.Linear(6, 3), [torch.randn(4, 6)])
