"""`posteriors`: Pr(variable | s) for many variables and rows, from one backward pass a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, listing
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.marginals import MarginalPlan
from tensorsdp.methods.protocols import MarginalTask, Methods, Request
from tensorsdp.methods.scheduler import Scheduler
from tensorsdp.model.arguments import check_variables
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.network import check_tables
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.table import warn_of_rows


def posteriors(scheduler: Scheduler, reader: EvidenceReader, variables: Any) -> dict[str, Floats]:
    network, diagram = scheduler.spec.given, scheduler.spec.rule.diagram
    unknown = (diagram.decision, *diagram.changed) if diagram else ()
    every = [name for name in network.variables if name not in unknown]
    names = check_variables(network, "variables", every if variables is None else variables, ())
    if changed := [name for name in names if name in unknown]:
        raise QueryError(f"variables: {listing(changed)} cannot have a posterior before the action is chosen")
    check_tables(network, names, QueryError)
    table = warn_of_rows(answer(scheduler, _Posteriors(names), reader))["posteriors"]
    ends = np.cumsum([len(network.states(name)) for name in names], dtype=int)
    return dict(zip(names, np.split(table, ends[:-1], axis=1), strict=False))


@dataclass(frozen=True)
class _Posteriors(MarginalTask):
    """Its column "posteriors" holds the states of each variable in turn."""

    variables: tuple[str, ...]

    name = "posteriors"

    def methods(self, spec: QuerySpec) -> Methods:
        return Methods(MarginalPlan)

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {
            "posteriors": np.zeros((rows, sum(len(spec.network.states(name)) for name in self.variables)))
        }

    def smallest(self, columns: Columns) -> Floats:
        return columns["posteriors"].min(axis=1, initial=1)

    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return [(name,) for name in self.variables]

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        return {"posteriors": np.hstack([np.empty((evidence.rows, 0)), *(each[:, 0] for each in marginals)])}
