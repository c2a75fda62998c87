"""The review loop at one station: accuracy against clips reviewed, for the least sure clips and for random ones."""

import shutil
import statistics
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from common import kept, parser, report

import fieldzoo
from fieldzoo.cli.main import dispatch
from fieldzoo.review.clips import choose
from fieldzoo.runtime.files import write_whole
from fieldzoo.runtime.predictor import Predictor
from fieldzoo.runtime.sound.records import SoundRecord
from fieldzoo.zoo.model import evaluating

FIRST, FEWEST = 5, 15  # clips of a species: to start from, and that the station must have
PER_SPECIES = (2, 2, 4, 8)  # clips that each round reviews
SEEDS = (0, 1, 2)


def trained(clips: list[Path], folder: Path) -> Predictor:
    """The known labels play the reviewer, who puts each clip into its species' folder."""
    shutil.rmtree(folder, ignore_errors=True)
    for clip in clips:
        write_whole(folder / "clips" / clip.parent.name / clip.name, clip.read_bytes())
    settings = ["experiment=few_clips", "checkpoint=birds-europe", "data.val_fraction=0"]
    dispatch(["train", *settings, f"data.root={folder / 'clips'}", f"output={folder / 'run'}"])
    return fieldzoo.load(folder / "run")


class Station:
    """Only the classifier on the frozen backbone changes, so each clip's features are computed once."""

    def __init__(self, data: Path, folder: Path) -> None:
        self.folder = folder  # for each round's clips and model
        folders = [own for own in sorted((data / "train").iterdir()) if len([*own.iterdir()]) >= FEWEST]
        self.species = [folder.name for folder in folders]
        self.pool, self.test = (
            [clip for name in self.species for clip in sorted((data / part / name).glob("*"))]
            for part in ("train", "test")
        )
        self._features = {}

    def best(self, model, clip: Path) -> SoundRecord:
        """The clip's highest detection."""
        with evaluating(model):
            if clip not in self._features:
                windows = np.stack([*model.analysis().inputs(clip)])
                self._features[clip] = model.frontend[:-1](torch.from_numpy(windows))
            scores = model.scores(model.network(model.frontend.scale(self._features[clip])))[0].amax(0)
        return SoundRecord(str(clip), 0, 1, model.labels[scores.argmax()], float(scores.max()))

    def accuracies(self, model: Predictor) -> dict[str, float]:
        right = {clip: self.best(model, clip).label == clip.parent.name for clip in self.test}
        recalls = [np.mean([own for clip, own in right.items() if clip.parent == x]) for x in {c.parent for c in right}]
        return {"accuracy": float(np.mean([*right.values()])), "balanced": float(np.mean(recalls))}

    def loop(self, pick: str, seed: int) -> list[dict[str, float]]:
        rng, points = np.random.default_rng(seed), []
        shuffled = [self.pool[index] for index in rng.permutation(len(self.pool))]
        known = [clip for name in self.species for clip in [own for own in shuffled if own.parent.name == name][:FIRST]]
        for count in (*PER_SPECIES, 0):
            model, rest = trained(known, self.folder), [clip for clip in shuffled if clip not in known]
            points.append({"reviewed": len(known) - FIRST * len(self.species), **self.accuracies(model)})
            if pick == "random":
                known += rest[: count * len(self.species)]
            else:
                records = [self.best(model, clip) for clip in rest]
                known += [Path(record.file) for record in choose(records, pick, count, bool)]
        return points


def main() -> None:
    options = parser(__doc__).parse_args()
    work, records = options.work / "review", {}
    station = Station(options.data / "europe/station", work / "round")
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for pick, colour in {"unsure": "C0", "random": "C1"}.items():
        runs = [kept(work, station.loop, pick, seed) for seed in SEEDS]
        means = [
            {key: statistics.fmean(own[key] for own in same) for key in same[0]} for same in zip(*runs, strict=True)
        ]
        records |= {f"{pick}, round {number}": point for number, point in enumerate(means)}
        for axes, (key, title) in zip(panels, {"accuracy": "Accuracy", "balanced": "Mean recall"}.items(), strict=True):
            for points in (*runs, means):
                style = {"marker": "o", "label": pick} if points is means else {"alpha": 0.2}
                axes.plot(*([own[name] for own in points] for name in ("reviewed", key)), colour, **style)
            axes.set(title=title, xlabel="clips reviewed")
    panels[0].legend()
    figure.savefig(options.work / "review.png", dpi=90)
    report(options.work / "review.json", records)


if __name__ == "__main__":
    main()
