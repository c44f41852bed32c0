"""`next`: the live loop. It says which test a row should take now, and whether the promise covers the row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import UNANSWERED, Columns
from tensorsdp.methods.engine import Engine, Procedure
from tensorsdp.model.promise import NO_GROUP, Promise
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.table import Table
from tensorsdp.tasks.evaluate import may_stop
from tensorsdp.tasks.observing.candidates import Candidates, Test, title
from tensorsdp.tasks.observing.cases import foreign_columns
from tensorsdp.tasks.observing.policy import CoveredCases, Policy
from tensorsdp.tasks.result import action_of

_REMEMBERED = 1024


class Advice(Table):
    """What to do now. Every field is an array with an entry for each row."""

    outcome: NDArray[Any]
    """The decision so far. It, `sdp_lower`, `stable` and `status` are as in a `Result`."""
    sdp_lower: Floats
    stable: Bools
    covered: Bools
    """Whether the promise is for this row: it has followed the rule, with no evidence that the rule lacks."""
    status: NDArray[np.str_]

    def __init__(self, tests: tuple[Test, ...], outcome: NDArray[Any], columns: Columns, index: Any) -> None:
        self._tests = tests
        self._columns = columns
        self._index = index
        self.outcome = outcome
        if "sdp" in columns:  # A chart has none.
            self.sdp_lower = columns["sdp"]
        self.stable = columns["stable"]
        self.covered = columns["covered"]
        self.status = np.array(["ok", *UNANSWERED])[
            np.isnan(columns["log_evidence"]) * 1 + columns.get("invalid", 0)
        ]

    def __len__(self) -> int:
        return len(self.stable)

    @cached_property
    def test(self) -> NDArray[np.object_]:
        """The variable or the panel to take next. It is None once the row is stable, or no test is left."""
        return np.fromiter([None, *self._tests], object)[self._columns["test"]]

    def to_dict(self) -> dict[str, NDArray[Any]]:
        fields = ("test", "outcome", "sdp_lower", "stable", "covered", "status")
        return {name: getattr(self, name) for name in fields if hasattr(self, name)}

    def _undecided(self) -> dict[str, Bools]:
        return {"outcome": self.status != "ok"} if self.outcome.dtype == bool else {}

    def _for_arrow(self) -> dict[str, Any]:
        import pyarrow as pa

        names = pa.array([None, *map(title, self._tests)], pa.string())
        return self.to_dict() | {"test": names.take(self._columns["test"])}


def advise(engine: Engine, reader: EvidenceReader, policy: Policy, progress: Progress) -> Advice:
    columns = answer(engine, _Next(policy), reader, progress)
    return Advice(
        policy.tests.names, engine.spec.rule.outcomes(columns["action"]), columns, reader.readings.index
    )


@dataclass(frozen=True)
class _Next(Procedure):
    """Its column "test" counts from 1, and is 0 for none. "sdp" is the lower end."""

    policy: Policy
    name = "next"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {
            "sdp": np.zeros(rows),
            **{name: np.zeros(rows, np.int32) for name in ("test", "action")},
            **{name: np.zeros(rows, bool) for name in ("stable", "covered")},
        }

    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        spec = engine.spec
        quiet = workers.scaled(0)
        verdict = may_stop(engine, evidence, workers)
        columns = self.zeros(spec, evidence.rows)
        is_open = self.policy.tests.open(spec, evidence)
        if len(rows := np.flatnonzero(verdict.ok & ~verdict.stable & is_open.any(axis=1))):
            columns["test"][rows] = self._best(engine, evidence.take(rows), quiet) + 1
        if spec.promise is not None:
            rows = np.flatnonzero(
                verdict.ok & are_as_calibrated(spec, spec.promise, self.policy.tests, evidence)
            )
            columns["covered"][rows] = self._follow_the_order(engine, evidence.take(rows), quiet)
        return columns | {
            "log_evidence": verdict.log_evidence,
            "action": action_of(verdict),
            "sdp": verdict.sdp_lower,
            "stable": verdict.stable,
        }

    def _best(self, engine: Engine, shown: Evidence, workers: Workers) -> Ints:
        """Each row's best open test, or -1.

        A live loop comes back with the same row and one more test, so the answers for a single row are remembered.
        """

        def ask() -> Ints:
            return self.policy.best(engine, shown, self.policy.tests.open(engine.spec, shown), workers)[1]

        if shown.rows > 1:
            return ask()
        remembered: dict[Hashable, Ints] = engine.cache.get(("next", self.policy), dict)
        if len(remembered) >= _REMEMBERED:
            remembered.clear()
        if (best := remembered.get(key := shown.cells_of_one_row())) is None:
            best = remembered[key] = ask()
        return best

    def _follow_the_order(self, engine: Engine, evidence: Evidence, workers: Workers) -> Bools:
        """Whether each row's tests are a beginning of the rule's order. They are covered, and asked for again in turn.

        The levels play no part. A row that went on after it was stable is still on the path that was calibrated.
        """
        spec = engine.spec
        tests = self.policy.tests
        cases = CoveredCases(spec, evidence, tests)
        is_taken = ~tests.open(spec, evidence)
        follows = np.ones(evidence.rows, bool)
        while len(rows := np.flatnonzero(follows & cases.is_covered.any(axis=0))):
            best = self._best(engine, cases.shown(rows), workers)
            follows[rows] = (best >= 0) & is_taken[rows, best]
            cases.uncover(rows, best)
        return follows


def are_as_calibrated(spec: QuerySpec, promise: Promise, tests: Candidates, evidence: Evidence) -> Bools:
    """The rows of a promised group that have no evidence and no gap of a kind that the calibration lacked."""
    variables = tests.variables
    is_foreign = foreign_columns(spec, promise, tests, evidence)
    never_lacking = tuple(name for name in variables if name not in promise.unavailable)
    is_alike: Bools = evidence.answered[is_foreign].sum(axis=0) == 0
    is_alike &= ~evidence.tried_in_vain(spec.as_read(never_lacking)).any(axis=0)
    return is_alike if evidence.groups is None else is_alike & (evidence.groups != NO_GROUP)
