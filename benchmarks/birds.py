"""The bird models against BirdNET v2.4: accuracy on the test recordings, and speed side by side."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from common import exported, made, metrics_of, parser, report
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import fieldzoo
from fieldzoo.datamodules.annotations import read_audacity
from fieldzoo.runtime.audio import AudioStream
from fieldzoo.runtime.segments import windows
from fieldzoo.runtime.tables import write_csv
from fieldzoo.runtime.timing import best_times_ms

BIRDNET_RATE, BIRDNET_WINDOW = 48_000, 144_000
SETTLING = ["data.classes=species.txt", "optimizer.lr=1e-4", "optimizer.settle=1", "trainer.max_steps=300"]
TINY = [
    "compression.optimizer.settle=0",
    "compression=int8",
    "format=tflite",
    "precision=int8",
    "budget.latency_ms=0.33",
    "budget.size_mb=0.98",
]


def birdnet_call(path: Path):
    interpreter = Interpreter(model_path=str(path), num_threads=1)
    interpreter.allocate_tensors()
    first, last = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]

    def call(samples: np.ndarray) -> np.ndarray:
        interpreter.set_tensor(first, samples[None])
        interpreter.invoke()
        return interpreter.get_tensor(last)

    return call


def birdnet_predictions(path: Path, data: Path, output: Path) -> Path:
    """Logistic regression on BirdNET's embeddings, fitted on all training recordings."""
    if output.exists():
        return output
    interpreter = Interpreter(model_path=str(path), num_threads=1, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    species = (data / "species.txt").read_text(encoding="utf-8").splitlines()

    def embedded(part: str):
        for file in sorted((data / part).glob("*.ogg")):
            events = read_audacity(file.with_suffix(".txt"))
            for start, end, samples in windows(AudioStream(file, BIRDNET_RATE), BIRDNET_WINDOW, BIRDNET_WINDOW):
                interpreter.set_tensor(interpreter.get_input_details()[0]["index"], samples[None])
                interpreter.invoke()
                heard = {e.label for e in events if e.start_s < end / BIRDNET_RATE and e.end_s > start / BIRDNET_RATE}
                embedding = interpreter.get_tensor(interpreter.get_output_details()[0]["index"] - 1)[0]
                yield file.name, embedding, [name in heard for name in species]

    _, embeddings, targets = zip(*embedded("train"), strict=True)
    classifier = OneVsRestClassifier(LogisticRegression(max_iter=1000)).fit(np.array(embeddings), np.array(targets))
    files, embeddings, _ = zip(*embedded("test"), strict=True)
    scores = zip(files, classifier.predict_proba(np.array(embeddings)), strict=True)
    write_csv(
        output, ["file", "label", "score"], ((f, *pair) for f, row in scores for pair in zip(species, row, strict=True))
    )
    return output


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--birdnet", type=Path, required=True, help="BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite")
    arguments.add_argument("--scorer", type=Path, required=True, help="a script: PREDICTIONS RECORDINGS SPECIES")
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the tiny model's compression")
    options = arguments.parse_args()
    data, work = options.data / "birds", options.work / "birds"
    root = f"data.root={data / 'train'}"

    def scored(predictions: Path) -> dict[str, float]:
        printed = subprocess.check_output(
            [sys.executable, options.scorer, predictions, data / "test", data / "species.txt"]
        )
        return dict(zip(["ap", "auc"], map(float, re.findall(rb"\d\.\d+", printed)), strict=True))

    teacher = made(work / "teacher-0", "train", "experiment=bird_sounds", root, "data.classes=species.txt")
    small = made(work / "small-0", "compress", f"checkpoint={teacher}", root, "budget.macs=0.25")
    files = {"teacher, tflite fp32": exported(teacher, "tflite")}
    files |= {f"small, {format} fp32": exported(small, format) for format in ("onnx", "tflite")}
    files |= {f"small, {format} int8": exported(small, format, "int8", data / "train") for format in ("onnx", "tflite")}
    for seed in options.seeds:
        pruned = made(work / f"pruned-{seed}", "compress", f"checkpoint={teacher}", root, *TINY, f"seed={seed}")
        tiny = made(work / f"tiny-{seed}", "train", f"checkpoint={pruned}", root, *SETTLING, f"seed={seed}")
        files[f"tiny seed {seed}, onnx fp32"] = exported(tiny, "onnx")
        for format in ("onnx", "tflite"):
            files[f"tiny seed {seed}, {format} int8"] = exported(tiny, format, "int8", data / "train")

    records = {"BirdNET": scored(birdnet_predictions(options.birdnet, data, work / "birdnet.csv"))}
    records["BirdNET"]["size_mb"] = options.birdnet.stat().st_size / 1e6
    for name, path in files.items():
        predictions = made(
            Path(f"{path}.csv"), "predict", f"checkpoint={path}", f"input={data / 'test'}", "threshold=0"
        )
        metrics = metrics_of(path.parent)
        records[name] = scored(predictions) | {"size_mb": path.stat().st_size / 1e6, "seconds": metrics["seconds"]}
        records[name]["validation_ap"] = metrics["validation"]["macro_ap"]

    noise = np.random.default_rng(0).normal(0, 0.05, BIRDNET_WINDOW).astype(np.float32)
    models = {name: fieldzoo.load(path) for name, path in files.items()}
    calls = {name: partial(model.infer, noise[None, : model.info.window_samples]) for name, model in models.items()}
    times = best_times_ms({"BirdNET": partial(birdnet_call(options.birdnet), noise), **calls}, seconds_each=1)
    for name, record in records.items():
        hop_s = models[name].info.hop_samples / models[name].info.sample_rate if name in models else 3
        record |= {"ms_per_s": times[name] / hop_s, "times_birdnet": times["BirdNET"] / 3 / (times[name] / hop_s)}
    report(options.work / "birds.json", records)


if __name__ == "__main__":
    main()
