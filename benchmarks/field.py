"""The whole `predict` process on long and on many recordings, start-up times, and preparing ten times the data."""

import os
import shutil
import wave
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from common import made, parser, report, timed

from fieldzoo.runtime.sound.decoding import AudioStream

RATE = 48_000


def write_wav(path: Path, pieces: Iterable[bytes]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for piece in pieces:
            file.writeframes(piece)
    return path


def main() -> None:
    options = parser(__doc__).parse_args()
    work, birds = options.work / "field", options.data / "birds"
    shutil.rmtree(work, ignore_errors=True)
    model = made(work / "tiny.tflite", "export", "checkpoint=birds-tiny", "precision=int8")
    clips = []
    for file in sorted((birds / "test").glob("*.ogg"))[:60]:
        samples = np.resize(np.concatenate([chunk.samples for chunk in AudioStream(file, RATE)]), 5 * RATE)
        clips.append((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    for number, clip in enumerate(islice(cycle(clips), 1000)):
        write_wav(work / "many" / f"{number}.wav", [clip])
    inputs = {"one 5 s file": (work / "many/0.wav", 5), "1,000 files of 5 s": (work / "many", 5000)}
    for hours in (1, 10):
        inputs[f"{hours} h"] = write_wav(work / f"{hours}h.wav", islice(cycle(clips), 720 * hours)), 3600 * hours
    os.sync()

    records = {}
    for name, (path, audio_s) in inputs.items():
        arguments = [f"checkpoint={model}", f"input={path}", f"output={work}/out.csv", "overwrite=true"]
        seconds, megabytes = min(timed("predict", *arguments) for _ in range(3 if audio_s < 4000 else 1))
        records[f"predict {name}"] = {"seconds": seconds, "peak_mb": megabytes, "times_real_time": audio_s / seconds}
    for command in ("--help", "train --help", "list"):
        records[command] = {"seconds": min(timed(*command.split())[0] for _ in range(3))}
    for copies in (1, 10):
        os.environ["FIELDZOO_CACHE"] = str(work / f"cache{copies}")
        for copy in range(copies):
            shutil.copytree(birds / "train", folder := work / f"data{copies}/{copy}", copy_function=shutil.copyfile)
            folder.chmod(0o755)
            for file in folder.glob("*.ogg"):  # other bytes, so that the cache cannot take them for copies
                file.write_bytes(file.read_bytes() + bytes(copy))
        seconds, megabytes = timed("inspect", f"data.root={work}/data{copies}", f"data.classes={birds}/species.txt")
        records[f"prepare {copies} x the bird data"] = {"seconds": seconds, "peak_mb": megabytes}
    shutil.rmtree(work)
    report(options.work / "field.json", records)


if __name__ == "__main__":
    main()
