"""Our pruning against Torch-Pruning's at equal wall time, its ablations, and the bird paper's three points."""

import json
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path

import torch
from common import home_model, parser, report, settings_of
from rivals import IMPORTANCES, torch_pruning
from torch import nn

import fieldzoo
from fieldzoo.compression.budget import limits_of
from fieldzoo.compression.distillation.loss import DistillationLoss
from fieldzoo.compression.pruning.pruner import Pruner
from fieldzoo.compression.tracing import count_macs, count_parameters
from fieldzoo.configs.compression import Budget
from fieldzoo.configs.schema import as_dict
from fieldzoo.configs.training import Trainer
from fieldzoo.datamodules import open_data
from fieldzoo.evaluation import score
from fieldzoo.runtime.files import write_whole
from fieldzoo.training import TrainingModule, make_module
from fieldzoo.training.fitting import fit
from fieldzoo.training.speed import keep_freed_memory
from fieldzoo.training.transform import network_batches
from fieldzoo.workflows.exporting import split_data
from fieldzoo.zoo.model import ZooModel, make_model

TEACHERS = {"birds": "bird_sounds", "b0": "bird_sounds_b0", "paper": "bird_sounds_b0", "esc10": None}
ABLATIONS = {"knapsack": {"allocation": "uniform"}, "refit": {"refit_samples": 0}, "inner loss": {"inner": False}}
TUNING_STEPS, TUNING_RATES = 24, (1e-3, 3e-3, 9e-3)
Timed = tuple[nn.Module, float]  # a network, and the seconds that making it took


def clocked(make: Callable[[], nn.Module]) -> Timed:
    started = time.perf_counter()
    return make(), time.perf_counter() - started


class Bench:
    """Each finished run is kept in the work folder, and not repeated."""

    def __init__(self, checkpoint: Path, train: Path, test: Path | None, work: Path) -> None:
        settings = settings_of(checkpoint, train, "data.batches_per_epoch=10000")
        self.teacher = teacher = fieldzoo.load(checkpoint)
        self.work, self.method, self.objective = work, settings.compression, make_module(deepcopy(teacher)).objective
        self.paper_method = settings_of(checkpoint, train, "compression=paper").compression.pruning
        self.data = data = split_data(teacher, settings.data)
        self.batches = network_batches(teacher, data.draw, 0)
        self.sample = torch.cat([inputs for inputs, _ in islice(self.batches, 4)])
        self.test = open_data(replace(settings.data, root=str(test)), deepcopy(teacher.info)) if test else data
        self.test_items = self.test.items if test else data.validation
        self.records: dict[str, dict] = {}
        self.keep("teacher", lambda: (teacher.network, {}))

    def model(self, network: nn.Module) -> ZooModel:
        return make_model(self.teacher.info, self.teacher.frontend, network).eval()

    def score(self, network: nn.Module) -> float:
        return score(self.model(network), self.test, self.test_items).value

    def keep(self, name: str, run: Callable[[], tuple[nn.Module, dict]]) -> None:
        if not (path := self.work / f"{name}.json").exists():
            torch.manual_seed(0)
            network, facts = run()
            sizes = {"macs": count_macs(network, self.sample[:1]), "parameters": count_parameters(network)}
            write_whole(path, json.dumps({"score": self.score(network)} | sizes | facts))
        self.records[name] = json.loads(path.read_text())
        print(name, self.records[name], flush=True)

    def trained(self, network: nn.Module, steps: int, inner: float, lr: float) -> TrainingModule:
        """`inner` is the weight of the inner loss."""
        weights, teacher = replace(self.method.weights, inner=inner), deepcopy(self.teacher.network)
        loss = DistillationLoss(network, teacher, self.sample, self.objective, weights)
        module = make_module(self.model(network), replace(self.method.optimizer, lr=lr), steps, distillation=loss)
        self.data.seed = 1
        fit(module, self.data, Trainer(steps, others={"limit_val_batches": 0}), 0)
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
                losses[name, lr] = sum(
                    float(module.distillation(module.train().model.network, *batch)) for batch in fresh
                )
        name, lr = min(losses, key=losses.__getitem__)
        network, facts = self.within(seconds, candidates[name], inner, lr)
        return network, facts | {"chosen": name, "lr": lr}

    def pruned(self, budget: Budget, **changes: object) -> nn.Module:
        pruner = Pruner(self.teacher.network, self.sample, replace(self.method.pruning, **changes))
        return pruner.prune(limits_of(budget, pruner.full_work).values(), self.batches, self.objective)

    def ours(self, seconds: float, share: float, inner: bool = True, **changes: object) -> tuple[nn.Module, dict]:
        made = clocked(partial(self.pruned, Budget(share), **changes))
        return self.tuned(seconds, {"ours": made}, inner * self.method.weights.inner)

    def rival(self, seconds: float, share: float, importance: str) -> tuple[nn.Module, dict]:
        prune = partial(torch_pruning, self.teacher.network, self.batches, self.objective, share, importance)
        allocations = {"uniform": clocked(partial(prune, False)), "isomorphic": clocked(partial(prune, True))}
        return self.tuned(seconds, allocations, 0)

    def paper(self, seconds: float, parameters: float) -> tuple[nn.Module, dict]:
        method = as_dict(self.paper_method)
        made = clocked(partial(self.pruned, Budget(params=parameters), **method))
        return self.within(seconds, made, self.method.weights.inner, self.method.optimizer.lr)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("set", choices=TEACHERS, help="sounds.py trains the teacher for esc10")
    arguments.add_argument("--seconds", type=float, required=True, help="for each run, pruning included")
    arguments.add_argument("--ablate", action="store_true", help="also leave out each part of our method in turn")
    options = arguments.parse_args()
    keep_freed_memory()
    experiment, seconds = TEACHERS[options.set], options.seconds
    teacher = home_model(options, experiment) if experiment else options.work / "esc10/trained/fold-1"
    parts = (
        (options.data / "birds/train", options.data / "birds/test") if experiment else (options.data / "esc10", None)
    )
    bench = Bench(teacher, *parts, options.work / f"pruning-{options.set}")
    if options.set == "paper":
        for millions in (3.0, 2.2, 1.5):
            bench.keep(f"paper {millions}M", partial(bench.paper, seconds, millions * 1e6))
    else:
        for share in (0.25, 0.1):
            bench.keep(f"ours {share:.0%}", partial(bench.ours, seconds, share))
            for importance in IMPORTANCES:
                rival = partial(bench.rival, seconds, share, importance)
                bench.keep(f"Torch-Pruning {importance} {share:.0%}", rival)
        for name, changes in ABLATIONS.items() if options.ablate else []:
            bench.keep(f"no {name} 10%", partial(bench.ours, seconds, 0.1, **changes))
    report(options.work / f"pruning-{options.set}.json", bench.records)


if __name__ == "__main__":
    main()
