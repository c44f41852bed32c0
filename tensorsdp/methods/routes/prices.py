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


def making(request: Request, work: Any = 0) -> Any:
    """Making a plan that will then run for so many operations. The search for it grows with those, up to a point."""
    least = tuning.PLANNING_A_FACTOR * (tuning.FEWEST_FACTORS + len(request.spec.network.variables))
    return least + np.minimum(work, tuning.ROW_PLANNING)


def making_for_all_calls(request: Request, plans: int = 1) -> float:
    """This call's share of making so many plans, if later calls can use them too."""
    return plans * making(request) * min(1, request.effort.call_rows / request.effort.rows)


def inference(request: Request) -> float:
    """One ordinary inference. In an expensive network it is a guess."""
    coverage = whole_network(request)
    return (
        tuning.ELIMINATED_ENTRY * (tuning.CHEAP_NETWORK if coverage is None else coverage.work) + tuning.ROW
    )


def completion(request: Request) -> float:
    """Filling in a copy of a row, and an inference on that."""
    return tuning.FILLED_COLUMN * len(request.pattern.observed) + inference(request)


def open_cells(request: Request, evidence: Evidence) -> Floats:
    """Each row's number of scenarios, over the part of H that could move the decision in any row."""
    try:
        graph = request._replace(pattern=request.pattern.widest()).relevant_graph()
        names = [graph.names[v] for v in graph.hidden]
    except TooLargeError:  # Only the tables for narrower patterns fit the limits.
        names = list(request.spec.all_hidden)
    states = open_states(request.spec, evidence, names)
    return np.exp(np.log(states).sum(axis=0).clip(max=math.log(1e100))).round()
