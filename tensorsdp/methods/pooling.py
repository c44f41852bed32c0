"""One exact plan for rows that leave different tests open, but equally many.

Hidden leaves with the same parents and the same number of states form a *pool*. To a program they differ only
in their tables. So a program is made with one open variable for each open member, and an extra column says
whose table it gets. Thirty such tests then need 31 plans at most, where their blanks have a billion patterns.
"""

import math
from collections import defaultdict

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.contraction.repeats import distinct_rows
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.combined import Wrapper
from tensorsdp.methods.protocols import Plan, Request
from tensorsdp.model.graphs import EvidencePattern, Pool, Read


class Pools:
    """Those among a request's columns."""

    members: list[tuple[str, ...]]
    """Of each pool. There are none if more of the blanks that matter lie outside the pools than within them."""

    def __init__(self, request: Request) -> None:
        network = request.spec.network
        observed = request.pattern.observed
        hidden = set(request.spec.hidden)
        sensors = {sensor.name for sensor in request.spec.sensors}
        leaves = hidden.difference(sensors, request.pattern.soft, *map(network.parents, network.variables))
        kinds = defaultdict(list)
        for name in observed:
            if name in leaves and len(network.states(name)) > 1:
                kinds[network.parents(name), len(network.states(name))].append(name)
        pools = [tuple(names) for names in kinds.values() if len(names) >= tuning.SMALLEST_POOL]
        self._pooled = {name for pool in pools for name in pool}
        self._opening = [name for name in observed if name not in self._pooled and name in hidden | sensors]
        """The other columns whose blanks decide what is open."""
        self.members = pools if len(self._pooled) > len(self._opening) else []
        parents = (network.parents(pool[0]) for pool in pools)
        self.rank = max(
            (math.prod(len(network.states(name)) for name in each) for each in parents), default=1
        )
        """That of a cut through the parents of the widest pool."""

    def groups(self, evidence: Evidence) -> list[Ints]:
        """The rows that leave equally many members of each pool open, and the same other variables."""
        shapes = np.vstack([self._open_members(evidence), evidence.read_all(self._opening) < 0])
        return grouped(np.arange(evidence.rows), distinct_rows(shapes)[1])

    def pattern_for(self, evidence: Evidence) -> tuple[EvidencePattern, bool]:
        """For one such group; and whether its rows have the same blanks outside the pools, and so as many cells."""
        pattern = EvidencePattern.of(evidence).fitted(evidence)
        is_pooled = evidence.columns_of(self._pooled)
        read = np.array(pattern.read)
        are_alike = Read.SOMETIMES not in read[~is_pooled]
        read[is_pooled] = Read.SOMETIMES
        counts = self._open_members(evidence)[:, 0].tolist()
        pools = tuple(Pool(names, count) for names, count in zip(self.members, counts, strict=True))
        return pattern._replace(read=tuple(map(Read, read.tolist())), pools=pools), are_alike

    def _open_members(self, evidence: Evidence) -> Ints:
        """`(pools, rows)`."""
        return np.array([(evidence.read_all(names) < 0).sum(axis=0) for names in self.members])


class PooledPlan(Wrapper):
    """It adds the columns that say which members are open."""

    def __init__(self, plan: Plan, pools: list[tuple[str, ...]]) -> None:
        super().__init__(plan)
        self._pools = pools

    def run(self, evidence: Evidence, workers: Workers) -> Columns:
        unread = (evidence.read_all(names).T < 0 for names in self._pools)
        members = [np.nonzero(each)[1].reshape(evidence.rows, -1).T for each in unread]
        return self.plan.run(evidence.with_extra_lines(np.vstack(members)), workers)
