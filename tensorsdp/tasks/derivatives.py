"""The derivative of Pr(class, s) for every entry of the user's tables, from one backward pass."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorsdp.contraction import backward
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat, normalised
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves, Program
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.outputs import Outputs, OutputsTask
from tensorsdp.methods.protocols import Request
from tensorsdp.model.graphs import build_graph
from tensorsdp.model.network import Network
from tensorsdp.model.spec import QuerySpec

_ENTRY_BYTES = 250  # For each entry of a table: its places here, and what the task makes of it.


class Entries:
    """The entries of a network's tables in one line. Tables whose rows are equally long stand together."""

    def __init__(self, network: Network) -> None:
        alike = defaultdict(list)
        for name in network.variables:
            alike[len(network.states(name))].append(name)
        self.names = [name for names in alike.values() for name in names]
        self.values = np.concatenate([network.table(name).ravel() for name in self.names])
        self.starts = np.cumsum([0, *(network.table(name).size for name in self.names)])
        self.start_of = dict(zip(self.names, self.starts.tolist(), strict=False))
        self.groups = {
            states: slice(self.start_of[names[0]], self.start_of[names[-1]] + network.table(names[-1]).size)
            for states, names in alike.items()
        }
        """For each length of row, where those rows stand."""


@dataclass(frozen=True)
class Derivatives(OutputsTask):
    """Its columns are Pr(class | s), and the derivatives of Pr(class, s) over Pr(s): `(rows, classes, entries)`.

    A table that no reading reaches may have zeros, since its rows sum to 1 whatever they hold.
    """

    entries: Entries
    name = "sensitivity"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        shape = rows, spec.rule.class_count
        return {"classes": np.zeros(shape), "derivatives": np.zeros((*shape, len(self.entries.values)))}

    def graph(self, request: Request) -> FactorGraph:
        # With its health summed out, a sensor is an ordinary variable.
        return build_graph(replace(request.spec, given=request.spec.network, sensors=()), request.pattern, ())

    def outputs(self, request: Request, graph: FactorGraph, forward: Halves) -> Outputs:
        owners = {
            at: graph.names[each.owner] for at, each in enumerate(graph.factors) if each.owner is not None
        }
        owners = {at: name for at, name in owners.items() if name in request.spec.given}
        program = backward.derivatives(forward, list(owners))
        places = _Places(request, graph, program, self.entries, list(owners.values()))
        return Outputs(program, places.gather, _ENTRY_BYTES * len(self.entries.values))


class _Places:
    """Where each entry's derivatives stand among a program's outputs, which are those of the tables of `owners`."""

    def __init__(
        self, request: Request, graph: FactorGraph, program: Program, entries: Entries, owners: list[str]
    ) -> None:
        spec = request.spec
        column = {name: at for at, name in enumerate(request.pattern.observed)}
        self._places = np.full((graph.sizes[-1], len(entries.values)), -1)
        self._values = entries.values
        conditions = [np.zeros((3, 0), int)]
        start = 0
        for name, slot in zip(owners, program.outputs, strict=True):
            table = spec.given.table(name)
            scope = program.scopes[slot]
            shape = program.shape(slot)
            own = np.arange(table.size) + entries.start_of[name]
            # A stuck sensor follows its own table where its fault, the last parent, is in its first state.
            states = dict.fromkeys(spec.network.parents(name), np.zeros_like(own))
            states |= zip(
                (*spec.given.parents(name), name),
                np.indices(table.shape).reshape(table.ndim, -1),
                strict=True,
            )
            index = [
                np.arange(graph.sizes[v])[:, None] if v == graph.classes else states.pop(graph.names[v])
                for v in scope
            ]
            self._places[:, own] = start + np.ravel_multi_index(tuple(index), shape)
            # The variables that are left are read, so the output has no axis for them.
            conditions += [
                np.array([own, np.full_like(own, column[each]), codes])
                for each, codes in states.items()
                if each in column and len(spec.network.states(each)) > 1
            ]
            start += math.prod(shape)
            if name == spec.rule.variables[0]:
                self._decided = own
        self._conditions = np.hstack(conditions)
        """An entry, a column, and the code that a row must have there to use the entry."""

    def gather(self, outputs: list[Any], evidence: Evidence) -> Columns:
        entries, columns, codes = self._conditions
        rows, unmet = np.nonzero(codes != evidence.codes[columns].T)

        def gathered(tables: list[Floats]) -> Floats:
            flat = np.hstack(
                [*(each.reshape(evidence.rows, -1) for each in tables), np.zeros((evidence.rows, 1))]
            )
            found = flat.take(self._places, axis=1)
            found[rows, :, entries[unmet]] = 0
            return found

        found: Any
        values: Any = self._values[self._decided]
        if isinstance(outputs[0], ExtendedFloat):
            mantissas = [each.mantissa for each in outputs]
            exponents = [each.exponent for each in outputs]
            found = ExtendedFloat.of(gathered(mantissas), gathered(exponents))
            values = ExtendedFloat.of(values)
        else:
            found = gathered(outputs)
        joint = (found[..., self._decided] * values).sum(axis=2)  # Pr(class, s) is linear in any one table.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            (classes, derivatives), log_evidence = normalised([joint, found], joint.sum(axis=1))
        return {"classes": classes, "derivatives": derivatives, "log_evidence": log_evidence}
