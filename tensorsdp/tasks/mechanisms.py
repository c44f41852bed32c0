"""`mechanisms`: the likeliest scenarios h, as in the paper's Table 1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.numpy.likeliest import likeliest
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.errors import HIDE_FEWER, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.protocols import Needs, Request, Scenarios, ScenarioTask
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.table import Table
from tensorsdp.tasks.joint import Axes, open_axes
from tensorsdp.text import show_count

_SHOWN_DIGITS = 2.0**40  # Scenarios that agree this far are listed in the order of their states.


class Mechanisms(Table):
    """Scenarios, the likeliest first. As a table, it has a column for each variable, then the fields."""

    variables: tuple[str, ...]
    """The variables of H that the reading left open."""
    scenarios: NDArray[np.str_]
    """(scenarios, variables): their states."""
    posterior: Floats
    """Pr(h | s)."""
    probability: Floats
    """Q(h) = Pr(d | s, h). Under `most_probable`, d is the state chosen on the reading alone."""
    same_decision: Bools
    state: NDArray[np.str_]
    """Only under `most_probable`: the state chosen if h were known."""
    action: NDArray[np.str_]
    """The same, only under `bands` or `best_action`."""
    expected_utility: Floats
    """Only under `best_action`: that of the action chosen on the reading alone, if h were known."""

    def __init__(
        self, variables: tuple[str, ...], scenarios: NDArray[np.str_], fields: dict[str, Any]
    ) -> None:
        self.variables = variables
        self.scenarios = scenarios
        self._fields = fields
        vars(self).update(fields)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        columns: dict[str, NDArray[Any]] = {}
        for name, column in zip(self.variables, self.scenarios.T, strict=True):
            label = name
            while label in self._fields or (label != name and (label in self.variables or label in columns)):
                label = f"hidden_{label}"
            columns[label] = column
        return columns | self._fields

    def __len__(self) -> int:
        return len(self.scenarios)


def mechanisms(engine: Engine, reader: EvidenceReader, top: int, flipping: bool) -> Mechanisms:
    spec = engine.spec
    rule = engine.spec.rule
    variables, labels = open_axes(spec, reader.one_row("mechanisms"))
    top = min(top, math.prod(map(len, labels)))
    longest = max((len(label) for each in labels for label in each), default=0)
    memory = top * (96 * rule.class_count + (24 + 8 * longest) * len(variables))
    spec.options.check_limits(f"a table of {top:,} scenarios", Remedy("lower {}", "top"), memory=memory)
    columns = answer(engine, _Likeliest(variables, top, flipping), reader)
    found = columns["masses"][0].sum(axis=1) > 0
    states = columns["states"][0, found].T
    masses = columns["masses"][0, found].T
    return as_mechanisms(rule, Axes(variables, labels), states, masses, columns["action"][0])


def as_mechanisms(rule: Rule, axes: Axes, states: Ints, masses: Floats, action: int) -> Mechanisms:
    """From some scenarios' `states`, (variables, scenarios), and Pr(class, h | s), (classes, scenarios)."""
    variables, labels = axes
    mantissa, exponent = np.frexp(masses.sum(axis=0))
    order = np.lexsort([*states[::-1], -np.ldexp(np.rint(mantissa * _SHOWN_DIGITS), exponent)])
    states = states[:, order]
    masses = masses[:, order]
    posterior = masses.sum(axis=0)
    actions = rule.choose(masses)
    reported = rule.reported[action] @ masses / posterior
    fields = {
        "posterior": posterior,
        "probability": rule.report("probability", reported),
        "same_decision": actions == action,
    }
    if rule.field != "decision":  # With a yes and a no, `same_decision` says it all.
        fields[rule.field] = rule.outcomes(actions)
    fields[rule.quantity] = reported
    names = [np.array(each)[codes] for each, codes in zip(labels, states, strict=True)]
    return Mechanisms(variables, np.array(names, dtype=str).reshape(len(variables), len(posterior)).T, fields)


@dataclass(frozen=True)
class _Likeliest(ScenarioTask):
    """For one row: the states and the masses of `top` scenarios, filled up with zeros if there are fewer."""

    variables: tuple[str, ...]
    top: int
    flipping: bool

    name = "mechanisms"
    plans_for = "one pattern"
    check_underflow_below = 1e-20  # It lists small posteriors by design, and checking one row costs little.

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {
            "states": np.zeros((rows, self.top, len(self.variables)), np.intp),
            "masses": np.zeros((rows, self.top, spec.rule.class_count)),
            "action": np.zeros(rows, np.int32),
        }

    def smallest(self, columns: Columns) -> Floats:
        return columns["masses"].min(axis=(1, 2))

    def needs(self, request: Request) -> Needs:
        graph = request.graph()
        what = f"a table of {show_count(graph.cells)} cells"
        return Needs(graph, self.goal(request.spec, graph.cells), what, (HIDE_FEWER,))

    def reduce(self, scenarios: Scenarios, backend: Backend, workers: Workers) -> Columns:
        assert scenarios.compiled is not None
        cut = scenarios.compiled.program.cut
        graph = scenarios.graph
        action = scenarios.decided.action
        unless = int(action[0]) if self.flipping else None
        places, found = likeliest(scenarios.cells, self.top, unless, scenarios.rule, workers)
        states = np.zeros((self.top, len(self.variables)), np.intp)
        masses = np.zeros((self.top, len(found)))
        masses[: len(places)] = found.T
        for v in reversed(cut.g + cut.i + cut.j):
            column = self.variables.index(graph.names[v])
            places, states[: len(places), column] = np.divmod(places, graph.sizes[v])
        return {"states": states[None], "masses": masses[None], "action": action}
