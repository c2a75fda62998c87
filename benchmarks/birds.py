"""The bird models against BirdNET v2.4: accuracy on the test recordings, and speed side by side."""

import csv
import json
import re
import subprocess
import sys
from collections import defaultdict
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from common import exported, made, metrics_of, parser, report, timed
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import fieldzoo
from fieldzoo.datamodules.annotations import read_audacity
from fieldzoo.runtime.audio import AudioStream
from fieldzoo.runtime.segments import windows
from fieldzoo.runtime.tables import write_csv
from fieldzoo.runtime.timing import best_times_ms

BIRDNET_RATE, BIRDNET_WINDOW = 48_000, 144_000
SEEDS = (0, 1, 2)
INT8 = ["compression=int8", "format=tflite", "precision=int8"]
TINY = [*INT8, "budget.latency_ms=0.285", "budget.size_mb=0.98"]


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


def trained(data: Path, work: Path) -> dict[str, Path]:
    """For each seed a teacher, and a tiny model that is pruned from it and distilled from all three."""
    root = f"data.root={data}"
    recipe = ["train", "experiment=bird_sounds", root, "data.classes=species.txt"]
    teachers = [made(work / f"teacher-{seed}", *recipe, f"seed={seed}") for seed in SEEDS]
    if not (table := work / "latency.json").exists():
        timed("probes", f"checkpoint={teachers[0]}", *INT8, f"output={work / 'probes'}", "overwrite=true")
        made(table, "benchmark", f"checkpoint={work / 'probes'}")
    files = {}
    for seed, teacher in enumerate(teachers):
        others = ",".join(str(other) for other in teachers if other != teacher)
        arguments = [f"checkpoint={teacher}", f"ensemble=[{others}]", root, *TINY, f"budget.latency_table={table}"]
        tiny = made(work / f"tiny-{seed}", "compress", *arguments, f"seed={seed}")
        files[f"teacher {seed}, onnx fp32"] = exported(teacher, "onnx")
        files[f"tiny {seed}, onnx fp32"] = exported(tiny, "onnx")
        files |= {f"tiny {seed}, {format} int8": exported(tiny, format, "int8", data) for format in ("onnx", "tflite")}
    return files | {"birds-small, tflite fp32": made(work / "small.tflite", "export", "checkpoint=birds-small")}


def averaged(predictions: list[Path], output: Path) -> Path:
    """The mean of several models' scores, window by window."""
    tables = [list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())) for path in predictions]
    scores = defaultdict(list)
    for row in chain(*tables):
        scores[row["file"], row["start_s"], row["label"]].append(float(row["score"]))
    write_csv(output, ["file", "start_s", "label", "score"], ((*key, np.mean(own)) for key, own in scores.items()))
    return output


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--birdnet", type=Path, required=True, help="BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite")
    arguments.add_argument("--scorer", type=Path, required=True, help="a script: PREDICTIONS RECORDINGS SPECIES")
    options = arguments.parse_args()
    data, work = options.data / "birds", options.work / "birds"

    def scored(predictions: Path) -> dict[str, float]:
        printed = subprocess.check_output(
            [sys.executable, options.scorer, predictions, data / "test", data / "species.txt"]
        )
        return dict(zip(["ap", "auc"], map(float, re.findall(rb"\d\.\d+", printed)), strict=True))

    files = trained(data / "train", work)
    records = {"BirdNET": scored(birdnet_predictions(options.birdnet, data, work / "birdnet.csv"))}
    for name, path in files.items():
        predictions = Path(f"{path}.csv")
        records[name] = scored(
            made(predictions, "predict", f"checkpoint={path}", f"input={data / 'test'}", "threshold=0")
        )
        if path.parent != work:
            metrics = metrics_of(path.parent)
            records[name] |= {"validation_ap": metrics["validation"]["macro_ap"], "seconds": metrics["seconds"]}
    for path in sorted(options.work.glob("pruning-birds/*.tflite")):  # where pruning.py has run
        files[path.stem] = path
        records[path.stem] = {"ap": json.loads(path.with_suffix(".json").read_text())["score"]}

    noise = np.random.default_rng(0).normal(0, 0.05, BIRDNET_WINDOW).astype(np.float32)
    models = {name: fieldzoo.load(path) for name, path in files.items()}
    calls = {name: partial(model.infer, noise[None, : model.info.window_samples]) for name, model in models.items()}
    times = best_times_ms({"BirdNET": partial(birdnet_call(options.birdnet), noise), **calls})
    for name, record in records.items():
        hop_s = models[name].info.hop_samples / models[name].info.sample_rate if name in models else 3
        record |= {"size_mb": files.get(name, options.birdnet).stat().st_size / 1e6, "ms_per_s": times[name] / hop_s}
    for kind, pattern in {"teacher": "teacher {}, onnx fp32", "tiny": "tiny {}, tflite int8"}.items():
        names = [pattern.format(seed) for seed in SEEDS]
        together = scored(averaged([Path(f"{files[name]}.csv") for name in names], work / f"{kind}-together.csv"))
        together |= {cost: sum(records[name][cost] for name in names) for cost in ("size_mb", "ms_per_s")}
        records[f"three together: {kind}"] = together
    for record in records.values():
        record["times_birdnet"] = records["BirdNET"]["ms_per_s"] / record["ms_per_s"]
    report(options.work / "birds.json", records)


if __name__ == "__main__":
    main()
