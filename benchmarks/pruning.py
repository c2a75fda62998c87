"""Our pruning against Torch-Pruning's at equal wall time, its ablations, and the bird paper's claims."""

import json
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import islice, product
from pathlib import Path

import torch
from common import parser, report
from rivals import IMPORTANCES, torch_pruning
from torch import nn

import fieldzoo
from fieldzoo.compression.budget import Budget
from fieldzoo.compression.distillation import Distillation
from fieldzoo.compression.pruning import Pruner, Pruning
from fieldzoo.compression.structure import narrow
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.datamodules import open_data
from fieldzoo.evaluation import score
from fieldzoo.export.converter import Converter
from fieldzoo.runtime.files import write_whole
from fieldzoo.workflows.building import feed_for
from fieldzoo.workflows.exporting import split_data
from fieldzoo.zoo.fitting import fit
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.networks import build_network
from fieldzoo.zoo.speed import keep_freed_memory
from fieldzoo.zoo.training import Training

TUNING_STEPS, TUNING_RATES = 24, (2e-3, 6e-3)
Timed = tuple[nn.Module, float]  # a network, and the seconds that making it took


def timed(make: Callable[[], nn.Module]) -> Timed:
    started = time.perf_counter()
    return make(), time.perf_counter() - started


class Bench:
    """Each finished run is kept in the work folder, and not repeated."""

    def __init__(self, teacher: ZooModel, train: Path, test: Path | None, work: Path) -> None:
        self.teacher, self.work, self.method = teacher, work, teacher.info.recipe["compression"]
        data = split_data(teacher, teacher.info.data | {"root": str(train), "batches_per_epoch": 10_000})
        self.feed = feed_for(teacher, data)
        self.batches = self.feed.network_batches(0)
        self.sample = torch.cat([inputs for inputs, _ in islice(self.batches, 4)])
        self.test = open_data(teacher.info.data | {"root": str(test)}, deepcopy(teacher.info)) if test else data
        self.test_items = self.test.items if test else data.validation
        self.records: dict[str, dict] = {}
        self.keep("teacher", lambda: (teacher.network, {}), export=bool(test))

    def model(self, network: nn.Module) -> ZooModel:
        return ZooModel(self.teacher.info, self.teacher.frontend, network).eval()

    def score(self, network: nn.Module) -> float:
        return score(self.model(network), self.test, self.test_items).value

    def keep(self, name: str, run: Callable[[], tuple[nn.Module, dict]], export: bool = False) -> None:
        if not (path := self.work / f"{name}.json").exists():
            torch.manual_seed(0)
            network, facts = run()
            sizes = {"macs": count_macs(network, self.sample[:1]), "parameters": count_parameters(network)}
            if export:  # for birds.py to time
                write_whole(path.with_suffix(".tflite"), Converter(self.model(network), "tflite").in_float())
            write_whole(path, json.dumps({"score": self.score(network)} | sizes | facts))
        self.records[name] = json.loads(path.read_text())
        print(name, self.records[name], flush=True)

    def trained(self, network: nn.Module, steps: int, inner: float | None, lr: float) -> Training:
        """`inner` is the weight of the inner loss; None trains with no teacher."""
        common = {"optimizer": self.method["optimizer"] | {"lr": lr}, "prepare": self.feed.prepare}
        module = Training(network, self.teacher.objective(), **common)
        if inner is not None:
            weights, teacher = self.method["weights"] | {"inner": inner}, deepcopy(self.teacher.network)
            module = Distillation(network, teacher, self.sample, module.objective, weights, **common)
        fit(module, self.feed.loader(1), {"max_steps": steps})
        return module

    def within(self, seconds: float, made: Timed, inner: float | None, lr: float = 0) -> tuple[nn.Module, dict]:
        """Train the network for what its making left of the time."""
        (network, making), lr = made, lr or self.method["optimizer"]["lr"]
        before = self.score(network)
        # The first call warms up; the difference between the others leaves out the time to set up.
        _, short, long = (timed(partial(self.trained, deepcopy(network), n, inner, lr))[1] for n in (1, 2, 14))
        steps = max(1, round(2 + (seconds - making - short) / (long - short) * 12))
        training = timed(partial(self.trained, network, steps, inner, lr))[1]
        return network, {"before_training": before, "seconds": making + training, "steps": steps}

    def ours(self, seconds: float, budget: Budget, inner: bool = True, **changes: object) -> tuple[nn.Module, dict]:
        def prune() -> nn.Module:
            pruner = Pruner(self.teacher.network, self.sample, Pruning(**self.method["pruning"] | changes))
            return pruner.prune(budget.limits(pruner.full_work), self.batches, self.teacher.objective())

        return self.within(seconds, timed(prune), inner * self.method["weights"]["inner"])

    def rival(self, seconds: float, share: float, importance: str) -> tuple[nn.Module, dict]:
        """It gets the allocation and rate with the least loss after a short distillation, free of charge."""
        prune = partial(torch_pruning, self.teacher.network, self.batches, self.teacher.objective(), share, importance)
        pruned = {isomorphic: timed(partial(prune, isomorphic)) for isomorphic in (False, True)}
        losses, fresh = {}, list(islice(self.batches, 4))
        for isomorphic, lr in product(pruned, TUNING_RATES):
            module = self.trained(deepcopy(pruned[isomorphic][0]), TUNING_STEPS, 0, lr)
            with torch.no_grad():
                losses[isomorphic, lr] = sum(float(module.train().loss(*batch)) for batch in fresh)
        isomorphic, lr = min(losses, key=losses.__getitem__)
        network, facts = self.within(seconds, pruned[isomorphic], 0, lr)
        return network, facts | {"isomorphic": isomorphic, "lr": lr}

    def small_network(self, seconds: float, share: float) -> tuple[nn.Module, dict]:
        """ImageNet's network, narrowed evenly as `model.width` does, and trained with no teacher."""
        full, example = build_network(self.teacher.info.network, pretrained=True), self.sample[:1]
        for percent in range(round(100 * share**0.5), 5, -1):
            narrow(network := deepcopy(full), example, percent / 100)
            if count_macs(network, example) <= 1.03 * share * count_macs(full, example):
                break
        return self.within(seconds, (network, 0), None, 4e-3)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("set", choices=["birds", "esc10"], help="birds.py or sounds.py trains its teacher")
    arguments.add_argument("--seconds", type=float, required=True, help="for each run, pruning included")
    options = arguments.parse_args()
    keep_freed_memory()
    data, work, seconds = options.data / options.set, options.work / f"pruning-{options.set}", options.seconds
    if is_birds := options.set == "birds":
        bench = Bench(fieldzoo.load(options.work / "birds/teacher-0"), data / "train", data / "test", work)
    else:
        bench = Bench(fieldzoo.load(options.work / "esc10/trained/fold-1"), data, None, work)
    for share in (0.25, 0.1):
        bench.keep(f"ours {share:.0%}", partial(bench.ours, seconds, Budget(share)), is_birds)
        for importance in IMPORTANCES:
            rival = partial(bench.rival, seconds, share, importance)
            bench.keep(f"Torch-Pruning {importance} {share:.0%}", rival, is_birds)
    ablations = {"knapsack": {"allocation": "uniform"}, "refit": {"refit_samples": 0}, "inner loss": {"inner": False}}
    for name, changes in ablations.items():
        bench.keep(f"no {name} 10%", partial(bench.ours, seconds, Budget(0.1), **changes))
    if is_birds:
        bench.keep("small network 25%", partial(bench.small_network, 2 * seconds, 0.25), export=True)
        paper = {"true_labels": True, "refit_samples": 0, "remove_blocks": False}
        for millions in (3.0, 2.2, 1.5):
            run = partial(bench.ours, seconds / 2, Budget(params=millions * 1e6), **paper)
            bench.keep(f"paper {millions}M", run, export=True)
    report(options.work / f"pruning-{options.set}.json", bench.records)


if __name__ == "__main__":
    main()
