"""Telling which rows plain arithmetic got right.

Every factor is at most 1, so a plain run is right if Pr(s) comes out large enough. Any other row is either
impossible, or has to be done again in extended arithmetic.
"""

import math

import numpy as np

from tensorsdp.contraction.extended import SAFE
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.methods.columns import Columns, blank
from tensorsdp.methods.protocols import Request


def trusted_log(request: Request) -> float:
    """The ln Pr(s) above which plain arithmetic makes every decision correctly."""
    return math.log(SAFE) - math.log(request.task.least_weight(request.spec.rule))


def least_unchecked_log(request: Request) -> float:
    """The ln Pr(s) above which a row's answer needs no further look."""
    return max(trusted_log(request), math.log(request.task.check_underflow_below))


def screen(columns: Columns, request: Request, graph: FactorGraph) -> Columns:
    """Blank the impossible rows. Mark those that may have lost digits in a column "underflowed"."""
    logs = columns["log_evidence"]
    task = request.task
    if request.effort.arithmetic is not Arithmetic.PLAIN:
        return blank(columns, logs == -np.inf)
    trusted = trusted_log(request)
    deep = math.log(task.check_underflow_below)
    if (logs[0] if len(logs) == 1 else logs.min()) > max(trusted, deep):
        return columns
    doubtful = ~(logs > trusted)
    if graph.least_product > math.exp(trusted):  # Nothing can underflow, so these rows are exactly 0.
        return blank(columns, doubtful)
    if (smallest := task.smallest(columns)) is not None:
        with np.errstate(divide="ignore", invalid="ignore"):
            doubtful |= (logs < deep) & ~(logs + np.log(smallest) > math.log(SAFE))
    return columns | {"underflowed": doubtful} if doubtful.any() else columns
