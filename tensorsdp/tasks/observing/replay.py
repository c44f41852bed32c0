"""`replay`: what a stopping rule would have cost and missed on past cases."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, ReadingWarning, warn
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader, unanswered_codes
from tensorsdp.io.groups import Groups
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Collector, Columns
from tensorsdp.methods.engine import Engine, Procedure
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.learned import digest_of
from tensorsdp.model.promise import NO_GROUP, Promise
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.table import Table
from tensorsdp.tasks.evaluate import ColumnCounts
from tensorsdp.tasks.observing.candidates import Candidates, members, title
from tensorsdp.tasks.observing.cases import foreign_columns, hashes_of, right_actions
from tensorsdp.tasks.observing.full_cost import cheapest_way
from tensorsdp.tasks.observing.policy import Following
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.tasks.result import Result
from tensorsdp.text import listing


class Replay(Table):
    """How each case would have gone. Every field is an array with an entry for each case."""

    cost: Floats
    """Of the tests that were taken."""
    outcome: NDArray[Any]
    sdp_lower: Floats
    stable: Bools
    """These are as in a `Result`, at the stop. So is whichever of `decision`, `state` and `action` the rule has."""
    full_decision: NDArray[Any]
    """With every cell of the case uncovered. It is a name unless the decision has a threshold."""
    agrees: Bools
    status: NDArray[np.str_]
    """That of the whole case. One that is not ok takes no test."""

    def __init__(
        self,
        spec: QuerySpec,
        tests: Candidates,
        promise: Promise | None,
        groups: Groups | None,
        columns: Columns,
        index: Any,
    ) -> None:
        self._rule = spec.rule
        self._promise = promise
        self._groups = groups
        self._tests = tests.names
        self._variables = tests.variables
        self._columns = columns
        self._index = index
        self._one_level = spec.one_level
        stop = Result(spec.rule, (), columns)
        self.cost = columns["cost"]
        if "sdp" in columns:  # A chart has none.
            self.sdp_lower = columns["sdp"]
        self.stable = columns["stable"]
        self.agrees = stop.ok & (columns["action"] == columns["full_action"])
        self.status = stop.status
        self.full_decision = spec.rule.outcomes(np.where(stop.ok, columns["full_action"], -1))
        self.outcome = stop.outcome
        setattr(self, spec.rule.field, stop.outcome)

    def __len__(self) -> int:
        return len(self.cost)

    @cached_property
    def taken(self) -> NDArray[np.object_]:
        """A tuple of the tests' names, in the order in which they were taken."""
        names = (tuple(self._tests[at - 1] for at in row if at) for row in self._columns["taken"].tolist())
        return np.fromiter(names, object, len(self))

    def summary(self, file: IO[str] | None = None) -> ReplaySummary:
        """Any promise, what was spent and missed, and the accuracy. With a `file`, it is printed there."""
        found = self._summary_of(np.ones(len(self), bool))
        if self._groups is not None:
            names = {**dict(enumerate(self._groups.names)), NO_GROUP: ""}
            places = self._columns["shown_group"]
            parts = {names[at]: self._summary_of(places == at) for at in np.unique(places).tolist()}
            found = replace(found, groups=parts, _column=self._groups.column)
        if file is not None:
            print(found, file=file)
        return found

    def _summary_of(self, rows: Bools) -> ReplaySummary:
        columns = self._columns
        ok = rows & self._counts
        complete = ok & columns["complete"]
        sdp = columns.get("sdp", np.zeros(len(self)))
        sums = {
            "cases": rows.sum(),
            "dropped": (rows & (columns["action"] >= 0) & ~ok).sum(),
            "ok": ok.sum(),
            "stable": self.stable[ok].sum(),
            "cost": self.cost[ok].sum(),
            "full cost": columns["full_cost"][ok].sum(),
            "tests": np.count_nonzero(columns["taken"][ok]),
            "full tests": columns["full_tests"][ok].sum(),
            "complete": complete.sum(),
            "with an SDP": ok.sum() * ("sdp" in columns),
            "at the stop": sdp[ok].sum(),
            "expected": sdp[complete].sum(),
            "kept": self.agrees[complete].sum(),
        }

        def tally(among: Bools, *names: str) -> Counter[Any]:
            return Counter(zip(*(columns[name][among].tolist() for name in names), strict=True))

        labelled = ok & (columns["right"] >= 0)
        return ReplaySummary(
            self._rule,
            self._one_level,
            self._promise,
            Counter(sums),
            tally(ok, "group", "action", "full_action"),
            tally(labelled, "first_action", "right"),
            tally(labelled, "action", "right"),
            tally(labelled, "full_action", "right"),
        )

    @property
    def _counts(self) -> Bools:
        """The cases that a summary is of."""
        ok = self._columns["action"] >= 0
        drops = self._promise is not None and self._promise.gaps == "drop"
        return ok & ~self._columns["lacks_a_test"] if drops else ok

    def _seal(self) -> Promise:
        """For the replay of a calibration's own cases: its promise comes to know them."""
        assert self._promise is not None
        cases = self._cases()
        blanks = {name: round(count / cases.counted, 4) for name, count in cases.blanks.items() if count}
        self._promise = replace(self._promise, digest=cases.digest, exhausted=cases.exhausted, blanks=blanks)
        return self._promise

    def _cases(self) -> "_Cases":
        columns = self._columns
        ok = (columns["action"] >= 0) & (columns["group"] != NO_GROUP)
        counts = ok & self._counts
        exhausted = columns["exhausted"] & columns["lacks_a_test"]
        return _Cases(
            digest_of(columns["hash"][self._counts]),
            float(exhausted[ok].sum() / max(ok.sum(), 1)),
            columns["lacks_a_test"][ok],
            columns["full_action"][ok],
            int(counts.sum()),
            dict(zip(self._variables, columns["is_blank"][counts].sum(axis=0).tolist(), strict=True)),
        )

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
        return {name: getattr(self, name) for name in fields if hasattr(self, name)}

    def _undecided(self) -> dict[str, Bools]:
        names = ["decision", "agrees", "full_decision"] if self._rule.field == "decision" else ["agrees"]
        return dict.fromkeys(names, self.status != "ok")

    def _for_arrow(self) -> dict[str, Any]:
        import pyarrow as pa

        return self.to_dict() | {
            "taken": pa.array([list(map(title, each)) for each in self.taken], pa.list_(pa.string()))
        }


class _Cases(NamedTuple):
    """What tells whether the cases of a replay can check a promise."""

    digest: str
    exhausted: float
    """These two are as in a `Promise`."""
    lacks_a_test: Bools
    full: Ints
    """These two are for each case of the promise's groups."""
    counted: int
    blanks: dict[str, int]
    """For each test's variable, how many of the cases that count are blank or "unanswered"."""


def replay(
    engine: Engine, reader: EvidenceReader, policy: Following, groups: Any, progress: Progress
) -> Replay:
    """`groups` is the column that the summary has lines for. By default it is the promise's."""
    spec = engine.spec
    readings = reader.readings
    shown = reader.groups if groups is None else Groups.found_in(spec, readings, groups)
    every = slice(0, reader.rows)
    beside = {
        "right": right_actions(spec.rule, reader),
        "group": np.zeros(reader.rows, int)
        if reader.groups is None
        else reader.groups.of(spec, readings, every),
        "shown_group": np.zeros(reader.rows, int) if shown is None else shown.of(spec, readings, every),
    }
    columns = answer(engine, _Replay(policy), reader, progress)
    _warn_of_columns(spec, reader, policy.tests, bool(columns["foreign"].any()))
    promise = spec.promise if policy.budget == math.inf else None
    return Replay(spec, policy.tests, promise, shown, columns | beside, readings.index)


def _warn_of_columns(spec: QuerySpec, reader: EvidenceReader, tests: Candidates, has_foreign: bool) -> None:
    observed = spec.as_given(reader.pattern.observed)
    absent = [title(each) for each in tests.names if set(observed).isdisjoint(members(each))]
    if reader.rows and absent:
        warn(
            ReadingWarning, f"no column is evidence for the tests {listing(absent)}, so no case can take them"
        )
    if has_foreign and spec.promise is not None:
        others = {*observed, *reader.pattern.soft}.difference(spec.promise.known, tests.variables)
        warn(
            ReadingWarning,
            f"the rule was calibrated without {listing(sorted(others))}, so this replay leaves that out. Leave it out "
            "of the rows for `next` too, or the promise does not cover them",
        )


def require_levels(spec: QuerySpec, call: str) -> None:
    if spec.levels is None:
        raise QueryError(f"{call} needs min_sdp, the SDP at which testing stops, such as min_sdp=0.95")


@dataclass(frozen=True)
class _Replay(Procedure):
    """It has the columns of `Following.follow`. A case is "complete" if it holds all of H."""

    policy: Following
    name = "replay"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        tests = len(self.policy.tests.names)
        return {
            "taken": np.zeros((rows, tests), np.min_scalar_type(tests)),
            "hash": np.zeros(rows, np.uint64),
            **{
                name: np.zeros(rows, bool)
                for name in ("complete", "lacks_a_test", "exhausted", "stable", "foreign")
            },
            **{name: np.zeros(rows) for name in ("cost", "full_cost")},
            "is_blank": np.zeros((rows, len(self.policy.tests.variables)), bool),
            **self.policy.zeros(rows),
            **{
                name: np.zeros(rows, np.int32)
                for name in ("first_action", "action", "full_action", "full_tests")
            },
        }

    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        spec = engine.spec
        tests = self.policy.tests
        columns = self.blank_rows(spec, evidence.rows)
        if spec.promise is not None:
            is_foreign = foreign_columns(spec, spec.promise, tests, evidence)
            columns["foreign"][:] = evidence.answered[is_foreign].any(axis=0)
            evidence = evidence.without(is_foreign[:, None])
        full = engine.run(Inference(), evidence, workers.scaled(0))
        possible = np.flatnonzero(full["action"] >= 0)
        names = spec.as_read(tests.variables)
        holds = evidence.has_answered(names)
        columns["is_blank"][:] = ~holds.T
        for at, code in unanswered_codes(spec, names, names).items():
            columns["is_blank"][:, at] |= evidence.read(names[at]) == code
        every_test = cheapest_way(tests, holds[:, possible])
        columns["log_evidence"] = full["log_evidence"]
        columns["full_action"] = full["action"]
        columns["hash"] = hashes_of(spec, evidence)
        columns["complete"] = ColumnCounts(spec, EvidencePattern.of(evidence))(evidence)["n_hidden"] == 0
        columns["lacks_a_test"][:] = ~holds.all(axis=0)
        columns["full_tests"][possible] = every_test.sum(axis=1)
        columns["full_cost"][possible] = every_test @ np.array(tests.costs)
        workers.advance(evidence.rows - len(possible))
        if len(possible):
            cases = evidence if len(possible) == evidence.rows else evidence.take(possible)
            found = self.policy.follow(engine, cases, full["action"][possible], workers)
            Collector(evidence.rows, columns).put(possible, found)
        return columns
