"""The rows in which a watched sensor may be frozen.

The scan sums out the health of such a sensor, since a belief with an axis for each would double with every one. To
open that health, the row is asked again as an ordinary query, with the belief before it as one more likelihood.
"""

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.model.beliefs import Step
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.evaluate import sdp_task
from tensorsdp.tasks.posteriors import Posteriors


class Doubts:
    def __init__(self, step: Step, faults: tuple[str, ...]) -> None:
        self._engine, self._faults = Engine(step.with_belief()), faults
        self._in_belief = set(step.whole.inspections.values()).intersection(step.carried)
        """The inspections of folded axes, which the belief has taken in already."""

    def answer(
        self, pattern: EvidencePattern, evidence: Evidence, aged: Floats, workers: Workers
    ) -> tuple[Columns, Floats]:
        """The columns of `evaluate` but for "log_evidence", and each fault's posterior, `(rows, faults, states)`."""
        engine, spec = self._engine, self._engine.spec
        pattern = EvidencePattern.general(pattern.observed, (*pattern.soft, spec.joint_likelihood or ""))
        codes = np.vstack([evidence.codes, np.zeros((1, evidence.rows), np.int32)])
        codes[[at for at, name in enumerate(pattern.observed) if name in self._in_belief]] = BLANK
        evidence = Evidence(codes, (*evidence.logs, aged - aged.max(axis=1, keepdims=True)))
        columns = engine.run(sdp_task(spec), pattern, evidence, workers)
        del columns["log_evidence"]
        faults = engine.run(Posteriors(self._faults), pattern, evidence, workers)["posteriors"]
        return columns, faults.reshape(evidence.rows, -1, 2)
