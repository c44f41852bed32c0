"""A row with the health of its watched sensors open.

The scan sums out the health of such a sensor, since a belief with an axis for each would double with every one. To
open that health, the row is asked as an ordinary query, with the belief before it as one more likelihood. Where
nothing but that health lasts there is no belief, and a row with the usual priors is just what `evaluate` is asked.
"""

from dataclasses import dataclass

import numpy as np

from tensorsdp.backends.numba.runs import truthful_given_parents
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Collector, Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.marginals import MarginalTask
from tensorsdp.methods.protocols import Request
from tensorsdp.model.beliefs import BeliefLayout, TimeStep
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.evaluate import sdp_task
from tensorsdp.tasks.tracking.log_rows import LogRows
from tensorsdp.tasks.tracking.priors import Priors


@dataclass(frozen=True)
class _Families(MarginalTask):
    """It has a column for each of some sets of variables, by its position: their joint posterior, flattened."""

    sets: tuple[tuple[str, ...], ...]

    name = "the sensors' health"
    decides = False

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        sizes = (np.prod([len(spec.network.states(name)) for name in each], dtype=int) for each in self.sets)
        return {str(at): np.zeros((rows, size)) for at, size in enumerate(sizes)}

    def scopes(self, spec: QuerySpec, pattern: EvidencePattern) -> list[tuple[str, ...]]:
        return list(self.sets)

    def finish(self, request: Request, marginals: list[Floats], evidence: Evidence) -> Columns:
        return {str(at): each.reshape(evidence.rows, -1) for at, each in enumerate(marginals)}


class Doubts:
    def __init__(self, layout: BeliefLayout, step: TimeStep, priors: Priors) -> None:
        self._engine = Engine(step.with_belief() if step.carried else step.whole)
        self._priors = priors
        self._in_belief = set(step.whole.inspections.values()).intersection(step.carried)
        """The inspections of folded axes, which the belief has taken in already."""
        # A read sensor's health follows from its parents, which many sensors may share. Others need their own fault.
        given = step.whole.given
        self._tables = [given.table(name).reshape(-1, len(given.states(name))) for name in priors.watched]
        self._is_leaf = [name not in layout.needed for name in priors.watched]
        pairs = zip(priors.watched, priors.faults, self._is_leaf, strict=True)
        sets = [given.parents(name) if is_leaf else (fault,) for name, fault, is_leaf in pairs]
        self._families = _Families(tuple(dict.fromkeys(sets)))
        self._family_of = [str(self._families.sets.index(each)) for each in sets]

    def answer(self, log: LogRows, priors: Floats, aged: Floats | None, workers: Workers) -> Columns:
        """The columns of `evaluate`, and "truthful": `(rows, watched sensors)`. `aged` is as the scan gives it.

        With a belief, "log_evidence" is off by a constant.
        """
        is_unusual = np.asarray(self._priors.are_unusual(log, priors).any(axis=0))
        if is_unusual.all() or not is_unusual.any():
            return self._answer_alike(log, priors, aged, workers)
        collector = Collector(len(is_unusual))
        for rows in (np.flatnonzero(~is_unusual), np.flatnonzero(is_unusual)):
            belief = None if aged is None else aged[rows]
            collector.put(
                rows, self._answer_alike(log.take(rows), priors.take(rows, axis=1), belief, workers)
            )
        return collector.columns

    def _answer_alike(self, log: LogRows, priors: Floats, aged: Floats | None, workers: Workers) -> Columns:
        engine = self._engine
        evidence, log_scale = self._priors.asked(log, priors)
        if aged is not None:
            belief = {engine.spec.joint_likelihood or "": aged - aged.max(axis=1, keepdims=True)}
            evidence = evidence.without(evidence.columns_of(self._in_belief)[:, None]).with_likelihoods(
                belief
            )
        columns = engine.run(sdp_task(engine.spec), evidence, workers)
        families = engine.run(self._families, evidence, workers.scaled(0))
        families = {key: np.ascontiguousarray(each) for key, each in families.items()}
        truthful = np.empty(priors.shape)
        for at, name in enumerate(self._priors.watched):
            posterior = families[self._family_of[at]]
            if self._is_leaf[at]:
                truthful_given_parents(
                    posterior, self._tables[at].copy(), log.evidence.read(name), priors[at], truthful[at]
                )
            else:
                truthful[at] = posterior[:, 0]
        return columns | {"log_evidence": columns["log_evidence"] + log_scale, "truthful": truthful.T}
