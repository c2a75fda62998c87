"""Our pruning against Torch-Pruning's at equal wall time, its ablations, and the bird paper's three points."""

import json
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import islice, product
from pathlib import Path

import torch
from common import config, parser, report
from rivals import IMPORTANCES, torch_pruning
from torch import nn

import fieldzoo
from fieldzoo.compression.budget import Budget
from fieldzoo.compression.distillation import Distillation
from fieldzoo.compression.pruning import Pruner, Pruning
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.datamodules import open_data
from fieldzoo.evaluation import score
from fieldzoo.export.converter import Converter
from fieldzoo.runtime.files import write_whole
from fieldzoo.workflows.building import feed_for
from fieldzoo.workflows.exporting import split_data
from fieldzoo.zoo.fitting import fit
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.speed import keep_freed_memory

TEACHERS = {"birds": "birds/teacher-0", "b0": "birds/b0", "paper": "birds/b0", "esc10": "esc10/trained/fold-1"}
ABLATIONS = {"knapsack": {"allocation": "uniform"}, "refit": {"refit_samples": 0}, "inner loss": {"inner": False}}
TUNING_STEPS, TUNING_RATES = 24, (1e-3, 3e-3, 9e-3)
Timed = tuple[nn.Module, float]  # a network, and the seconds that making it took


def clocked(make: Callable[[], nn.Module]) -> Timed:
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
        self.keep("teacher", lambda: (teacher.network, {}))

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

    def trained(self, network: nn.Module, steps: int, inner: float, lr: float) -> Distillation:
        """`inner` is the weight of the inner loss."""
        training = {"optimizer": self.method["optimizer"] | {"lr": lr}, "prepare": self.feed.prepare}
        weights, teacher = self.method["weights"] | {"inner": inner}, deepcopy(self.teacher.network)
        module = Distillation(network, teacher, self.sample, self.teacher.objective(), weights, **training)
        fit(module, self.feed.loader(1, trainer := {"max_steps": steps}), trainer)
        return module

    def within(self, seconds: float, made: Timed, inner: float, lr: float) -> tuple[nn.Module, dict]:
        """Train the network for what its making left of the time."""
        network, making = made
        before = self.score(network)
        # The first call warms up; the difference between the others leaves out the time to set up.
        _, short, long = (clocked(partial(self.trained, deepcopy(network), n, inner, lr))[1] for n in (1, 2, 14))
        steps = max(1, round(2 + (seconds - making - short) / (long - short) * 12))
        training = clocked(partial(self.trained, network, steps, inner, lr))[1]
        return network, {"before_training": before, "seconds": making + training, "steps": steps}

    def tuned(self, seconds: float, candidates: dict[str, Timed], inner: float) -> tuple[nn.Module, dict]:
        """Use the candidate and rate with the least loss after a short distillation. That search is free of charge."""
        losses, fresh = {}, list(islice(self.batches, 4))
        for name, lr in product(candidates, TUNING_RATES):
            module = self.trained(deepcopy(candidates[name][0]), TUNING_STEPS, inner, lr)
            with torch.no_grad():
                losses[name, lr] = sum(float(module.train().loss(*batch)) for batch in fresh)
        name, lr = min(losses, key=losses.__getitem__)
        network, facts = self.within(seconds, candidates[name], inner, lr)
        return network, facts | {"chosen": name, "lr": lr}

    def pruned(self, budget: Budget, **changes: object) -> nn.Module:
        pruner = Pruner(self.teacher.network, self.sample, Pruning(**self.method["pruning"] | changes))
        return pruner.prune(budget.limits(pruner.full_work), self.batches, self.teacher.objective())

    def ours(self, seconds: float, share: float, inner: bool = True, **changes: object) -> tuple[nn.Module, dict]:
        made = clocked(partial(self.pruned, Budget(share), **changes))
        return self.tuned(seconds, {"ours": made}, inner * self.method["weights"]["inner"])

    def rival(self, seconds: float, share: float, importance: str) -> tuple[nn.Module, dict]:
        prune = partial(torch_pruning, self.teacher.network, self.batches, self.teacher.objective(), share, importance)
        allocations = {"uniform": clocked(partial(prune, False)), "isomorphic": clocked(partial(prune, True))}
        return self.tuned(seconds, allocations, 0)

    def paper(self, seconds: float, parameters: float) -> tuple[nn.Module, dict]:
        method = config("compression/paper")["pruning"]
        made = clocked(partial(self.pruned, Budget(params=parameters), **method))
        return self.within(seconds, made, self.method["weights"]["inner"], self.method["optimizer"]["lr"])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("set", choices=TEACHERS, help="birds.py or sounds.py trains its teacher")
    arguments.add_argument("--seconds", type=float, required=True, help="for each run, pruning included")
    arguments.add_argument("--ablate", action="store_true", help="also leave out each part of our method in turn")
    options = arguments.parse_args()
    keep_freed_memory()
    teacher, seconds = fieldzoo.load(options.work / TEACHERS[options.set]), options.seconds
    is_birds = options.set != "esc10"
    parts = (options.data / "birds/train", options.data / "birds/test") if is_birds else (options.data / "esc10", None)
    bench = Bench(teacher, *parts, options.work / f"pruning-{options.set}")
    if options.set == "paper":
        for millions in (3.0, 2.2, 1.5):
            bench.keep(f"paper {millions}M", partial(bench.paper, seconds, millions * 1e6), export=True)
    else:
        for share in (0.25, 0.1):
            bench.keep(f"ours {share:.0%}", partial(bench.ours, seconds, share), is_birds)
            for importance in IMPORTANCES:
                rival = partial(bench.rival, seconds, share, importance)
                bench.keep(f"Torch-Pruning {importance} {share:.0%}", rival, is_birds)
        for name, changes in ABLATIONS.items() if options.ablate else []:
            bench.keep(f"no {name} 10%", partial(bench.ours, seconds, 0.1, **changes))
    report(options.work / f"pruning-{options.set}.json", bench.records)


if __name__ == "__main__":
    main()
