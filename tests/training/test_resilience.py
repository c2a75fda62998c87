"""Training that is killed, runs out of disk, diverges, or spreads over processes."""

import os
import resource
import signal
import subprocess
import time

import pytest
import torch
from makers import COMMAND, RAY, RAY_ENVIRONMENT, SOUND_TRAINING, metrics_of, rows_of
from safetensors.torch import load_file

from fieldzoo.training.callbacks import SaveEachEpoch
from fieldzoo.training.module import TrainingModule


@pytest.fixture
def training(tones):
    return ["train", *SOUND_TRAINING, "trainer.max_steps=60", "data.batches_per_epoch=10", f"data.root={tones}"]


@pytest.fixture
def compressing(sound_model, tones):
    return [
        "compress",
        f"checkpoint={sound_model}",
        "compression.steps=60",
        "data.batches_per_epoch=10",
        f"data.root={tones}",
    ]


def assert_same_weights(first, second):
    torch.testing.assert_close(
        *(load_file(folder / "model.safetensors") for folder in (first, second)), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize(("command", "stop"), [("training", signal.SIGKILL), ("compressing", signal.SIGINT)])
def test_a_stopped_run_resumes_to_the_same_model(cli, request, tmp_path, command, stop):
    arguments, broken = request.getfixturevalue(command), tmp_path / "broken"
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child would inherit a shell's ignoring it
    process = subprocess.Popen([COMMAND, *arguments, f"output={broken}"], stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, handler)
    while process.poll() is None and not (broken / "last.ckpt").exists():
        time.sleep(0.01)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode and not (broken / "model.safetensors").exists()
    assert "resume=true" in cli(*arguments, f"output={broken}", fails=True).error
    assert "differs in its seed" in cli(*arguments, f"output={broken}", "resume=true", "seed=5", fails=True).error
    cli(*arguments, f"output={broken}", "resume=true")
    cli(*arguments, f"output={tmp_path}/whole")
    assert_same_weights(broken, tmp_path / "whole")


def after_first_checkpoint(monkeypatch, sabotage):
    start = TrainingModule.on_train_epoch_start
    monkeypatch.setattr(
        TrainingModule, "on_train_epoch_start", lambda self: (self.current_epoch and sabotage(self), start(self))
    )


def test_a_nan_loss_leaves_the_last_good_checkpoint(cli, training, tmp_path, monkeypatch):
    after_first_checkpoint(monkeypatch, lambda module: module.model.network.classifier.bias.data.fill_(torch.nan))
    assert "NaN" in cli(*training, f"output={tmp_path}", fails=True).error
    checkpoint = torch.load(tmp_path / "last.ckpt")
    assert (
        checkpoint["global_step"] == 10 and checkpoint["state_dict"]["model.network.classifier.bias"].isfinite().all()
    )


def test_a_full_disk_leaves_the_last_good_checkpoint(cli, training, tmp_path, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    after_first_checkpoint(monkeypatch, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1])))
    try:
        error = cli(*training, f"output={tmp_path}", fails=True).error
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in error and torch.load(tmp_path / "last.ckpt")["global_step"] == 10
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "last.ckpt", "logs"]


def test_spawned_workers_give_the_same_model(cli, training, tmp_path):
    cli(*training, f"output={tmp_path}/alone")
    subprocess.run([COMMAND, *training, "data.workers=1", f"output={tmp_path}/helped"], check=True, timeout=200)
    assert_same_weights(tmp_path / "alone", tmp_path / "helped")


@pytest.mark.parametrize("command", ["training", "compressing"])
def test_two_processes_write_one_model(request, tmp_path, command):
    arguments = [*request.getfixturevalue(command), "trainer=ddp", "trainer.accelerator=cpu", "output=site (2)"]
    subprocess.run([COMMAND, *arguments], check=True, timeout=200, cwd=tmp_path)
    (folder,) = tmp_path.iterdir()
    assert sorted(path.name for path in folder.iterdir()) == [
        "config.yaml",
        "logs",
        "metrics.json",
        "model.safetensors",
        "report.html",
    ]
    assert metrics_of(folder)["validation"]["macro_ap"] > 0.8


def test_a_sweep_on_a_local_ray_cluster(tones, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_ray_launcher")
    sweep = ["experiment=wheat_impacts", "trainer.max_steps=50", "seed=0,1", f"data.root={tones}", f"output={tmp_path}"]
    subprocess.run(
        [COMMAND, "train", "--multirun", *RAY, *sweep], check=True, timeout=200, env=os.environ | RAY_ENVIRONMENT
    )
    assert [row["overrides"] for row in rows_of(tmp_path / "summary.csv")] == ["seed=0", "seed=1"]
    first, second = (metrics_of(tmp_path / job)["history"][-1] for job in "01")
    assert first["step"] == second["step"] == 50 and first["loss"] != second["loss"]


def test_tensorboard_by_override(cli, training, tmp_path):
    pytest.importorskip("tensorboard")
    cli(*training, "trainer.logger=tensorboard", f"output={tmp_path}")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logged = EventAccumulator(str(next(tmp_path.rglob("events.out.tfevents.*")))).Reload().Scalars("train/loss")
    assert [event.value for event in logged] == pytest.approx([row["loss"] for row in metrics_of(tmp_path)["history"]])


@pytest.mark.parametrize("length", [["trainer.max_steps=11"], ["trainer.max_steps=-1", "trainer.max_epochs=3"]])
@pytest.mark.parametrize("epochs", [1, 3])
def test_a_resumed_run_has_the_steps_and_history_of_a_whole_one(cli, features, tmp_path, monkeypatch, length, epochs):
    def save_and_stop(callback, trainer, module):
        save(callback, trainer, module)
        if len(module.history) == epochs:
            raise KeyboardInterrupt

    arguments, save = ["train", *features, *length, "data.batches_per_epoch=4"], SaveEachEpoch.on_train_epoch_end
    with monkeypatch.context() as patch:
        patch.setattr(SaveEachEpoch, "on_train_epoch_end", save_and_stop)
        cli(*arguments, f"output={tmp_path}/broken", fails=True)
    cli(*arguments, f"output={tmp_path}/broken", "resume=true")
    cli(*arguments, f"output={tmp_path}/whole")
    assert metrics_of(tmp_path / "broken")["history"] == metrics_of(tmp_path / "whole")["history"]
    assert_same_weights(tmp_path / "broken", tmp_path / "whole")
