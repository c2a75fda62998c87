"""fieldzoo in an engineer's own code: their Trainer, their callbacks and their network."""

import subprocess
import sys
import textwrap

import lightning
import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from makers import IMAGE_TRAINING, PITCHES, RATE, SOUND_TRAINING, read_data, tone, write_sound
from torch import nn

import fieldzoo

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def trainer(**arguments):
    arguments.setdefault("enable_checkpointing", False)
    return lightning.Trainer(logger=False, enable_progress_bar=False, enable_model_summary=False, **arguments)


def test_from_a_user_s_trainer_to_an_export(tones, tmp_path):
    module, data = fieldzoo.build(*SOUND_TRAINING, f"data.root={tones}", "data.batches_per_epoch=50")
    best = ModelCheckpoint(tmp_path, monitor="val/loss")
    own = trainer(max_steps=150, callbacks=[EarlyStopping("val/loss"), best], enable_checkpointing=True)
    own.fit(module, datamodule=data)
    module = type(module).load_from_checkpoint(best.best_model_path, weights_only=True)
    (figures,) = trainer().validate(
        module, datamodule=type(data).load_from_checkpoint(best.best_model_path), verbose=False
    )
    assert figures["val/loss"] == pytest.approx(float(best.best_model_score), rel=1e-3)
    assert figures["val/macro_ap"] > 0.9 and module(torch.zeros(3, RATE)).shape == (3, 2)

    fieldzoo.save_model(module, tmp_path / "a.safetensors", data)
    saved = fieldzoo.load(tmp_path / "a.safetensors")
    assert saved.info.metrics["macro_ap"] == pytest.approx(fieldzoo.evaluate_model(saved, data)["macro_ap"])
    small = fieldzoo.compress_model(module, data, "budget.macs=0.5", f"output={tmp_path / 'run'}")
    teacher = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["checkpoint"]
    assert fieldzoo.load(teacher).info.macs == saved.info.macs
    assert small.info.macs <= saved.info.macs / 2 and small.info.split == saved.info.split
    assert fieldzoo.export_model(small, tmp_path / "a.onnx", data)["macro_ap"] > 0.9
    for label, pitch in PITCHES.items():
        assert {record.label for record in fieldzoo.load(tmp_path / "a.onnx").predict(tone(pitch), RATE)} == {label}
    with pytest.raises(fieldzoo.FieldzooError, match="already exists"):
        fieldzoo.save_model(module, tmp_path / "a.safetensors")


def test_a_trainer_with_no_limit_follows_the_recipe(features):
    module, data = fieldzoo.build(*features)
    (own := trainer(callbacks=[EarlyStopping("val/loss")])).fit(module, datamodule=data)
    assert own.global_step == 16 and own.optimizers[0].param_groups[0]["lr"] == pytest.approx(0)
    assert own.test(module, datamodule=data, verbose=False)[0]["test/loss"] == own.validate(module, data)[0]["val/loss"]


@pytest.mark.parametrize("name", ["detector", "pruned", "frozen"])
def test_every_kind_of_module_comes_back_from_its_checkpoint(name, tones, boxes, tmp_path):
    overrides = {
        "detector": [*IMAGE_TRAINING[:4], f"data.root={boxes}"],
        "pruned": ["checkpoint=esc10-mobilenetv2", f"data.root={tones}", "data.batch_size=4"],
        "frozen": ["checkpoint=birds-tiny", "experiment=few_clips", f"data.root={tones}"],
    }
    module, data = fieldzoo.build(*overrides[name])
    (own := trainer(max_steps=2)).fit(module, datamodule=data)
    assert {"train/loss", "val/loss", f"val/{module.metric_name}"} == set(own.callback_metrics)
    own.save_checkpoint(tmp_path / "a.ckpt")
    again, inputs = type(module).load_from_checkpoint(tmp_path / "a.ckpt"), next(iter(data.val_dataloader()))[0]
    torch.testing.assert_close(again.eval()(inputs), module.eval()(inputs), atol=1e-4, rtol=1e-4)
    assert again.hparams == module.hparams and again.model.labels == module.model.labels


def test_seed_everything_decides_the_run(features):
    def trained(seed):
        lightning.seed_everything(seed, verbose=False)
        module, data = fieldzoo.build(*features)
        first_batch = next(iter(data.train_dataloader()))[0]
        trainer().fit(module, datamodule=data)
        return first_batch, module.model.network.classifier.weight

    first, same, other = map(trained, (1, 1, 2))
    assert all(map(torch.equal, first, same)) and not any(map(torch.equal, first, other))


@pytest.mark.parametrize("stop", [6, 10])
def test_a_run_resumed_at_any_step_ends_as_a_whole_one(features, tmp_path, stop):
    def trained(**fit):
        module, data = fieldzoo.build(*features, "data.batches_per_epoch=5", "model.dropout=0", "seed=0")
        saving = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1)
        (own := trainer(max_steps=16, callbacks=[saving], enable_checkpointing=True)).fit(module, data, **fit)
        assert own.global_step == 16
        return module.state_dict()

    whole = trained()
    torch.testing.assert_close(trained(ckpt_path=tmp_path / f"step={stop}.ckpt"), whole)


@pytest.mark.parametrize(
    "length", [{"max_steps": 8}, {"max_epochs": 2}, {"max_steps": 4, "accumulate_grad_batches": 2}]
)
def test_mixing_and_batch_statistics_stop_for_the_final_steps(tones, length):
    class Watch(lightning.Callback):
        def on_train_batch_end(self, trainer, module, outputs, batch, index):
            norm = next(layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d))
            seen.append((bool((batch[1].sum(1) > 1).any()), norm.training))

    ending = ["data.mix=1", "data.unmixed=0.25", "optimizer.freeze_bn_fraction=0.5", "data.batches_per_epoch=4"]
    seen, built = [], fieldzoo.build(*SOUND_TRAINING, *ending, "data.batch_size=48", f"data.root={tones}")
    trainer(callbacks=[Watch()], limit_val_batches=1, **length).fit(*built)
    assert seen == [(True, True)] * 4 + [(True, False)] * 2 + [(False, False)] * 2


def test_keep_best_ends_with_the_weights_that_validated_best(features):
    class Spoil(lightning.Callback):
        def on_train_epoch_start(self, trainer, module):
            module.model.network.classifier.weight.data *= -1 if trainer.current_epoch == 2 else 1

    module, data = fieldzoo.build(*features, "keep_best=true", "optimizer.lr=0.02", "data.batches_per_epoch=8")
    trainer(max_steps=17, callbacks=[Spoil()]).fit(module, data)
    assert module.history[-1]["validation"] < 0.5 and fieldzoo.evaluate_model(module, data)["accuracy"] == 1


def test_each_pass_over_a_loader_gives_new_batches(tones):
    data = read_data(tones, batches_per_epoch=1, batch_size=2)
    data.setup()
    loader = data.train_dataloader()
    assert not torch.equal(*(next(iter(loader))[0] for _ in range(2)))


def test_build_refuses_what_is_the_trainer_s(features):
    with pytest.raises(fieldzoo.FieldzooError, match="your own"):
        fieldzoo.build(*features, "trainer.precision=bf16-mixed")


@pytest.mark.parametrize("name", ["birds-tiny", "knocks-mlp", "pigs-yolov3"])
def test_an_entry_takes_a_new_number_of_classes(name, tmp_path):
    original, model = fieldzoo.load(name), fieldzoo.load(name, num_classes=4)
    inputs = torch.rand(2, *model.info.input_shape)
    torch.testing.assert_close(model.embed(inputs), original.embed(inputs))
    scores = model.scores(model.train()(inputs))[-1]
    scores.sum().backward()
    assert scores.shape[-1] == len(model.labels) == 4 and next(model.network.parameters()).grad is not None
    fieldzoo.save_model(model, tmp_path / "a.safetensors")
    np.testing.assert_array_equal(
        fieldzoo.load(tmp_path / "a.safetensors").infer(inputs.numpy())[-1], model.infer(inputs.numpy())[-1]
    )


def test_a_model_that_is_trained_further_still_knows_the_classes_that_stay(tmp_path):
    source = fieldzoo.load("birds-tiny")
    for seed, label in enumerate([source.labels[7], source.labels[2], "new"] * 2):
        write_sound(tmp_path / label / f"{seed}.wav", tone(2000, seed=seed))
    model = fieldzoo.build("checkpoint=birds-tiny", f"data.root={tmp_path}")[0].model.eval()
    inputs = 0.1 * torch.randn(2, *model.info.input_shape)
    assert model.labels == [source.labels[2], source.labels[7], "new"]
    torch.testing.assert_close(model(inputs)[:, :2], source(inputs)[:, [2, 7]])


OWN_PACKAGE = """
    import torch
    from torch import nn

    class Stack(nn.Module):
        def __init__(self, inputs, classes, channels=32):
            super().__init__()
            self.register_buffer("gain", torch.tensor(0.5), persistent=False)
            self.body = nn.Sequential()
            for width in (inputs, channels, channels):
                self.body.extend([nn.Conv2d(width, channels, 3, 2), nn.BatchNorm2d(channels), nn.ReLU()])
            self.out = nn.Linear(channels, classes)

        def forward(self, pictures):
            return self.out(self.body(pictures * self.gain).mean((2, 3)))
"""


def test_a_network_in_a_user_s_own_package(cli, tones, tmp_path, monkeypatch):
    (tmp_path / "site/own-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/own-1.dist-info/METADATA").write_text("Name: own\nVersion: 1\n")
    (tmp_path / "site/own-1.dist-info/entry_points.txt").write_text("[fieldzoo.networks]\nstack = own_nets:Stack\n")
    (tmp_path / "site/own_nets.py").write_text(textwrap.dedent(OWN_PACKAGE))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    training = ["train", "model.network.kind=stack", "model.resolution=0.3", "data.batch_size=16", f"data.root={tones}"]
    assert "did you mean channels?" in cli(*training, "model.network.chanels=4", "output=a", fails=True).error
    assert "no such argument" in cli(*training, "model.dropout=0.5", "output=a", fails=True).error
    cli(*training, "model.network.channels=24", "trainer.max_steps=120", "output=a")
    brief = ["compression.steps=30", "compression.pruning.rounds=1", "compression.pruning.refit_samples=64"]
    cli("compress", "checkpoint=a", f"data.root={tones}", "budget.macs=0.6", *brief, "output=b")
    cli("export", "checkpoint=b", "output=b.onnx")
    big, small = fieldzoo.load("a"), fieldzoo.load("b", num_classes=5)
    assert (big.info.architecture, big.network.out.in_features) == (
        "stack",
        24,
    ) and small.info.macs <= 0.6 * big.info.macs
    assert small.embed(tone(1000), RATE).shape == (1, small.network.out.in_features)
    for label, pitch in PITCHES.items():
        assert (
            max(fieldzoo.load("b.onnx").predict(tone(pitch), RATE, threshold=0), key=lambda r: r.score).label == label
        )
    elsewhere = subprocess.run(
        [sys.executable, "-m", "fieldzoo", "benchmark", "checkpoint=b"], capture_output=True, text=True
    )
    assert "Install or import the package that registers it" in elsewhere.stderr
