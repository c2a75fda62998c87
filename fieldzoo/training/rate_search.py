"""Choose a learning rate with an adaptive genetic algorithm (Srinivas and Patnaik, 1994), or at random."""

from collections.abc import Callable

import numpy as np

from fieldzoo.configs.training import Search

BITS = 10
POPULATION = 6
# The probabilities for an individual of average fitness or less. That of mutation is for each bit.
CROSSOVER, MUTATION = 1.0, 0.25


def adaptive_probability(highest: float, fitness: float, mean: float, best: float) -> float:
    """Fall from `highest` to zero as fitness rises from the population's mean to its best."""
    return highest if fitness <= mean or best <= mean else highest * (best - fitness) / (best - mean)


def search_rate(fitness: Callable[[float], float], search: Search, seed: int) -> list[tuple[float, float]]:
    """Return each rate tried with its fitness, best first. A gene is a position on the log scale from low to high."""
    method, evaluations, low, high = search.method, search.evaluations, search.low, search.high
    rng = np.random.default_rng(seed)
    rates = np.geomspace(low, high, 2**BITS).tolist()
    known: dict[int, float] = {}

    def evaluate(genes: list[int]) -> list[int]:
        for gene in genes:
            if gene not in known and len(known) < evaluations:
                known[gene] = fitness(rates[gene])
        return [gene for gene in genes if gene in known]

    population = evaluate(
        rng.choice(2**BITS, evaluations if method == "random" else POPULATION, replace=False).tolist()
    )
    while len(known) < evaluations:
        values = [known[gene] for gene in population]
        mean, best = sum(values) / len(values), max(values)
        children = [population[values.index(best)]]
        while len(children) < POPULATION:
            child, other = (max(rng.choice(population, 2).tolist(), key=known.__getitem__) for _ in range(2))
            own = known[child]
            if rng.random() < adaptive_probability(CROSSOVER, max(own, known[other]), mean, best):
                tail = (1 << int(rng.integers(1, BITS))) - 1
                child = child & ~tail | other & tail
            # A little mutation remains for the best, or a converged population would never move.
            flips = rng.random(BITS) < max(adaptive_probability(MUTATION, own, mean, best), 0.02)
            children.append(child ^ int(flips @ (1 << np.arange(BITS))))
        population = evaluate(children)
    return sorted(((rates[gene], value) for gene, value in known.items()), key=lambda trial: -trial[1])
