"""The table of each reading over the axes of a step, from an ordinary program."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import SAFE, ExtendedFloat
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.contraction.program import Halves, Program, Step
from tensorsdp.errors import HIDE_FEWER, Remedies, Remedy
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.outputs import Outputs, OutputsTask
from tensorsdp.methods.protocols import Request
from tensorsdp.model.faults import Stuck
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec


def ways_to_track_less(spec: QuerySpec) -> Remedies:
    remedies = (HIDE_FEWER, Remedy("make fewer last"))
    if spec.sensors and not isinstance(spec.health, Stuck):
        return (*remedies, Remedy("give {} the model of stuck sensors, which is far smaller", "health"))
    return remedies


@dataclass(frozen=True)
class RowTables(OutputsTask):
    """Its column "table" is Pr(class, axes, s), flattened. Where that underflows, "exponent" goes with it.

    Whether a row is possible depends on the rows before it, so "log_evidence" is left at 0.
    """

    axes: tuple[str, ...]
    with_classes: bool
    entries: int

    name = "tracking a row"
    plans_for = "any rows"
    fusable = False
    chunk_size = 0.25  # Few rows, so that they are transposed within the cache.

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {"table": np.zeros((rows, self.entries))}

    def least_weight(self, rule: Rule) -> float:
        return 1

    def remedies(self, spec: QuerySpec) -> Remedies:
        return ways_to_track_less(spec)

    def graph(self, request: Request) -> FactorGraph:
        graph = request.graph(self.axes)
        return graph if self.with_classes else graph.without_classes()

    def outputs(self, request: Request, graph: FactorGraph, forward: Halves) -> Outputs:
        scopes = (*forward.scopes, (graph.classes, *graph.open_scope(self.axes)))
        steps = (*forward.steps, Step(*forward.outputs))  # The last step joins the two halves.

        def finish(tables: list[Any], evidence: Evidence) -> Columns:
            table = tables[0].reshape((-1, self.entries))
            columns = {"log_evidence": np.zeros(evidence.rows)}
            if isinstance(table, ExtendedFloat):
                return columns | {
                    "table": np.array(table.mantissa, order="C"),
                    "exponent": np.array(table.exponent),
                }
            columns["table"] = np.require(table, requirements="W")
            if graph.least_product <= SAFE:
                columns["underflowed"] = table.min(axis=1) < SAFE
            return columns

        return Outputs(
            Program(forward.sizes, scopes, steps, (len(scopes) - 1,), forward.lookups),
            finish,
            8 * self.entries,
        )
