"""The cheapest way to have every test that a case holds. Where panels overlap, that is not to take them all."""

from functools import lru_cache

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.tasks.observing.candidates import Candidates, members


def cheapest_way(tests: Candidates, holds: Bools) -> Bools:
    """`(rows, tests)`: those to take. `holds` is `(tests.variables, rows)`."""
    reveals = np.array([[name in members(test) for test in tests.names] for name in tests.variables], bool)
    reveals = reveals.reshape(len(tests.variables), len(tests.names))
    is_sole_source = reveals.sum(axis=1) == 1
    taken = holds[is_sole_source].T.astype(np.float32) @ reveals[is_sole_source] > 0
    left = holds.T & ~(taken.astype(np.float32) @ reveals.T > 0)
    if left.any():
        kinds, places = np.unique(left, axis=0, return_inverse=True)
        covers = [_cheapest_cover(tuple(map(tuple, reveals[kind].tolist())), tests.costs) for kind in kinds]
        taken |= np.array(covers)[places.ravel()]
    return taken


@lru_cache(4096)
def _cheapest_cover(reveals: tuple[tuple[bool, ...], ...], costs: tuple[float, ...]) -> Bools:
    """`reveals` has a line for each variable that is needed."""
    from scipy.optimize import LinearConstraint, milp

    if not reveals:
        return np.zeros(len(costs), bool)
    scaled: Floats = np.array(costs) / (max(costs) or 1)
    found = milp(
        scaled,
        integrality=1,
        bounds=(0, 1),
        constraints=LinearConstraint(reveals, lb=1),
        options={"mip_rel_gap": 0},
    )
    return (found.x > 0.5) & np.any(reveals, axis=0)
