"""The prices of plans that have not been made. A plan that has been made knows its own `operations`."""

import math
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.protocols import Request
from tensorsdp.methods.sampling.sampler import open_states, whole_network


def making(work: Any = 0) -> Any:
    """Making a plan that will then run for so many operations. The search for it grows with those, up to a point."""
    return tuning.PLANNING + np.minimum(work, tuning.ROW_PLANNING)


def share_of_making(request: Request, rows: Any, plans: int = 1) -> Any:
    """One row's share of making so many plans, if they serve these rows, and as many again in each later call."""
    calls = max(1, request.effort.rows / request.effort.call_rows)
    return plans * making() / (rows * calls)


def inference(request: Request) -> float:
    """One ordinary inference on a row that was filled in, with the filling. It is a guess in an expensive network."""
    coverage = whole_network(request)
    work = tuning.CHEAP_NETWORK if coverage is None else coverage.work
    return tuning.DRAWN_VARIABLE * len(request.spec.network.variables) + 2 * work


def open_cells(request: Request, evidence: Evidence) -> Floats:
    """Each row's number of scenarios, over the part of H that could move the decision in any row."""
    try:
        graph = request._replace(pattern=request.pattern.widest()).relevant_graph()
        names = [graph.names[v] for v in graph.hidden]
    except TooLargeError:  # Only the tables for narrower patterns fit the limits.
        names = list(request.spec.all_hidden)
    states = open_states(request.spec, evidence, names)
    return np.exp(np.log(states).sum(axis=0).clip(max=math.log(1e100))).round()
