"""`replay`: what a stopping rule would have cost and missed on past cases."""

from collections import Counter
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, ReadingWarning, warn
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.readings.columns import encode
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine, Procedure
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK, MOVED, unmarked
from tensorsdp.model.table import Table
from tensorsdp.tasks.evaluate import ColumnCounts
from tensorsdp.tasks.observing.candidates import Candidates, members, title
from tensorsdp.tasks.observing.policy import CoveredCases, Policy
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.tasks.result import Result, action_of
from tensorsdp.text import listing


class Replay(Table):
    """How each case would have gone. Every field is an array with an entry for each case."""

    cost: Floats
    """Of the tests that were taken."""
    sdp_lower: Floats
    stable: Bools
    """These are as in a `Result`, at the stop. So is whichever of `decision`, `state` and `action` the rule has."""
    full_decision: NDArray[Any]
    """With every cell of the case uncovered. It is a name unless the decision has a threshold."""
    agrees: Bools
    status: NDArray[np.str_]
    """That of the whole case. One that is not ok takes no test."""

    def __init__(self, spec: QuerySpec, tests: Candidates, columns: Columns, index: Any) -> None:
        self._rule = spec.rule
        self._tests = tests.names
        self._columns = columns
        self._index = index
        self._one_level = spec.one_level
        stop = Result(spec.rule, (), columns)
        self.cost = columns["cost"]
        self.sdp_lower = columns["sdp"]
        self.stable = columns["stable"]
        self.status = stop.status
        self.agrees = stop.ok & (columns["action"] == columns["full_action"])
        self.full_decision = spec.rule.outcomes(np.where(stop.ok, columns["full_action"], -1))
        setattr(self, spec.rule.field, stop.outcome)

    def __len__(self) -> int:
        return len(self.cost)

    @cached_property
    def taken(self) -> NDArray[np.object_]:
        """A tuple of the tests' names, in the order in which they were taken."""
        names = (tuple(self._tests[at - 1] for at in row if at) for row in self._columns["taken"].tolist())
        return np.fromiter(names, object, len(self))

    def summary(self, file: IO[str] | None = None) -> ReplaySummary:
        """What was spent, the agreement promised and found, and the accuracy. With a `file`, it is printed there."""
        columns = self._columns
        ok = self._columns["action"] >= 0
        complete = ok & columns["complete"]
        sums = {
            "cases": len(self),
            "ok": ok.sum(),
            "stable": self.stable.sum(),
            "cost": self.cost[ok].sum(),
            "full cost": columns["full_cost"][ok].sum(),
            "tests": np.count_nonzero(columns["taken"]),
            "full tests": columns["held"].sum(),
            "complete": complete.sum(),
            "at the stop": self.sdp_lower[ok].sum(),
            "promised": self.sdp_lower[complete].sum(),
            "kept": self.agrees[complete].sum(),
        }

        def pairs(first: str, second: str) -> Counter[tuple[int, int]]:
            has_both = ok & (columns[second] >= 0)
            return Counter(
                zip(columns[first][has_both].tolist(), columns[second][has_both].tolist(), strict=True)
            )

        tallies = pairs("action", "full_action"), pairs("action", "right"), pairs("full_action", "right")
        found = ReplaySummary(self._rule, self._one_level, Counter(sums), *tallies)
        if file is not None:
            print(found, file=file)
        return found

    def to_dict(self) -> dict[str, NDArray[Any]]:
        fields = (
            "taken",
            "cost",
            self._rule.field,
            "sdp_lower",
            "stable",
            "full_decision",
            "agrees",
            "status",
        )
        return {name: getattr(self, name) for name in fields}

    def _undecided(self) -> dict[str, Bools]:
        names = ["decision", "agrees", "full_decision"] if self._rule.field == "decision" else ["agrees"]
        return dict.fromkeys(names, self.status != "ok")

    def _for_arrow(self) -> dict[str, Any]:
        import pyarrow as pa

        return self.to_dict() | {
            "taken": pa.array([list(map(title, each)) for each in self.taken], pa.list_(pa.string()))
        }


def replay(engine: Engine, reader: EvidenceReader, policy: Policy, progress: Progress) -> Replay:
    tests = policy.tests
    spec = engine.spec
    observed = set(engine.spec.as_given(reader.pattern.observed))
    if reader.rows and (
        absent := [title(each) for each in tests.names if observed.isdisjoint(members(each))]
    ):
        warn(
            ReadingWarning, f"no column is evidence for the tests {listing(absent)}, so no case can take them"
        )
    columns = answer(engine, _Replay(policy), reader, progress)
    return Replay(spec, tests, columns | {"right": _right_actions(spec.rule, reader)}, reader.readings.index)


def _right_actions(rule: Rule, reader: EvidenceReader) -> Ints:
    """For each case, the action that would be chosen if its label were known; -1 if it has no label that is a state."""
    if reader.readings.labels is None:
        return np.full(reader.rows, -1)
    cells, codes = reader.readings.labels
    labels = np.empty(reader.rows, np.int32)
    encode(cells[0 : reader.rows], codes, labels)
    labels = np.where(labels & MOVED, BLANK, unmarked(labels))  # The nearest class is no label.
    return np.where(
        labels >= 0, rule.choose(np.eye(rule.class_count))[rule.classes[np.maximum(labels, 0)]], -1
    )


def require_levels(spec: QuerySpec) -> None:
    if spec.levels is None:
        raise QueryError("replay needs min_sdp, the SDP at which testing stops, such as min_sdp=0.95")


@dataclass(frozen=True)
class _Replay(Procedure):
    """Its column "taken" lists each case's tests, counted from 1 and filled up with 0. "sdp" is the lower end."""

    policy: Policy
    name = "replay"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        tests = len(self.policy.tests.names)
        return {
            "taken": np.zeros((rows, tests), np.min_scalar_type(tests)),
            "complete": np.zeros(rows, bool),
            "stable": np.zeros(rows, bool),
            **{name: np.zeros(rows) for name in ("cost", "full_cost", "sdp")},
            **{name: np.zeros(rows, np.int32) for name in ("action", "full_action", "held")},
        }

    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        spec = engine.spec
        costs = self.policy.costs
        full = engine.run(Inference(), evidence, workers.scaled(0))
        possible = np.flatnonzero(full["action"] >= 0)
        cases = CoveredCases(spec, evidence, self.policy.tests)
        held = cases.held(possible)

        columns = self.blank_rows(spec, evidence.rows)
        columns["log_evidence"] = full["log_evidence"]
        columns["full_action"] = full["action"]
        columns["complete"] = ColumnCounts(spec, EvidencePattern.of(evidence))(evidence)["n_hidden"] == 0
        columns["held"][possible] = held.sum(axis=1)
        columns["full_cost"][possible] = held @ costs
        columns["cost"][possible] = 0
        workers.advance(evidence.rows - len(possible))
        for number, turn in enumerate(self.policy.turns(engine, cases, possible, workers.scaled(0))):
            assert turn.verdict is not None
            columns["action"][turn.rows] = action_of(turn.verdict)
            columns["sdp"][turn.rows] = turn.verdict.sdp_lower
            columns["stable"][turn.rows] = turn.verdict.stable
            if len(turn.tested):
                columns["taken"][turn.tested, number] = turn.test + 1
                columns["cost"][turn.tested] += costs[turn.test]
            workers.advance(len(turn.rows) - len(turn.tested))
        return columns
