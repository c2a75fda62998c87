"""The optimizer, the detector's loss, further teachers, and absence."""

import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from makers import PITCHES, RATE, SOUND_TRAINING, tone
from torch import nn

import fieldzoo
from fieldzoo.compression import Independent
from fieldzoo.compression.distillation.custom import AnyTeacher
from fieldzoo.compression.distillation.loss import DistillationLoss
from fieldzoo.configs.compression import LossWeights
from fieldzoo.training.muon import Muon
from fieldzoo.zoo.networks import yolov3


def test_muon_matches_torch_on_kernels_and_adamw_elsewhere():
    torch.manual_seed(0)
    shapes = [(8, 4, 3, 3), (8, 4, 3, 3), (24, 6, 1, 1), (6, 1, 3, 3), (5, 7), (5,)]
    ours = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    ours[0].data = ours[0].data.to(memory_format=torch.channels_last)
    theirs = [nn.Parameter(p.detach().clone().flatten(1 if i < 3 else -1)) for i, p in enumerate(ours)]
    optimizers = [
        Muon([{"params": ours, "weight_decay": 0.1}], lr=0.1, momentum=0.9, dtype=torch.float32),
        torch.optim.Muon(theirs[:3], lr=0.1, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[3:], lr=0.1, weight_decay=0.1),
    ]
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.reshape(other.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
    for own, other in zip(ours, theirs, strict=True):  # torch's Muon works in bfloat16
        torch.testing.assert_close(own.reshape(other.shape), other, atol=4e-3, rtol=0)


@given(st.integers(0, 1000), st.sampled_from([1, 2]))
def test_every_animal_teaches_a_candidate_that_can_reach_it(seed, reach):
    torch.manual_seed(seed)
    network = yolov3.YOLOv3(nn.Identity(), "", [8] * 3, [8] * 3, classes=1, reach=reach)
    outputs = [torch.randn(2, 18, side, side, requires_grad=True) for side in (2, 4, 8)]
    corner, size = torch.rand(2) * 32, 1 + torch.rand(2) * 31
    network.objective().loss(outputs, torch.cat([torch.tensor([1, 0]), corner, corner + size])[None]).backward()
    gradient = yolov3.candidates([output.grad for output in outputs])
    taught = gradient[..., 5] != 0
    assert taught[1].any() and not taught[0].any() and (gradient[0, :, 4] > 0).all()
    priors = network.priors(outputs)[taught[1]]
    place = (corner + size / 2 - priors[:, :2]) / priors[:, 4:]
    assert ((place >= 0) & (place <= 1)).all()


def test_a_student_of_an_ensemble_is_pulled_to_the_mean_probability():
    torch.manual_seed(0)
    student, *teachers = (nn.Linear(4, 3) for _ in range(4))
    inputs, weights, reference = torch.randn(8, 4), LossWeights(0, 1, 0), deepcopy(student)
    advisers = [AnyTeacher(teacher) for teacher in teachers[1:]]
    loss = DistillationLoss(student, teachers[0], inputs, Independent(), weights, advisers)
    loss(student, inputs, None, [inputs]).backward()
    mean = torch.stack([(teacher(inputs) / Independent.temperature).sigmoid() for teacher in teachers]).mean(0)
    Independent().distillation_loss(reference(inputs), mean.logit() * Independent.temperature).backward()
    torch.testing.assert_close(student.weight.grad, reference.weight.grad)


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ("model.frontend.f_min=90 model.pooling=frames", None),
        ("data.split_seed=1", "trained on validation data"),
        ("model.window_s=0.8", "input differs"),
    ],
)
def test_an_ensemble_takes_any_teacher_with_the_same_input_and_split(
    cli, sound_model, tones, tmp_path, change, refusal
):
    other = tmp_path / "site (2)"
    cli("train", *SOUND_TRAINING, *change.split(), "trainer.max_steps=2", f"data.root={tones}", f"output={other}")
    arguments = [f"checkpoint={sound_model}", f"data.root={tones}", "budget.macs=0.5", "compression.steps=2"]
    result = cli(
        "compress", *arguments, f"ensemble=[{other},{sound_model}]", f"output={tmp_path}/s", fails=bool(refusal)
    )
    if refusal:
        assert refusal in result.error and not (tmp_path / "s").exists()
    else:
        command = fieldzoo.load(tmp_path / "s").info.provenance["commands"][-1]
        assert f"ensemble=[site (2),{sound_model.name}]" in command and "/" not in command


@pytest.mark.parametrize(
    "experiment", [["experiment=bird_sounds", "model.resolution=0.35"], SOUND_TRAINING], ids=["birds", "pigs"]
)
def test_a_model_learns_absence_from_folders_with_no_background(cli, tones, tmp_path, experiment):
    for label in PITCHES:
        shutil.copytree(tones / label, tmp_path / "calls" / label)
    brief = ["trainer.max_steps=200", "data.batch_size=16"]
    cli("train", *experiment, *brief, f"data.root={tmp_path}/calls", f"output={tmp_path}/model")
    model = fieldzoo.load(tmp_path / "model")
    assert model.predict(np.random.default_rng(0).normal(0, 0.001, 60 * 48_000), 48_000) == []
    for label, pitch in PITCHES.items():
        assert {record.label for record in model.predict(tone(pitch, seed=999), RATE)} == {label}
