"""Training steps per second against a plain timm and torchaudio loop, on the same network, batches and threads."""

import time
from copy import deepcopy

import numpy as np
import timm
import torch
import torchaudio
from common import home_model, parser, report, settings_of

import fieldzoo
from fieldzoo.configs.training import Optimizer, Trainer
from fieldzoo.training import make_module
from fieldzoo.training.fitting import fit
from fieldzoo.training.speed import keep_freed_memory
from fieldzoo.workflows.exporting import split_data

WARM_UP, STEPS = 8, 50


def main() -> None:
    options = parser(__doc__).parse_args()
    model = fieldzoo.load(folder := home_model(options, "bird_sounds_b0"))
    data = split_data(model, settings_of(folder, options.data / "birds/train").data)
    front = model.info.frontend
    mel = torchaudio.transforms.MelSpectrogram(
        front["sample_rate"],
        front["n_fft"],
        None,
        front["hop"],
        front["f_min"],
        front["f_max"],
        n_mels=front["mels"],
        center=False,
    )
    network = timm.create_model("efficientnet_b0", pretrained=True, in_chans=1, num_classes=len(model.labels))
    optimizer = torch.optim.AdamW(network.parameters())

    def plain(steps: int) -> None:
        for step in range(steps):
            waveforms, targets = data.draw(np.random.default_rng(step))
            optimizer.zero_grad()
            logits = network((mel(waveforms) + 1e-6).log()[:, None])
            torch.nn.functional.binary_cross_entropy_with_logits(logits, targets).backward()
            optimizer.step()

    def ours(steps: int) -> None:
        keep_freed_memory()  # it cannot be undone, so the plain loop goes first
        fit(make_module(deepcopy(model), Optimizer(lr=1e-3), steps), data.train_dataloader(), Trainer(steps), 0)

    records = {}
    for loop in (plain, ours):
        loop(WARM_UP)
        started = time.perf_counter()
        loop(STEPS)
        records[loop.__name__] = {"windows_per_s": STEPS * data.settings.batch_size / (time.perf_counter() - started)}
    report(options.work / "training_speed.json", records)


if __name__ == "__main__":
    main()
