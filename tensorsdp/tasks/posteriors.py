"""`posteriors`: Pr(variable | s) for many variables and rows, from one backward pass a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.backends.workers import Progress
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.marginals import MarginalTask
from tensorsdp.methods.protocols import Request
from tensorsdp.model.arguments import check_variables
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.network import check_tables
from tensorsdp.model.spec import QuerySpec


def posteriors(
    engine: Engine, reader: EvidenceReader, variables: Any, progress: Progress
) -> dict[str, Floats]:
    network = engine.spec.given
    unknowable = engine.spec.rule.unknowable
    every = [name for name in network.variables if name not in unknowable]
    names = check_variables(network.variables, "variables", every if variables is None else variables, ())
    for name in names:
        if name in unknowable:
            raise QueryError(f"variables: {unknowable[name]}, and has no posterior")
    check_tables(network, names, QueryError)
    table = answer(engine, AllPosteriors(names), reader, progress)["posteriors"]
    ends = np.cumsum([len(network.states(name)) for name in names], dtype=int)
    return dict(zip(names, np.split(table, ends[:-1], axis=1), strict=False))


@dataclass(frozen=True)
class AllPosteriors(MarginalTask):
    """Its column "posteriors" holds the states of each variable in turn."""

    variables: tuple[str, ...]

    name = "posteriors"
    decides = False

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
