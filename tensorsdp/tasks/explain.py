"""`explain`: what a query will do, and what that costs, without doing it."""

import graphlib
import textwrap
from dataclasses import dataclass

import numpy as np

from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.choose import choose, quoted_prices, shared_plan
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.dense import einsum_expression
from tensorsdp.methods.engine import Engine
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.evaluate import sdp_task
from tensorsdp.text import listing, show_bytes, show_count

_LONGEST_EXPRESSION = 260


@dataclass(frozen=True, repr=False)
class Explanation:
    """A query's plan. Print it; its text and its estimates may change between releases."""

    decision: str
    observed: tuple[str, ...]
    expression: str
    """The einsum expression of Pr(H, d, s)."""
    cells: int
    """Of the table over all of H."""
    open_cells: int
    """Of the table over the part of H that can move the decision."""
    method: str | None
    """None if the query would be refused."""
    reason: str
    operations: float
    """Estimated for one row; NaN if the query would be refused."""
    memory: float
    """Bytes for one row, likewise."""
    route: str
    """The way in which the plan was found."""
    quotes: dict[str, tuple[float, float]]
    """For each route that was asked and named a price: the operations to make its plan, and to run it on the row."""

    def __repr__(self) -> str:
        part = f", or {show_count(self.open_cells)} over the part that can move the decision"
        lines = {
            "decision": self.decision,
            "observed": listing(self.observed),
            "einsum": self.expression[:_LONGEST_EXPRESSION]
            + "..." * (len(self.expression) > _LONGEST_EXPRESSION),
            "cells of H": show_count(self.cells) + part * (self.open_cells < self.cells),
            "method": self.method or "none fits",
            "why": self.reason,
        }
        if self.method is not None:
            quotes = (
                f"{name} {show_count(making)} + {show_count(each)}"
                for name, (making, each) in self.quotes.items()
            )
            lines["route"] = self.route + (
                f". Quotes, for the plan + the row: {'; '.join(quotes)}" if self.quotes else ""
            )
            lines["operations"] = f"about {show_count(self.operations)} a row"
            lines["memory"] = f"about {show_bytes(self.memory)} a row"
        return "\n".join(
            textwrap.fill(text, 100, initial_indent=f"{name:<12}", subsequent_indent=" " * 12)
            for name, text in lines.items()
        )


def explain(spec: QuerySpec, observed: tuple[str, ...]) -> Explanation:
    """What a first call with one row would do. It uses an engine of its own, so earlier calls play no part."""
    request = Engine(spec).request(sdp_task(spec), EvidencePattern.general(observed), rows=1)
    row = _typical_row(spec, observed)
    _, plan, passed_over, route = next(choose(request, row))
    notes = [f"Passed over: {reason}." for reason in passed_over]
    if shared_plan(request) is None:
        notes.insert(0, "The plan depends on what a row reads; this is for one that leaves all of H open.")
    method = "bound" if spec.options.method == "bound" else plan.method
    if method == "bound":
        notes.append("The variance gives the Chebyshev bound.")
    refused = isinstance(plan, Refusal)
    return Explanation(
        spec.rule.description,
        spec.as_given(observed),
        einsum_expression(request.graph()),
        request.graph().cells,
        (request.graph() if spec.rule.inputs else request.relevant_graph()).cells,
        None if refused else method,
        " ".join([*notes, plan.describe()]),
        *((np.nan, np.nan) if refused else (plan.operations, plan.memory)),
        route,
        quoted_prices(request, row),
    )


def _typical_row(spec: QuerySpec, observed: tuple[str, ...]) -> Evidence:
    """A possible reading of every column but the hidden ones: each variable's likeliest state in turn."""
    network = spec.network
    state: dict[str, int] = {}
    for name in graphlib.TopologicalSorter({v: network.parents(v) for v in network.variables}).static_order():
        state[name] = int(
            network.table(name)[tuple(state[parent] for parent in network.parents(name))].argmax()
        )
    codes = [BLANK if name in spec.hidden else state[name] for name in observed]
    return Evidence(np.array(codes, np.int32).reshape(-1, 1), observed=observed)
