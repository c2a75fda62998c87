"""Our pruning against Torch-Pruning's at equal wall time, its ablations, and the bird paper's claims."""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice, product
from pathlib import Path

import torch
import torch_pruning as tp
from common import parser, report
from torch import nn

import fieldzoo
from fieldzoo.compression.budget import Budget
from fieldzoo.compression.distillation import Distillation
from fieldzoo.compression.pruning import Pruner, Pruning
from fieldzoo.compression.structure import narrow
from fieldzoo.compression.tracing import count_macs
from fieldzoo.datamodules import open_data
from fieldzoo.evaluation import score
from fieldzoo.workflows.building import feed_for
from fieldzoo.workflows.exporting import split_data
from fieldzoo.workflows.outputs import measure_size
from fieldzoo.zoo.fitting import fit
from fieldzoo.zoo.model import ZooModel
from fieldzoo.zoo.networks import build_network
from fieldzoo.zoo.speed import keep_freed_memory
from fieldzoo.zoo.storage import save_model
from fieldzoo.zoo.training import Training

TUNING_STEPS = 40


class Bench:
    def __init__(self, teacher: ZooModel, train: Path, test: Path | None, work: Path) -> None:
        self.teacher, self.work, self.method = teacher, work, teacher.info.recipe["compression"]
        data = split_data(teacher, teacher.info.data | {"root": str(train), "batches_per_epoch": 10_000})
        self.feed = feed_for(teacher, data)
        self.batches = self.feed.network_batches(0)
        self.sample = torch.cat([inputs for inputs, _ in islice(self.batches, 4)])
        self.test = open_data(teacher.info.data | {"root": str(test)}, deepcopy(teacher.info)) if test else data
        self.test_items = self.test.items if test else data.validation
        self.records = {"teacher": {"score": self.score(teacher.network)}}

    def score(self, network: nn.Module) -> float:
        return score(
            ZooModel(self.teacher.info, self.teacher.frontend, network).eval(), self.test, self.test_items
        ).value

    def trained(self, network: nn.Module, steps: int, inner: float | None, lr: float) -> Training:
        """`inner` is the weight of the inner loss; None trains with no teacher."""
        common = {"optimizer": self.method["optimizer"] | {"lr": lr}, "prepare": self.feed.prepare}
        module = Training(network, self.teacher.objective(), **common)
        if inner is not None:
            weights = self.method["weights"] | {"inner": inner}
            module = Distillation(
                network, deepcopy(self.teacher.network), self.sample, module.objective, weights, **common
            )
        fit(module, self.feed.loader(1), {"max_steps": steps})
        return module

    def run(self, name: str, make: Callable[[], nn.Module], seconds: float, inner: float | None, lr: float = 0) -> None:
        """Make the network, and train it for what is left of the time."""
        started, lr = time.perf_counter(), lr or self.method["optimizer"]["lr"]
        network = make()
        making = time.perf_counter() - started
        before, durations = self.score(network), []
        for steps in (2, 14):  # the difference leaves out the time to set up
            started = time.perf_counter()
            self.trained(deepcopy(network), steps, inner, lr)
            durations.append(time.perf_counter() - started)
        steps = max(1, round((seconds - making) / ((durations[1] - durations[0]) / 12)))
        started = time.perf_counter()
        self.trained(network, steps, inner, lr)
        elapsed = making + time.perf_counter() - started
        model = ZooModel(replace(self.teacher.info), self.teacher.frontend, network).eval()
        measure_size(model)
        save_model(model, (folder := self.work / name.replace(" ", "_")) / "model.safetensors")
        self.records[name] = {
            "score": self.score(network),
            "before_training": before,
            "seconds": elapsed,
            "steps": steps,
        }
        self.records[name] |= {"macs": model.info.macs, "parameters": model.info.parameters, "folder": str(folder)}
        print(name, self.records[name], flush=True)

    def ours(self, budget: Budget, **changes: object) -> nn.Module:
        pruner = Pruner(self.teacher.network, self.sample, Pruning(**self.method["pruning"] | changes))
        return pruner.prune(budget.limits(pruner.full_work), self.batches, self.teacher.objective())

    def rival(self, share: float, importance: str, isomorphic: bool) -> nn.Module:
        """Torch-Pruning, in small steps until it is within the budget, so that rounding costs it nothing."""
        network, example = deepcopy(self.teacher.network).eval(), self.sample[:1]
        target = share * count_macs(network, example)
        pruner = tp.pruner.BasePruner(
            network,
            example,
            tp.importance.GroupTaylorImportance()
            if importance == "Taylor"
            else tp.importance.GroupMagnitudeImportance(),
            global_pruning=isomorphic,
            isomorphic=isomorphic,
            pruning_ratio=0.95,
            iterative_steps=60,
            ignored_layers=[network.classifier],
            round_to=None,
        )
        for step in range(60):
            if importance == "Taylor":
                network.zero_grad()
                for inputs, targets in islice(self.batches, 1):
                    self.teacher.objective().loss(network(inputs), targets).backward()
            pruner.step()
            if (done := count_macs(network, example) <= target * 1.02) or step % 8 == 7:
                torch.optim.swa_utils.update_bn(islice(self.batches, 3), network)
            if done:
                break
        return network

    def tuned_rival(self, share: float, importance: str) -> tuple[bool, float]:
        """The allocation and rate with the least loss after a short distillation. This time is not charged to it."""
        losses, fresh = {}, list(islice(self.batches, 6))
        networks = {isomorphic: self.rival(share, importance, isomorphic) for isomorphic in (False, True)}
        for isomorphic, lr in product(networks, (1.5e-3, 5e-3)):
            module = self.trained(deepcopy(networks[isomorphic]), TUNING_STEPS, 0, lr)
            with torch.no_grad():
                losses[isomorphic, lr] = sum(float(module.train().loss(*batch)) for batch in fresh)
        return min(losses, key=losses.__getitem__)

    def small_from_imagenet(self, share: float) -> nn.Module:
        network = build_network(self.teacher.info.network, pretrained=True)
        narrow(network, self.sample, 0.92 * share**0.5)
        return network


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("set", choices=["birds", "esc10"], help="run birds.py or sounds.py first, for its teacher")
    arguments.add_argument("--seconds", type=float, default=60)
    options = arguments.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    data, work, seconds = options.data / options.set, options.work / f"pruning-{options.set}", options.seconds
    if options.set == "birds":
        bench = Bench(fieldzoo.load(options.work / "birds/teacher-0"), data / "train", data / "test", work)
    else:
        bench = Bench(fieldzoo.load(options.work / "esc10/fold-1/teacher"), data, None, work)
    inner = bench.method["weights"]["inner"]
    for share in (0.25, 0.1):
        bench.run(f"ours {share:.0%}", partial(bench.ours, Budget(share)), seconds, inner)
        for importance in ("magnitude", "Taylor"):
            isomorphic, lr = bench.tuned_rival(share, importance)
            name = f"Torch-Pruning {importance} {share:.0%}"
            bench.run(name, partial(bench.rival, share, importance, isomorphic), seconds, 0, lr)
            bench.records[name] |= {"isomorphic": isomorphic, "lr": lr}
    bench.run("no knapsack 10%", partial(bench.ours, Budget(0.1), allocation="uniform"), seconds, inner)
    bench.run("no refit 10%", partial(bench.ours, Budget(0.1), refit_samples=0), seconds, inner)
    bench.run("no inner loss 10%", partial(bench.ours, Budget(0.1)), seconds, 0)
    if options.set == "birds":
        # It gets more time than the pruned models, though less than their teacher had.
        bench.run("small network 25%", partial(bench.small_from_imagenet, 0.25), 2 * seconds, None, 4e-3)
        for millions in (3.0, 2.2, 1.5):
            paper = partial(
                bench.ours, Budget(params=millions * 1e6), true_labels=True, refit_samples=0, remove_blocks=False
            )
            bench.run(f"paper {millions}M", paper, seconds, inner, 5e-4)
    report(options.work / f"pruning-{options.set}.json", bench.records)


if __name__ == "__main__":
    main()
