"""One exact plan for rows that leave different tests open, but equally many.

Hidden leaves with the same parents and the same number of states form a *pool*. To a program they differ only
in their tables. So a program is made with one open variable for each open member, and an extra column says
whose table it gets. Thirty such tests then need 31 plans at most, where their blanks have a billion patterns.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.combined import Wrapper
from tensorsdp.methods.protocols import Plan, Request
from tensorsdp.model.graphs import EvidencePattern, Pool, Read


class PooledRows(NamedTuple):
    """Rows that leave equally many members of each pool open."""

    rows: Ints
    pattern: EvidencePattern
    columns: list[list[int]]
    """Of each pool."""
    alike: bool
    """Whether the rows have the same blanks outside the pools, and so the same number of cells."""


class PooledPlan(Wrapper):
    """It adds the columns that say which members are open."""

    def __init__(self, plan: Plan, pools: list[list[int]]) -> None:
        super().__init__(plan)
        self._pools = pools

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        codes = evidence.codes
        members = [np.nonzero(codes[pool].T < 0)[1].reshape(evidence.rows, -1).T for pool in self._pools]
        return self.plan.run(Evidence(np.vstack([codes, *members], dtype=np.int32), evidence.logs), workers)


def pooled_rows(request: Request, evidence: Evidence) -> Iterator[PooledRows]:
    """The groups of rows that are large enough to be worth a plan."""
    pattern = request.pattern
    pools, opening = request.cache.get(("pools", pattern.widest()), lambda: _pools(request))
    if not pools:
        return
    unread = evidence.codes < 0
    cells = request._replace(pattern=pattern.fitted(evidence)).relevant_graph().cells
    shapes = np.vstack([[unread[pool].sum(axis=0) for pool in pools], unread[opening]], dtype=np.int32)
    for rows in grouped(np.arange(evidence.rows), Evidence(shapes).distinct()[1]):
        if len(rows) * cells < tuning.WORTH_POOLING:
            continue
        read = np.array(pattern.fitted(evidence.take(rows)).read)
        read[np.concatenate(pools)] = Read.NEVER
        alike = Read.SOMETIMES not in read
        read[np.concatenate(pools)] = Read.SOMETIMES
        counts = shapes[: len(pools), rows[0]].tolist()
        named = (
            Pool(tuple(pattern.observed[at] for at in pool), n) for pool, n in zip(pools, counts, strict=True)
        )
        pooled = EvidencePattern(
            pattern.observed, pattern.soft, tuple(map(Read, read.tolist())), tuple(named)
        )
        yield PooledRows(rows, pooled, pools, alike)


def _pools(request: Request) -> tuple[list[list[int]], list[int]]:
    """The columns of each pool, and the other columns whose blanks decide what is open."""
    spec = request.spec
    network = request.spec.network
    pattern = request.pattern
    hidden = set(spec.hidden)
    sensors = {sensor.name for sensor in spec.sensors}
    leaves = hidden.difference(sensors, pattern.soft, *map(network.parents, network.variables))
    kinds = defaultdict(list)
    for at, name in enumerate(pattern.observed):
        if name in leaves and len(network.states(name)) > 1:
            kinds[network.parents(name), len(network.states(name))].append(at)
    pools = [columns for columns in kinds.values() if len(columns) >= tuning.SMALLEST_POOL]
    pooled = {at for pool in pools for at in pool}
    opening = [
        at for at, name in enumerate(pattern.observed) if at not in pooled and name in hidden | sensors
    ]
    return (pools, opening) if len(pooled) > len(opening) else ([], [])
