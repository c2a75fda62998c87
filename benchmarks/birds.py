"""The bird models against BirdNET v2.4: at home, at new sites, on sound with no birds, and speed side by side."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import made, parser, report
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.multiclass import OneVsRestClassifier

import fieldzoo
from fieldzoo.compression.distillation.foreign import ForeignModel
from fieldzoo.compression.distillation.names import match_classes
from fieldzoo.datamodules.sound.audacity import read_audacity
from fieldzoo.runtime.metadata import ModelInfo
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.runtime.sound.decoding import AudioStream
from fieldzoo.runtime.sound.segments import segment
from fieldzoo.runtime.timing import best_times_ms
from fieldzoo.settings.composing import compose

SETS = {
    "home": "birds/test/*.ogg",
    "new": "europe/test/*/*",
    "station": "europe/station/test/*/*",
    "none": "no-birds/*/*",
}
ENTRIES = {
    "birds-small": "fp32",
    "birds-tiny": "int8",
    "birds-micro": "int8",
    "birds-europe": "int8",
    "birds-b0": "fp32",
}
Scores = dict[str, dict[Path, np.ndarray]]  # for each set and each file, [windows, 2 + classes]: start, end, scores


def windows_of(model: Predictor, file: Path, output: int = 0) -> np.ndarray:
    rate = model.info.sample_rate
    pieces = segment(AudioStream(file, rate), model.info)
    return np.array([[start / rate, end / rate, *model.infer(one[None])[output][0]] for start, end, one in pieces])


def scores_of(score: Callable[[Path], np.ndarray], data: Path, store: Path, sets: tuple[str, ...] = (*SETS,)) -> Scores:
    files = {name: sorted(data.glob(SETS[name])) for name in sets}
    if not store.exists():
        np.savez(store, **{str(file.relative_to(data)): score(file) for own in files.values() for file in own})
    with np.load(store) as stored:
        return {name: {file: stored[str(file.relative_to(data))] for file in own} for name, own in files.items()}


def home_ap(scores: Scores, labels: list[str]) -> float:
    heard = ({event.label for event in read_audacity(file.with_suffix(".txt"))[0]} for file in scores["home"])
    truth = [[label in own for label in labels] for own in heard]
    return float(average_precision_score(truth, [windows[:, 2:].max(0) for windows in scores["home"].values()]))


def figures(scores: Scores, labels: list[str], thresholds: np.ndarray) -> dict[str, float]:
    """A file's score is that of its best window. An alarm is a run of windows with any detection."""
    found = {}
    for name in ("new", "station"):
        known = {file: rows for file, rows in scores[name].items() if file.parent.name in labels}
        best, truth = (
            np.array([rows[:, 2:].max(0) for rows in known.values()]),
            [labels.index(f.parent.name) for f in known],
        )
        found |= {f"{name}_files": len(known), f"{name}_top_1": float(np.mean(best.argmax(1) == truth))}
        found[f"{name}_recall"] = float(np.mean((best >= thresholds)[np.arange(len(truth)), truth]))
    fired = {file: (rows[:, 2:] >= thresholds).any(1) for file, rows in scores["none"].items()}
    hours = sum(rows[-1, 1] for rows in scores["none"].values()) / 3600
    found["no_birds_fired"] = float(np.mean([own.any() for own in fired.values()]))
    for kind in sorted({file.parent.name for file in fired}):
        found[kind] = sum(bool(own.any()) for file, own in fired.items() if file.parent.name == kind)
    runs = sum(int((np.diff(own.astype(int), prepend=0) == 1).sum()) for own in fired.values())
    return found | {"alarms_per_hour": runs / hours}


def birdnet_records(birdnet: ForeignModel, data: Path, work: Path, lists: list[list[str]]) -> dict[str, dict]:
    """As it comes, for each list of species; and at home, with logistic regression on its embeddings."""
    columns = match_classes(sorted({*lists[0], *lists[1]}), birdnet.labels, True, {})[0]
    kept = [0, 1, *(2 + column for column in columns.values())]
    scores = scores_of(lambda file: windows_of(birdnet, file)[:, kept], data, work / "birdnet.npz", (*SETS,)[1:])
    records = {}
    for species in lists:
        labels = [name for name in species if name in columns]
        own = [0, 1, *(2 + list(columns).index(name) for name in labels)]
        chosen = {name: {file: rows[:, own] for file, rows in files.items()} for name, files in scores.items()}
        records[f"BirdNET, {len(species)} species"] = figures(chosen, labels, np.array(0.5))
    if not (fitted := work / "birdnet-fitted.json").exists():
        embeddings, targets = [], []
        for file in sorted(data.glob("birds/train/*.ogg")):
            events = read_audacity(file.with_suffix(".txt"))[0]
            for start, end, *embedding in windows_of(birdnet, file, output=1):
                heard = {event.label for event in events if event.start_s < end and event.end_s > start}
                embeddings.append(embedding)
                targets.append([name in heard for name in lists[0]])
        fit = OneVsRestClassifier(LogisticRegression(max_iter=1000)).fit(np.array(embeddings), np.array(targets))
        home = {file: windows_of(birdnet, file, output=1) for file in sorted(data.glob(SETS["home"]))}
        home = {file: np.hstack([rows[:, :2], fit.predict_proba(rows[:, 2:])]) for file, rows in home.items()}
        fitted.write_text(json.dumps(home_ap({"home": home}, lists[0])))
    next(iter(records.values()))["home_ap"] = json.loads(fitted.read_text())
    return records


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--birdnet", type=Path, nargs=2, required=True, metavar=("TFLITE", "LABELS"))
    arguments.add_argument("--also", type=Path, nargs="*", default=[], help="further exports, named by their stems")
    options = arguments.parse_args()
    data, work = options.data, options.work / "birds"
    work.mkdir(parents=True, exist_ok=True)
    files = {
        name: made(work / f"{name}.tflite", "export", f"checkpoint={name}", f"precision={precision}")
        for name, precision in ENTRIES.items()
    }
    files |= {path.stem: path for path in options.also}
    models = {name: fieldzoo.load(path) for name, path in files.items()}
    contract = compose("distill", "teacher=birdnet_v24", f"teacher.labels={options.birdnet[1]}").settings.teacher
    birdnet = ForeignModel(options.birdnet[0], contract, ModelInfo("sound", "", [], sample_rate=1), False)
    birdnet.info = replace(birdnet.info, hop_samples=birdnet.info.window_samples)
    lists = [models[name].labels for name in ("birds-tiny", "birds-europe")]
    records = birdnet_records(birdnet, data, work, lists)
    models |= dict.fromkeys(records, birdnet)
    for name in files:
        scores = scores_of(partial(windows_of, model := models[name]), data, work / f"{name}.npz")
        records[name] = figures(scores, model.labels, np.array(model.info.thresholds))
        records[name] |= {"home_ap": home_ap(scores, model.labels)} if model.labels == lists[0] else {}

    noise = np.random.default_rng(0).normal(0, 0.05, (1, birdnet.info.window_samples)).astype(np.float32)
    times = best_times_ms(
        {n: partial(model.infer, noise[:, : model.info.window_samples]) for n, model in models.items()}
    )
    for name, record in records.items():
        info, path = models[name].info, files.get(name, options.birdnet[0])
        record |= {"size_mb": path.stat().st_size / 1e6, "ms_per_s": times[name] * info.sample_rate / info.hop_samples}
        record["times_birdnet"] = next(iter(records.values()))["ms_per_s"] / record["ms_per_s"]
    report(options.work / "birds.json", records)


if __name__ == "__main__":
    main()
