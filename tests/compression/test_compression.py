import itertools
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import fieldzoo
from fieldzoo import FieldzooError, compression
from fieldzoo.compression import Exclusive, Pruning
from fieldzoo.compression.budgeting import prune_to
from fieldzoo.compression.distillation.loss import DistillationLoss
from fieldzoo.compression.equalisation import equalise
from fieldzoo.compression.own_model import OwnModel
from fieldzoo.compression.pruning import knapsack, refit
from fieldzoo.compression.pruning.allocation import width_options
from fieldzoo.compression.pruning.cost import SUMS, WORK, Work, fit_prices
from fieldzoo.compression.pruning.importance import taylor_importance
from fieldzoo.compression.pruning.junctions import find_junctions
from fieldzoo.compression.pruning.pruner import Pruner
from fieldzoo.compression.pruning.regression import Ridge
from fieldzoo.compression.pruning.structure import Structure
from fieldzoo.compression.tracing import count_macs, count_parameters, removable_blocks
from fieldzoo.configs.compression import Limits, LossWeights
from fieldzoo.zoo.shape import output_widths

QUICK = Pruning(rounds=2, importance_samples=16, refit_samples=128)


def images(count=8, side=32):
    return list(torch.randn(count, 16, 3, side, side, generator=torch.Generator().manual_seed(0)))


def network(name):
    """Random weights, with the BatchNorm statistics of a trained network."""
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=5)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            nn.init.uniform_(module.weight, 0.05, 1)
    model(torch.cat(images()))
    return model.eval()


@given(st.integers(0, 10_000), st.integers(1, 2))
def test_the_knapsack_matches_brute_force(seed, limits):
    rng = np.random.default_rng(seed)
    losses = [rng.random(rng.integers(1, 5)) * 10.0 ** rng.integers(-9, -5) for _ in range(5)]
    costs = [rng.integers(0, 10**7, (len(options), limits)) for options in losses]
    capacities = rng.integers(10**7, 4 * 10**7, limits)

    def total(values, choice):
        return sum(options[index] for options, index in zip(values, choice, strict=True))

    choices = itertools.product(*(range(len(options)) for options in losses))
    fitting = [total(losses, choice) for choice in choices if (total(costs, choice) <= capacities).all()]
    solution = knapsack.solve(losses, costs, capacities)
    assert (solution is None) == (not fitting)
    if fitting:
        assert (total(costs, solution) <= capacities).all()
        assert total(losses, solution) == pytest.approx(min(fitting), rel=1e-5, abs=0)


@pytest.mark.parametrize("name", ["test_efficientnet", "test_resnet"])
@pytest.mark.parametrize("seed", range(3))
def test_predicted_cost_is_the_true_cost(name, seed):
    model, example, rng = network(name), images()[0], np.random.default_rng(seed)
    structure = Structure(model, example, remove_blocks=True)
    widths = np.array([rng.choice(width_options(group, 8)) for group in structure.groups])
    work = dict(zip(WORK, Work(structure)(widths), strict=True))
    structure.prune([np.arange(width) for width in widths])
    assert work["dense_macs"] + work["grouped_macs"] == count_macs(model, example)
    assert work["parameters"] == count_parameters(model)


def test_residual_blocks_and_gates_are_found_without_their_names():
    model = network("efficientnet_b0")
    expected = {
        name for name, module in model.named_modules() if getattr(module, "has_skip", False) or name.endswith(".se")
    }
    assert set(removable_blocks(model, images()[0])) == expected


def test_only_the_classifier_of_mobilenet_is_left_whole():
    assert Structure(network("mobilenetv2_035"), images()[0]).whole_layers() == ["classifier"]


def test_importance_is_the_squared_gradient_of_each_gate():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))
    inputs, labels = torch.randn(20, 4), torch.randint(3, (20,))
    (importance,) = taylor_importance(Structure(model, inputs), [(inputs, labels)], Exclusive(), true_labels=True)
    hidden, gates = model[:2](inputs), torch.ones(20, 6, requires_grad=True)
    gated = hidden.mean(0) + (hidden - hidden.mean(0)) * gates
    nn.functional.cross_entropy(model[2](gated), labels, reduction="sum").backward()
    assert importance.channels == pytest.approx(gates.grad.square().mean(0).numpy(), rel=1e-4)


@pytest.mark.parametrize("budget", [{"macs": 0.6}, {"macs": 0.2}, {"params": 0.4}, {"params": 90_000}])
def test_the_result_is_just_within_budget(budget):
    model, example = network("test_efficientnet"), images()[0]
    ((name, value),) = budget.items()
    full = count_macs(model, example) if name == "macs" else count_parameters(model)
    result = compression.compress(model, images(), steps=0, pruning=QUICK, **budget).model
    cost = count_macs(result, example) if name == "macs" else count_parameters(result)
    assert 0.97 <= cost / (value * full if value <= 1 else value) <= 1


def test_an_impossible_budget_names_one_that_can_be_met():
    model = network("test_efficientnet")
    with pytest.raises(FieldzooError, match="smallest possible") as refusal:
        compression.compress(model, images(), macs=1e-6)
    smallest = float(str(refusal.value).split("which is ")[1].split()[0])
    result = compression.compress(model, images(), macs=smallest, steps=0, pruning=QUICK)
    assert result.info.macs <= smallest * count_macs(model, images()[0])


def test_the_refit_recovers_channels_that_repeat_others():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4))
    model.extend([nn.AdaptiveMaxPool2d(1), nn.Flatten()]).eval()
    with torch.no_grad():  # half of the channels are faint copies of the others
        model[0].weight[8:], model[0].bias[8:] = model[0].weight[:8] / 10, model[0].bias[:8] / 10
        model[2].weight[:, 8:] = model[2].weight[:, :8]

    def error(refit_samples):
        result = compression.compress(model, images(), macs=0.51, steps=0, pruning=Pruning(1, 128, refit_samples))
        return (result.model(images()[0]) - model(images()[0])).abs().max()

    assert error(128) < error(0) / 20


def test_the_refit_leaves_a_network_that_trains_as_it_evaluates():
    inputs, pruning = torch.cat(images()[1:]), Pruning(2, 16, 112)  # the first batch is held out
    student = compression.compress(network("test_resnet"), images(), macs=0.3, steps=0, pruning=pruning).model
    evaluated = student(inputs)
    assert (student.train()(inputs) - evaluated).std() < 0.05 * evaluated.std(0).mean()


def test_a_task_loss_keeps_negative_targets_and_skips_missing_ones():
    class Regression(Exclusive):
        loss = staticmethod(nn.functional.mse_loss)

    student, inputs, weights = nn.Linear(4, 1), torch.randn(3, 4), LossWeights(1, 0, 0)
    loss = DistillationLoss(student, nn.Linear(4, 1), inputs, Regression(), weights)
    targets = torch.tensor([[-2.0], [1.0], [torch.nan]])
    torch.testing.assert_close(loss(student, inputs, targets), (student(inputs) - targets)[:2].square().mean())


def test_distillation_brings_the_student_closer_on_new_inputs():
    model = nn.Sequential(nn.Conv2d(3, 32, 1), nn.ReLU(), nn.Conv2d(32, 32, 1), nn.ReLU(), nn.Conv2d(32, 5, 1))
    inputs = torch.randn(64, 3, 4, 4)

    def distance(steps):
        result = compression.compress(model, images(side=4), macs=0.4, steps=steps, lr=1e-2, pruning=Pruning(1, 16, 0))
        return nn.functional.mse_loss(result.model(inputs), model(inputs))

    assert distance(60) < distance(0) / 2


def test_a_layer_with_a_hard_coded_width_is_left_whole():
    class Rigid(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.last = nn.Linear(4, 30), nn.Linear(30, 12), nn.Linear(12, 2)

        def forward(self, inputs):
            return self.last(self.second(self.first(inputs).relu()).view(-1, 12))

    result = compression.compress(Rigid(), [torch.randn(64, 4)], params=0.5, steps=0)
    assert result.whole_layers == ["second", "last"]
    assert result.model(torch.randn(3, 4)).shape == (3, 2)


def test_resnet18_is_untouched_and_its_result_reloads_and_exports(tmp_path):
    model = network("resnet18").train()
    before = deepcopy(model.state_dict())
    loader = torch.utils.data.DataLoader([(image, 1) for image in torch.cat(images(4))], 16)
    result = compression.compress(model, loader, macs=0.2, steps=3, pruning=Pruning(2, 16, 32))
    assert model.training and result.whole_layers == ["fc"]
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)

    result.save(tmp_path / "small.safetensors")
    script = (
        "import timm, torch; from fieldzoo.compression import load;"
        "model = load('small.safetensors', timm.create_model('resnet18', num_classes=5));"
        "print(model(torch.ones(1, 3, 32, 32)).sum().item())"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    expected = result.model(torch.ones(1, 3, 32, 32)).sum().item()
    assert float(printed) == pytest.approx(expected, abs=1e-4)
    result.export(tmp_path / "small.onnx")
    assert fieldzoo.load(tmp_path / "small.onnx").infer(np.ones((1, 3, 32, 32)))[0].sum() == pytest.approx(
        expected, abs=1e-3
    )


def test_prices_are_recovered_from_probes():
    rng = np.random.default_rng(0)
    prices = rng.random(len(SUMS)) * 10.0 ** -np.arange(len(SUMS))
    work = rng.random((12, len(SUMS))) * 10.0 ** np.arange(len(SUMS))
    probes = [{"work": dict(zip(SUMS, row, strict=True)), "latency_ms": row @ prices} for row in work]
    assert fit_prices(probes, "latency_ms") == pytest.approx([*prices, 0], rel=1e-6)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.SiLU])
def test_equalisation_levels_ranges_only_where_outputs_stay_the_same(activation):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8), activation(), nn.Conv2d(8, 8, 3, groups=8)).eval()
    model[1].weight.data = torch.logspace(-0.5, 0.5, 8)
    inputs = images()[0]
    expected = model(inputs)
    equalise(model, inputs)
    torch.testing.assert_close(model(inputs), expected, atol=1e-4, rtol=0)
    peaks = model[:3](inputs).amax((0, 2, 3))
    assert (peaks.max() / peaks.min() < 1.01) == (activation is nn.ReLU)


def test_a_junction_lies_after_the_norm_and_the_shortcut():
    model = network("test_resnet")
    junctions = {tuple(own.layers.items()): own for own in find_junctions(model, images()[0])}
    assert junctions[(("layer1.0.conv1", "layer1.0.bn1"),)].activation == "layer1.0.act1"
    joint = junctions[("layer2.0.conv2", "layer2.0.bn2"), ("layer2.0.downsample.1", "layer2.0.downsample.2")]
    assert joint.activation == joint.place.module == "layer2.0.act2"


@pytest.mark.parametrize("most_values", [10**9, 2**17], ids=["at once", "in chunks"])
def test_the_refit_repairs_damage_wherever_it_is(most_values, monkeypatch):
    monkeypatch.setattr(refit, "MAX_ACTIVATION", most_values)
    teacher, batches = network("test_resnet"), images(16)
    student, fresh = deepcopy(teacher), torch.randn(32, 3, 32, 32)
    for layer in student.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data[:, ::4] *= 0.5

    def error():
        with torch.no_grad():
            return (student.forward_features(fresh) - teacher.forward_features(fresh)).square().mean()

    damaged = error()
    refit.Refit(teacher, torch.cat(batches))(
        student, {name: torch.arange(n) for name, n in output_widths(student).items()}
    )
    assert error() < damaged / 10


def test_a_fit_through_a_relu_beats_a_plain_one():
    torch.manual_seed(0)
    inputs, base = torch.randn(2000, 6), torch.zeros(2000, 3)
    before = inputs @ torch.randn(6, 3) - 1
    before = torch.where(before > 0, before, 5 * before)  # no line fits it, but one fits all that the ReLU passes

    def error(weight, offset):
        return ((inputs @ weight.T + offset).relu() - before.relu()).square().mean()

    ridge = Ridge(inputs.clone())
    assert error(*ridge.solve_through(torch.relu, base, before, before.relu())) < error(*ridge.solve(before)) / 5


def test_a_speedup_is_over_the_model_with_its_own_activation(monkeypatch):
    def made_up_times(probes):
        """SiLU doubles them."""
        return {
            path: probe.info.metrics["work"]["dense_macs"] * (1 + (b"Sigmoid" in path.read_bytes()))
            for path, probe in probes.items()
        }

    monkeypatch.setattr("fieldzoo.runtime.latency_table.latencies_ms", made_up_times)
    monkeypatch.setattr("fieldzoo.compression.probes.PROBES", [(1, 0), (0.3, 0)])
    batches = torch.randn(64, 8).split(16)
    own = OwnModel(nn.Sequential(nn.Linear(8, 240), nn.SiLU(), nn.Linear(240, 4)), batches, "cpu")
    pruner = Pruner(own.model.network, own.features, Pruning(rounds=1, refit_samples=0, activation="relu"))
    arguments = own.feed.batches(False), Exclusive(), "onnx", "fp32"
    student, readings = prune_to(Limits(speedup=6), own.model, pruner, *arguments)
    assert readings["speedup"] == pytest.approx(6, rel=0.03)
    assert student.module[0].out_features == pytest.approx(80, abs=2)
