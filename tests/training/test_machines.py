"""Stand-ins for machines that the tests do not run on: another device, an older CPU, a cluster."""

import os
import subprocess

import pytest
import torch
from makers import COMMAND, RATE, metrics_of, tone
from torch import nn

import fieldzoo
from fieldzoo.training import make_module
from fieldzoo.training.muon import Muon
from fieldzoo.training.speed import suits_channels_last
from fieldzoo.training.transform import network_batch


@pytest.mark.parametrize("name", ["knocks-mlp", "music-mlp", "esc10-mobilenetv2"])
def test_moving_the_module_moves_the_front_end_too(name):
    """torch's `meta` device has no values, but refuses to be mixed with the CPU."""
    module = make_module(fieldzoo.load(name)).to("meta")
    waveforms = torch.zeros(2, module.model.info.window_samples, device="meta")
    features, _ = network_batch(module.model, (waveforms, torch.zeros(2, len(module.model.labels), device="meta")))
    assert features.is_meta and module.predict_step(waveforms)[0].shape == (2, len(module.model.labels))


def test_muon_resumes_with_all_its_state_on_the_device():
    def optimizer(device):
        layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).to(device)
        for parameter in layers.parameters():
            parameter.grad = torch.ones_like(parameter)
        return Muon([{"params": list(layers.parameters()), "weight_decay": 0.1}], 0.1, 0.9, torch.float32)

    (stored := optimizer("cpu")).step()
    (resumed := optimizer("meta")).load_state_dict(stored.state_dict())
    assert {tensor.device.type for state in resumed.state.values() for tensor in state.values()} == {"meta"}


def test_a_strided_1_x_1_convolution_of_the_input_trains_with_avx2(tones, tmp_path):
    brief = ["model.pretrained=false", "trainer.max_steps=3", "data.batch_size=8", "optimizer.name=adamw"]
    arguments = ["experiment=bird_sounds_b0", "model.backbone=repvgg_a0", *brief, "trainer.precision=32-true"]
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "MALLOC_CHECK_": "3"}
    subprocess.run([COMMAND, "train", *arguments, f"data.root={tones}", f"output={tmp_path}"], env=environment)
    assert len(fieldzoo.load(tmp_path).predict(tone(1000), RATE, threshold=0)) >= 2


def test_apple_s_gpus_get_no_channels_last():
    assert [suits_channels_last(nn.Conv2d(8, 8, 3), torch.device(name)) for name in ("cpu", "mps")] == [True, False]


def test_slurm_s_reserved_tasks_are_no_obstacle_and_started_ones_are_explained(cli, tones, tmp_path, monkeypatch):
    for name, value in {"NTASKS": 4, "JOB_NAME": "train", "JOB_ID": 1, "PROCID": 0, "LOCALID": 0, "NODEID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    arguments = ["train", "experiment=wheat_impacts", "trainer.max_steps=2", f"data.root={tones}"]
    cli(*arguments, f"output={tmp_path}/a")
    assert metrics_of(tmp_path / "a")["history"][-1]["step"] == 2
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    for extra in ([], ["trainer=ddp", "trainer.devices=4", "trainer.accelerator=cpu"]):
        assert "--ntasks-per-node" in cli(*arguments, *extra, f"output={tmp_path}/b", fails=True).error
