"""Networks to try things on: the paper's two figures, and seeded generators. Binary states are pos and neg.

The paper is Darwiche and Choi, "Same-Decision Probability: A Confidence Measure for Threshold-Based
Decisions under Noisy Sensors", 2010.
"""

from typing import Any

import numpy as np

from tensorsdp.model.network import Network

__all__ = ["chain", "figure1", "figure2", "naive_bayes", "random_network"]

_STATES = ("pos", "neg")


def figure1() -> Network:
    """D → X1 → X2, with sensors S1 and S2 that err one time in ten."""
    return _paper_chain(0.5, 0.1, {"X1": ["S1"], "X2": ["S2"]})


def figure2() -> Network:
    """D → X1 → X2 → X3, with sensors S1a, S1b to S3a, S3b that err one time in twenty."""
    return _paper_chain(0.25, 0.05, {f"X{at}": [f"S{at}a", f"S{at}b"] for at in (1, 2, 3)})


def chain(sensors: int, *, seed: int = 0) -> Network:
    """D → X1 → … → Xn, with a sensor Si on each Xi."""
    random = np.random.default_rng(seed)
    tables = {"D": _prior(0.45)}
    for at in range(1, sensors + 1):
        tables[f"X{at}"] = _copy(f"X{at - 1}" if at > 1 else "D", *random.uniform(0.02, 0.15, 2))
        tables[f"S{at}"] = _copy(f"X{at}", *random.uniform(0.05, 0.3, 2))
    return Network.from_tables(tables)


def naive_bayes(tests: int, *, seed: int = 0) -> Network:
    """Tests F1 to Fn of D. They weaken as n grows, so that all together leave some doubt."""
    random = np.random.default_rng(seed)
    tables = {"D": _prior(0.55)}
    for at in range(1, tests + 1):
        rate = random.uniform(0.3, 0.7)
        gap = random.uniform(0.05, 1) * min(0.28, tests**-0.5)
        tables[f"F{at}"] = _copy("D", rate - gap, 1 - rate - gap)
    return Network.from_tables(tables)


def random_network(variables: int, *, max_parents: int = 2, max_states: int = 3, seed: int = 0) -> Network:
    """Variables V1 to Vn with states s0, s1, …, each with random parents among the earlier ones."""
    random = np.random.default_rng(seed)
    sizes = random.integers(2, max_states + 1, variables)
    tables = {}
    for at, size in enumerate(sizes):
        parents = random.permutation(at)[: random.integers(min(1, max_parents), max_parents + 1)]
        table = random.dirichlet(np.ones(size), tuple(sizes[parents]))
        tables[f"V{at + 1}"] = ([f"s{s}" for s in range(size)], [f"V{p + 1}" for p in parents], table)
    return Network.from_tables(tables)


def _paper_chain(prior: float, error: float, sensors: dict[str, list[str]]) -> Network:
    links = {name: _copy(parent, 0.1, 0.1) for parent, name in zip(["D", *sensors], sensors, strict=False)}
    leaves = {name: _copy(parent, error, error) for parent, names in sensors.items() for name in names}
    return Network.from_tables({"D": _prior(prior), **links, **leaves})


def _prior(positive: float) -> tuple[Any, ...]:
    return _STATES, [], [positive, 1 - positive]


def _copy(parent: str, false_positive: float, false_negative: float) -> tuple[Any, ...]:
    return _STATES, [parent], [[1 - false_negative, false_negative], [false_positive, 1 - false_positive]]
