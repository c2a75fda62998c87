"""Training steps per second against a plain timm and torchaudio loop, on the same network, batches and threads."""

import time
from copy import deepcopy

import numpy as np
import timm
import torch
import torchaudio
from common import parser, report

import fieldzoo
from fieldzoo.workflows.building import feed_for
from fieldzoo.workflows.exporting import split_data
from fieldzoo.zoo.fitting import fit
from fieldzoo.zoo.speed import keep_freed_memory
from fieldzoo.zoo.training import ADAMW, Training

WARM_UP, STEPS = 8, 50


def main() -> None:
    options = parser(__doc__).parse_args()
    model = fieldzoo.load(options.work / "birds/b0")
    data = split_data(model, model.info.data | {"root": str(options.data / "birds/train")})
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
        feed = feed_for(model, data)
        trainer = {"max_steps": steps}
        fit(Training(deepcopy(model.network), model.objective(), ADAMW, feed.prepare), feed.loader(0, trainer), trainer)

    records = {}
    for loop in (plain, ours):
        loop(WARM_UP)
        started = time.perf_counter()
        loop(STEPS)
        records[loop.__name__] = {
            "windows_per_s": STEPS * data.settings["batch_size"] / (time.perf_counter() - started)
        }
    report(options.work / "training_speed.json", records)


if __name__ == "__main__":
    main()
