"""`replay`: what a stopping rule would have cost and missed on past cases."""

from collections import Counter
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, ReadingWarning, listing, warn
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.composed import ComposedTask
from tensorsdp.methods.protocols import Request, blank_rows
from tensorsdp.methods.same_decision import Inference
from tensorsdp.methods.scheduler import Scheduler
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.evaluate import ColumnCounts, for_verdicts
from tensorsdp.tasks.observing.offer import Offer
from tensorsdp.tasks.observing.ranking import rank
from tensorsdp.tasks.observing.totals import Totals
from tensorsdp.tasks.result import Result
from tensorsdp.tasks.table import Table, warn_of_rows


class Replay(Table):
    """How each case would have gone. Every field is an array with an entry for each case."""

    cost: Floats
    """Of the tests that were taken."""
    decision: Bools
    sdp_lower: Floats
    stable: Bools
    """These three are as in a `Result`, at the stop. So are `state` and `action`, where the rule has one."""
    full_decision: NDArray[Any]
    """With every cell of the case uncovered. It is a name unless the decision has a threshold."""
    agrees: Bools
    status: NDArray[np.str_]
    """That of the whole case. One that is not ok takes no test."""

    def __init__(self, spec: QuerySpec, offer: Offer, columns: Columns, index: Any) -> None:
        self._rule, self._tests, self._columns, self._index = spec.rule, offer.names, columns, index
        stop, rule, full = (
            Result(spec.rule, (), columns, levels=spec.levels),
            spec.rule,
            columns["full_action"],
        )
        self.cost, self.decision, self.sdp_lower = columns["cost"], stop.decision, columns["sdp"]
        self.stable, self.status = columns["stable"], stop.status
        self.agrees = stop.ok & (columns["action"] == full)
        self.full_decision = stop.ok & (full == 0)
        if rule.field is not None:
            setattr(self, rule.field, getattr(stop, rule.field))
            self.full_decision = np.where(stop.ok, np.array(rule.actions)[full], "")

    def __len__(self) -> int:
        return len(self.cost)

    @cached_property
    def taken(self) -> NDArray[np.object_]:
        """A tuple of the tests' names, in the order in which they were taken."""
        names = (tuple(self._tests[at - 1] for at in row if at) for row in self._columns["taken"].tolist())
        return np.fromiter(names, object, len(self))

    def summary(self, file: IO[str] | None = None) -> None:
        """Print what was spent, the agreement promised and found, and the decisions against the full ones."""
        print(totals_of(self), file=file)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        named = () if self._rule.field is None else (self._rule.field,)
        fields = (
            "taken",
            "cost",
            *named,
            "decision",
            "sdp_lower",
            "stable",
            "full_decision",
            "agrees",
            "status",
        )
        return {name: getattr(self, name) for name in fields}

    def _undecided(self) -> dict[str, Bools]:
        names = ["decision", "agrees"] if self._rule.field else ["decision", "agrees", "full_decision"]
        return dict.fromkeys(names, self.status != "ok")

    def _for_arrow(self) -> dict[str, Any]:
        import pyarrow as pa

        return self.to_dict() | {"taken": pa.array(self.taken, pa.list_(pa.string()))}


def totals_of(replay: Replay) -> Totals:
    columns, ok = replay._columns, replay._columns["action"] >= 0
    complete = ok & columns["complete"]
    sums = {
        "cases": len(replay),
        "ok": ok.sum(),
        "stable": replay.stable.sum(),
        "cost": replay.cost[ok].sum(),
        "full cost": columns["full_cost"][ok].sum(),
        "tests": np.count_nonzero(columns["taken"]),
        "full tests": columns["held"].sum(),
        "complete": complete.sum(),
        "at the stop": replay.sdp_lower[ok].sum(),
        "promised": replay.sdp_lower[complete].sum(),
        "kept": replay.agrees[complete].sum(),
    }
    pairs = zip(columns["action"][ok].tolist(), columns["full_action"][ok].tolist(), strict=True)
    return Totals(replay._rule, Counter(sums), Counter(pairs))


def replay(
    scheduler: Scheduler, reader: EvidenceReader, offer: Offer, budget: float, progress: Progress
) -> Replay:
    spec, observed = scheduler.spec, set(scheduler.spec.as_given(reader.pattern.observed))
    if reader.rows and (absent := [name for name in offer.names if name not in observed]):
        warn(
            ReadingWarning, f"no column is evidence for the tests {listing(absent)}, so no case can take them"
        )
    columns = warn_of_rows(answer(scheduler, _Replay(offer, budget), reader, progress))
    found = Replay(spec, offer, columns, reader.readings.index)
    if spec.one_level:
        totals_of(found).check_some_test()
    return found


def require_levels(spec: QuerySpec) -> None:
    if spec.levels is None:
        raise QueryError("replay needs min_sdp, the SDP at which testing stops, such as min_sdp=0.95")


@dataclass(frozen=True)
class _Replay(ComposedTask):
    """Its column "taken" lists each case's tests, counted from 1 and filled up with 0. "sdp" is the lower end."""

    offer: Offer
    budget: float
    name = "replay"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        tests = len(self.offer.names)
        return {
            "taken": np.zeros((rows, tests), np.min_scalar_type(tests)),
            "complete": np.zeros(rows, bool),
            "stable": np.zeros(rows, bool),
            **{name: np.zeros(rows) for name in ("cost", "full_cost", "sdp")},
            **{name: np.zeros(rows, np.int32) for name in ("action", "full_action", "held")},
        }

    def run(self, request: Request, evidence: Evidence, workers: Workers) -> Columns:
        spec, offer, costs, quiet = request.spec, self.offer, np.array(self.offer.costs), workers.scaled(0)
        full, columns = request.run(Inference(), evidence, quiet), blank_rows(self, spec, evidence.rows)
        ok, observed = full["action"] >= 0, spec.as_given(request.pattern.observed)
        column = {name: at for at, name in enumerate(observed)}
        lines = np.array([column.get(name, -1) for name in offer.names], int)
        covered = np.vstack([evidence.codes >= 0, np.zeros(evidence.rows, bool)])[lines].T & ok[:, None]
        columns["log_evidence"], columns["full_action"] = full["log_evidence"], full["action"]
        columns["complete"] = ColumnCounts(spec, request.pattern)(evidence)["n_hidden"] == 0
        columns["held"][:], columns["full_cost"], columns["cost"][ok] = (
            covered.sum(axis=1),
            covered @ costs,
            0,
        )
        known = Evidence(evidence.codes.copy(), evidence.logs)
        known.codes[lines[lines >= 0]] = BLANK
        step_request = _sharing_the_error(request, len(offer.names) + 1)
        going, step, left = np.flatnonzero(ok), 0, evidence.rows
        while len(going):
            action, lower, stable = for_verdicts(step_request, known.take(going), quiet)
            columns["action"][going], columns["sdp"][going], columns["stable"][going] = action, lower, stable
            allowed = covered[going] & (columns["cost"][going, None] + costs <= self.budget)
            if spec.inspections:  # A sensor's health is no candidate until the sensor is read.
                allowed &= offer.open(spec, request.pattern.observed, known.take(going))
            goes_on = ~stable & allowed.any(axis=1)
            going = going[goes_on]
            if len(going):
                ranked = rank(
                    request, known.take(going), quiet, offer, offer.by == "expected_sdp", allowed[goes_on]
                )
                best = ranked["best"] - 1
                known.codes[lines[best], going] = evidence.codes[lines[best], going]
                covered[going, best], columns["taken"][going, step] = False, best + 1
                columns["cost"][going] += costs[best]
            workers.advance(left - len(going))
            step, left = step + 1, len(going)
        workers.advance(left)
        return columns


def _sharing_the_error(request: Request, steps: int) -> Request:
    """A case stops at the first step that seems stable. So its steps together get the chance of error of one row."""
    spec = request.spec.with_options(confidence=1 - (1 - request.spec.options.confidence) / steps)
    scheduler = request.scheduler.cache.get(("replay", steps), lambda: Scheduler(spec))
    return request._replace(scheduler=scheduler, spec=scheduler.spec)
