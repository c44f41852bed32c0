"""Past cases, whose tests are covered at first and then uncovered one at a time."""

from dataclasses import replace

import numpy as np

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.observing.candidates import Candidates, members
from tensorsdp.tasks.observing.ranking import Rank


class CoveredCases:
    known: Evidence
    """What has been uncovered so far. It is changed in place."""

    def __init__(
        self, engine: Engine, pattern: EvidencePattern, evidence: Evidence, tests: Candidates
    ) -> None:
        self._engine = engine
        self._pattern = pattern
        self._whole = evidence
        self._tests = tests
        column = {name: at for at, name in enumerate(engine.spec.as_given(pattern.observed))}
        self._reveals = np.zeros((len(tests.names), len(evidence.codes)), bool)
        for line, test in zip(self._reveals, tests.names, strict=True):
            line[[column[name] for name in members(test) if name in column]] = True
        is_test = self._reveals.any(axis=0, keepdims=True).T
        strange = None if evidence.strange is None else evidence.strange & ~is_test
        self.known = replace(
            evidence, codes=np.where(is_test, np.int32(BLANK), evidence.codes), strange=strange
        )
        self._rank = Rank(tests, expected_sdp=tests.by == "expected_sdp")

    def covered(self, rows: Ints) -> Bools:
        """`(rows, tests)`: those of which a case still hides something."""
        whole = self._whole
        known = self.known
        hides = whole.codes[:, rows] != known.codes[:, rows]
        if whole.strange is not None and known.strange is not None:
            hides |= whole.strange[:, rows] != known.strange[:, rows]
        return hides.T.astype(np.float32) @ self._reveals.T > 0

    def available(self, rows: Ints) -> Bools:
        """The same, but a sensor's health is no candidate until the sensor is read."""
        spec = self._engine.spec
        is_open = (
            self._tests.open(spec, self._pattern.observed, self.known.take(rows))
            if spec.inspections
            else True
        )
        return self.covered(rows) & is_open

    def uncover_best(self, rows: Ints, allowed: Bools, workers: Workers) -> Columns:
        """Uncover the best of each row's allowed tests. Gives the ranking that chose it."""
        ranking = self._rank.run(self._engine, self._pattern, self.known.take(rows), workers, allowed)
        revealed = self._reveals[ranking["best"] - 1].T
        self.known.codes[:, rows] = np.where(revealed, self._whole.codes[:, rows], self.known.codes[:, rows])
        if self._whole.strange is not None and self.known.strange is not None:
            self.known.strange[:, rows] |= revealed & self._whole.strange[:, rows]
        return ranking
