"""The bird models against BirdNET v2.4: accuracy on the test recordings, and speed side by side."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from common import exported, made, metrics_of, parser, report, timed
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import fieldzoo
from fieldzoo.datamodules.sound.audacity import read_audacity
from fieldzoo.runtime.sound.decoding import AudioStream
from fieldzoo.runtime.sound.segments import windows
from fieldzoo.runtime.tables.csv_files import read_table, write_csv
from fieldzoo.runtime.timing import best_times_ms

BIRDNET_RATE, BIRDNET_WINDOW = 48_000, 144_000
SEEDS = (0, 1, 2)
INT8 = ["compression=int8", "format=tflite", "precision=int8"]
TINY = [*INT8, "budget.size_mb=0.98", "compression.steps=3000", "compression.optimizer.lr=4e-3"]
TINY += ["compression.optimizer.weight_decay=0.05", "compression.weights.task=0.5"]
TINY_SPEEDUP = 26.5  # over BirdNET: 25, and a margin for the latency table's error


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
            sound = (chunk.samples for chunk in AudioStream(file, BIRDNET_RATE))
            for start, end, samples in windows(sound, BIRDNET_WINDOW, BIRDNET_WINDOW):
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


def trained(data: Path, work: Path, birdnet: Callable[[], object]) -> dict[str, Path]:
    """For each seed a teacher, and a tiny model that is pruned from it and distilled from all three."""
    root = f"data.root={data}"
    recipe = ["train", root, "data.classes=species.txt"]
    teachers = [made(work / f"teacher-{seed}", *recipe, "experiment=bird_sounds", f"seed={seed}") for seed in SEEDS]
    if not (table := work / "latency.json").exists():
        timed("probes", f"checkpoint={teachers[0]}", *INT8, f"output={work / 'probes'}", "overwrite=true")
        made(table, "benchmark", f"checkpoint={work / 'probes'}")
    info = fieldzoo.load(teachers[0]).info
    windows_in_birdnets = BIRDNET_WINDOW / BIRDNET_RATE * info.sample_rate / info.hop_samples
    latency_ms = best_times_ms({"BirdNET": birdnet})["BirdNET"] / windows_in_birdnets / TINY_SPEEDUP
    budget = [f"budget.latency_ms={latency_ms:.3f}", f"budget.latency_table={table}"]
    files = {}
    for seed, teacher in enumerate(teachers):
        ensemble = ",".join(str(other) for other in teachers if other != teacher)
        arguments = [f"checkpoint={teacher}", f"ensemble=[{ensemble}]", root, *TINY, *budget]
        tiny = made(work / f"tiny-{seed}", "compress", *arguments, f"seed={seed}")
        files[f"teacher {seed}, tflite fp32"] = exported(teacher, "tflite")
        files[f"tiny {seed}, onnx fp32"] = exported(tiny, "onnx")
        files |= {f"tiny {seed}, {format} int8": exported(tiny, format, "int8", data) for format in ("onnx", "tflite")}
    others = {
        "pruned by default": ["compress", f"checkpoint={teachers[0]}", root],
        "pruned to a quarter": ["compress", f"checkpoint={teachers[0]}", root, "budget.macs=0.25"],
        "trained at half width": [*recipe, "experiment=bird_sounds", "model.width=0.5"],
        "b0": [*recipe, "experiment=bird_sounds_b0"],
    }
    return files | {name: exported(made(work / name, *arguments), "tflite") for name, arguments in others.items()}


def averaged(predictions: list[Path], output: Path) -> Path:
    """The mean of several models' best scores in each recording. Their windows need not be alike."""
    columns, best = ["file", "label", "score"], defaultdict(lambda: defaultdict(float))
    for path in predictions:
        for *key, score in zip(*map(read_table(path, columns).texts, columns), strict=True):
            best[*key][path] = max(best[*key][path], float(score))
    write_csv(output, columns, ((*key, np.mean([*own.values()])) for key, own in best.items()))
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

    noise = np.random.default_rng(0).normal(0, 0.05, BIRDNET_WINDOW).astype(np.float32)
    birdnet = partial(birdnet_call(options.birdnet), noise)
    files = trained(data / "train", work, birdnet)
    records = {"BirdNET": scored(birdnet_predictions(options.birdnet, data, work / "birdnet.csv"))}
    for name, path in files.items():
        predictions = Path(f"{path}.csv")
        records[name] = scored(
            made(predictions, "predict", f"checkpoint={path}", f"input={data / 'test'}", "threshold=0")
        )
        metrics = metrics_of(path.parent)
        records[name] |= {"validation_ap": metrics["validation"]["macro_ap"]}
        records[name] |= {fact: metrics[fact] for fact in ("macs", "seconds")}
    for path in sorted(options.work.glob("pruning-*/*.tflite")):  # where pruning.py has run
        files[name := f"{path.parent.name}: {path.stem}"] = path
        records[name] = {"ap": json.loads(path.with_suffix(".json").read_text())["score"]}

    models = {name: fieldzoo.load(path) for name, path in files.items()}
    calls = {name: partial(model.infer, noise[None, : model.info.window_samples]) for name, model in models.items()}
    times = best_times_ms({"BirdNET": birdnet, **calls})
    for name, record in records.items():
        hop_s = models[name].info.hop_samples / models[name].info.sample_rate if name in models else 3
        record |= {"size_mb": files.get(name, options.birdnet).stat().st_size / 1e6, "ms_per_s": times[name] / hop_s}
    teachers = [f"teacher {seed}, tflite fp32" for seed in SEEDS]
    teams = {"teachers": teachers, "teacher 0 and b0": [teachers[0], "b0"], "teachers and b0": [*teachers, "b0"]}
    for team, names in teams.items():
        together = scored(averaged([Path(f"{files[name]}.csv") for name in names], work / f"{team}.csv"))
        together |= {cost: sum(records[name][cost] for name in names) for cost in ("size_mb", "ms_per_s")}
        records[f"together: {team}"] = together
    for record in records.values():
        record["times_birdnet"] = records["BirdNET"]["ms_per_s"] / record["ms_per_s"]
    report(options.work / "birds.json", records)


if __name__ == "__main__":
    main()
