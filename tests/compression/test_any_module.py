"""`compression.compress` on modules that are no plain classifier."""

from copy import deepcopy
from dataclasses import replace

import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import fieldzoo
from fieldzoo import FieldzooError, compression
from fieldzoo.compression import Pruning
from fieldzoo.compression.adapter import Adapter, Feed
from fieldzoo.compression.distillation.loss import DistillationLoss
from fieldzoo.compression.pruning.resolution import possible_scales
from fieldzoo.configs.compression import LossWeights
from fieldzoo.export import verified
from fieldzoo.export.converter import can_convert
from fieldzoo.training.objectives import Imitation

QUICK = {"steps": 3, "pruning": Pruning(rounds=2, importance_samples=16, refit_samples=64)}


def flops(module, *arguments, **keywords):
    with FlopCounterMode(display=False) as counter:
        module(*arguments, **keywords)
    return counter.get_total_flops()


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.middle, self.last = (
            block(3, 32),
            block(32, 64),
            nn.Sequential(block(64, 32), nn.Conv2d(32, 2, 1)),
        )
        self.up = nn.ConvTranspose2d(64, 32, 2, 2)

    def forward(self, images):
        skip = self.down(images)
        return self.last(torch.cat([skip, self.up(self.middle(nn.functional.max_pool2d(skip, 2)))], 1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(3, 64, 3), nn.ReLU(), nn.Conv1d(64, 64, 3), nn.ReLU(), nn.Conv1d(64, 8, 1))
        self.gru, self.head = nn.GRU(8, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, signal):
        return self.head(self.gru(self.front(signal).mT)[0][:, -1])


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 64), nn.BatchNorm1d(64), nn.ReLU())
        self.heads, self.unused = nn.ModuleDict({name: nn.Linear(64, 2) for name in "abc"}), nn.Linear(64, 500)

    def forward(self, rows, extra=0):
        features = self.body(rows + extra)
        return {name: head(features) for name, head in self.heads.items()}


def batches(*shape, sizes=(16, 16, 16, 1)):
    return [torch.randn(size, *shape) for size in sizes]


def decoder():
    layers = (
        nn.Conv2d(3, 32, 3, 2),
        nn.ReLU(),
        nn.ConvTranspose2d(32, 64, 4, 2),
        nn.ReLU(),
        nn.ConvTranspose2d(64, 3, 3),
    )
    return nn.Sequential(*layers)


CASES = {
    "decoder": lambda: (decoder(), batches(3, 9, 9)),
    "U-Net": lambda: (UNet(), [(images, torch.randint(2, (len(images), 8, 8))) for images in batches(3, 8, 8)]),
    "GRU on varying lengths": lambda: (Recurrent(), [torch.randn(8, 3, length) for length in (12, 9, 15, 10)]),
    "ShuffleNet": lambda: (
        torchvision.models.ShuffleNetV2([2, 1, 1], [24, 48, 64, 64, 512], num_classes=4),
        batches(3, 64, 64, sizes=(12, 12)),
    ),
    "MNASNet": lambda: (torchvision.models.MNASNet(0.25, num_classes=4), batches(3, 32, 32)),
    "ViT": lambda: (timm.create_model("test_vit", img_size=32, num_classes=4), batches(3, 32, 32)),
    "batches of one": lambda: (Heads(), batches(6, sizes=[1] * 40)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_module_meets_its_budget_and_reloads(case, tmp_path):
    model, loader = CASES[case]()
    inputs = (loader[0][0] if isinstance(loader[0], tuple) else loader[0])[:1]
    result = compression.compress(model.eval(), loader, macs=0.5, **QUICK)
    assert 0.3 < flops(result.model, inputs) / flops(model, inputs) <= 0.5
    result.save(tmp_path / "small.safetensors")
    torch.testing.assert_close(compression.load(tmp_path / "small.safetensors", model)(inputs), result.model(inputs))


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: (rows, rows / 2, torch.zeros(len(rows))),
        lambda rows: ((rows, rows / 2), torch.zeros(len(rows))),
        lambda rows: {"extra": rows / 2, "rows": rows, "label": torch.zeros(len(rows)), "name": ["x"] * len(rows)},
    ],
    ids=["flat", "nested", "dict"],
)
def test_both_inputs_reach_a_module_that_takes_two(form, tmp_path):
    model, rows = Heads().eval(), batches(6, sizes=[32] * 8)
    feed = Feed(loader := list(map(form, rows)), adapter := Adapter(model))
    torch.testing.assert_close(adapter(feed.sample), tuple(model(rows[0], rows[0] / 2).values()))
    result = compression.compress(model, loader, macs=0.5, **QUICK)
    assert result.fidelity["r2"] > 0.8 and result.model(rows[0]).keys() == set("abc")
    with pytest.raises(FieldzooError, match="one float32 tensor"):
        result.export(tmp_path / "m.onnx")


def test_held_out_examples_are_never_learnt_from_in_any_order():
    loader = torch.utils.data.DataLoader(torch.arange(80.0)[:, None], 7, shuffle=True)
    feed = Feed(loader, nn.Identity())
    stream = feed.batches(False)
    learnt = {float(row) for _ in range(40) for row in next(stream)[0]}
    assert len(feed.held_out) == 10 and learnt == set(range(80)) - set(feed.held_out.flatten().tolist())


def test_a_loader_with_nothing_to_spare_says_so():
    result = compression.compress(Heads().eval(), [torch.randn(2, 6)], macs=0.5, **QUICK)
    assert not result.fidelity["held_out"]
    with pytest.raises(FieldzooError, match="more than once"):
        compression.compress(Heads().eval(), iter(batches(6)), macs=0.5)


def test_a_regression_keeps_its_accuracy_and_says_how_close_it_is():
    def truth(inputs):
        return torch.stack([100 + 30 * inputs[:, 0].abs(), 0.01 * inputs[:, 1]], 1)

    model, inputs, fresh = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2)), *torch.randn(2, 512, 2)
    with torch.no_grad():
        fit = torch.linalg.lstsq(
            nn.functional.pad(model[:2](inputs), (0, 1), value=1).double(), truth(inputs).double(), rcond=1e-3
        )
        model[2].weight.copy_(fit.solution[:-1].T)
        model[2].bias.copy_(fit.solution[-1])
    result = compression.compress(model, [(rows, truth(rows)) for rows in inputs.split(32)], macs=0.5)
    r2 = 1 - (result.model(fresh) - truth(fresh)).square().mean(0) / truth(fresh).var(0)
    assert (r2 > 0.9).all() and result.fidelity["r2"] > 0.9 and result.fidelity["examples"] == 64


def test_frozen_ignored_and_unused_layers():
    model = Heads().eval()
    model.body[0].requires_grad_(False)
    result = compression.compress(model, batches(6), macs=0.5, **QUICK)
    assert [name for name, weight in result.model.named_parameters() if not weight.requires_grad] == [
        "body.0.weight",
        "body.0.bias",
    ]
    assert not list(result.model.unused.parameters()) and result.info.parameters < 600
    with pytest.raises(FieldzooError, match="cannot be met"):
        compression.compress(model, batches(6), macs=0.5, ignored_layers=[model.body])
    with pytest.raises(FieldzooError, match=r"bodi.*body"):
        compression.compress(model, batches(6), macs=0.5, ignored_layers=["bodi"])


def test_every_output_of_an_export_is_checked(tmp_path, monkeypatch):
    result = compression.compress(Heads().eval(), batches(6, sizes=[64] * 4), macs=0.5, **QUICK)
    assert result.export(tmp_path / "m.onnx", precision="int8")["r2"] > 0.98
    model, exported = result._packed(Adapter(result.model)), fieldzoo.load(tmp_path / "m.onnx")
    inputs = torch.randn(4, 6).numpy()
    for wrong in range(3):
        outputs = [output + 0.01 * (number == wrong) for number, output in enumerate(model.infer(inputs))]
        monkeypatch.setattr(exported, "infer", lambda _, outputs=outputs: outputs)
        with pytest.raises(FieldzooError, match="disagrees"):
            verified._difference(model, exported, inputs)


def test_timm_states_the_width_that_is_left():
    backbone = fieldzoo.load("esc10-mobilenetv2").network.backbone
    assert backbone.num_features == backbone.conv_head.out_channels < 1280


def test_an_entry_stays_an_entry(tmp_path):
    model = fieldzoo.load("birds-tiny")
    result = compression.compress(
        model, batches(*model.info.input_shape, sizes=[6] * 3), macs=0.5, steps=1, pruning=Pruning(1, 4, 4)
    )
    result.save(tmp_path / "small.safetensors")
    again = fieldzoo.load(tmp_path / "small.safetensors")
    assert again.labels == model.labels and again.info.macs <= model.info.macs / 2


def test_a_budget_includes_a_frozen_backbone(cli, tones, tmp_path):
    data = [f"data.root={tones}", "data.batch_size=8"]
    cli("train", "checkpoint=birds-tiny", "experiment=few_clips", *data, f"output={tmp_path}/big")
    brief = [
        "compression.steps=2",
        *(f"compression.pruning.{x}" for x in ("rounds=1", "importance_samples=8", "refit_samples=32")),
    ]
    cli("compress", f"checkpoint={tmp_path}/big", *data, *brief, "budget.macs=0.5", f"output={tmp_path}/small")
    big, small = (fieldzoo.load(tmp_path / name) for name in ("big", "small"))
    assert 0.45 < small.info.macs / big.info.macs <= 0.5 and big.info.macs > 1e7


def test_predict_leaves_a_part_that_is_training_as_it_is():
    model = fieldzoo.load("birds-tiny")
    norm = next(part for part in model.modules() if isinstance(part, nn.BatchNorm2d)).train()
    before = norm.running_mean.clone()
    model.predict(torch.randn(48_000), 48_000)
    assert norm.training and torch.equal(norm.running_mean, before)


class Blurry(nn.Module):
    """Its channels are all needed, and its pictures have no fine detail."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.Tanh(), nn.Conv2d(16, 64, 1), nn.Tanh())
        self.head = nn.Linear(64, 64)
        for weight in self.parameters():
            nn.init.normal_(weight, std=0.5)

    def forward(self, images):
        return self.head(self.body(images).mean((2, 3)))


def test_the_input_shrinks_where_that_loses_less_and_the_result_still_takes_the_same(tmp_path):
    model, images = Blurry(), nn.functional.interpolate(torch.randn(96, 3, 1, 1), (96, 80))
    result = compression.compress(model, images.split(16), macs=0.4, **QUICK)
    channels_only = compression.compress(
        model, images.split(16), macs=0.4, steps=3, pruning=replace(QUICK["pruning"], resize_input=False)
    )
    assert result.model.body[0].scale < 1 and type(channels_only.model.body[0]) is type(model.body[0]) is nn.Conv2d
    assert 0.33 < flops(result.model, images[:1]) / flops(model, images[:1]) <= 0.4
    assert 1 - result.fidelity["r2"] < (1 - channels_only.fidelity["r2"]) / 2
    result.save(tmp_path / "a.safetensors")
    assert torch.equal(compression.load(tmp_path / "a.safetensors", Blurry())(images), result.model(images))
    assert torch.allclose(torch.jit.script(result.model)(images), result.model(images), atol=1e-5)
    result.export(tmp_path / "a.onnx")
    exported = fieldzoo.load(tmp_path / "a.onnx").infer(images[:2].numpy())[0]
    assert exported == pytest.approx(result.model(images[:2]).detach().numpy(), abs=1e-3)


def test_the_input_stays_where_its_detail_counts_or_its_size_is_fixed():
    stripes = torch.randn(96, 3, 1, 1) * torch.tensor([1.0, -1]).repeat(96, 48)
    result = compression.compress(Blurry(), stripes.split(16), macs=0.6, **QUICK)
    assert type(result.model.body[0]) is nn.Conv2d
    flat = nn.Sequential(nn.Conv2d(3, 8, 3, 4), nn.Flatten(), nn.Linear(8 * 24 * 24, 2))
    assert possible_scales(flat, stripes, callable) == possible_scales(UNet(), stripes, callable) == []
    assert possible_scales(Blurry(), stripes, callable) == [side / 96 for side in (64, 72, 80, 88)]


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_budgets_for_an_export_hold_in_int8(format, tmp_path, monkeypatch):
    if not can_convert(format):
        pytest.skip("there is no converter")
    monkeypatch.setattr("fieldzoo.compression.probes.PROBES", [(1, 0), (0.5, 0), (0.2, 0)])
    model = nn.Sequential(nn.Linear(8, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 4))
    budget = {"size_mb": 0.1, "latency_ms": 1000, "format": format, "precision": "int8"}
    result = compression.compress(model, torch.randn(256, 8).split(32), **budget, **QUICK)
    result.export(path := tmp_path / f"a.{format}", precision="int8")
    assert 60_000 < path.stat().st_size <= 100_000


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Sequential(block(3, 32), block(32, 32)), nn.Linear(32 * 4 * 4, 3)

    def forward(self, images):
        return self.head(self.body(images).view(len(images), -1))


def test_a_module_may_flatten_with_view():
    model, batches = Viewing().eval(), torch.randn(64, 3, 4, 4).split(16)
    result = compression.compress(model, batches, macs=0.5, **QUICK)
    assert flops(result.model, batches[0]) <= flops(model, batches[0]) / 2
    assert compression.distill(model, Viewing(), batches, steps=2).model(batches[0]).shape == (16, 3)


def test_steps_that_do_harm_are_undone():
    model, batches = Viewing().eval(), torch.randn(64, 3, 4, 4).split(16)
    refitted, wrecked = (
        compression.compress(model, batches, macs=0.5, pruning=QUICK["pruning"], steps=steps, lr=3, seed=0)
        for steps in (0, 5)
    )
    assert wrecked.fidelity == pytest.approx(refitted.fidelity, abs=1e-4)


def test_the_inner_loss_weighs_the_same_beside_a_loss_of_any_size():
    teacher, images = (
        nn.Sequential(nn.Sequential(block(3, 8), block(8, 8)), nn.Conv2d(8, 2, 1)),
        torch.randn(4, 3, 4, 4),
    )
    teacher.distillation_points = ["0.1"]
    student = deepcopy(teacher.eval())
    nn.init.normal_(student[0][0][0].weight)

    def gradient(size, **weights):
        objective = Imitation(teacher(images))
        objective.weight = size
        loss = DistillationLoss(student, teacher, images, objective, LossWeights(**weights))(student, images, None)
        gradients = torch.autograd.grad(loss, [*student.parameters()], materialize_grads=True)
        return float(nn.utils.get_total_norm(gradients))

    for size in (0.01, 100):
        assert gradient(size, output=0, inner=2) == pytest.approx(2 * gradient(size, inner=0), rel=1e-3)


def test_one_odd_example_does_not_set_the_inner_loss_s_weight():
    teacher = nn.Sequential(nn.Sequential(block(3, 8), block(8, 8)), nn.Conv2d(8, 2, 1)).eval()
    teacher.distillation_points = ["0.1"]
    student, images = deepcopy(teacher), torch.randn(32, 3, 4, 4)
    nn.init.normal_(student[0][0][0].weight)

    class Touchy(Imitation):
        def distillation_loss(self, outputs, wanted):
            is_odd = torch.allclose(wanted[0], teacher(images[:1])[0], atol=1e-5)
            return super().distillation_loss(outputs, wanted) * (1000 if is_odd else 1)

    usual, touchy = (
        DistillationLoss(student, teacher, images, kind(teacher(images)), LossWeights()).balance
        for kind in (Imitation, Touchy)
    )
    assert 0.99 * usual <= touchy < 2 * usual
