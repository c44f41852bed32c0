"""`rank_observations`: what each candidate would bring, and which brings the most for its cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.forecast import OF_A_SUM
from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.methods.columns import GUARANTEES, Columns, ends_of
from tensorsdp.methods.engine import Engine, Procedure
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.table import LongTable
from tensorsdp.tasks.evaluate import may_stop
from tensorsdp.tasks.intervals import cheapest_if_asked, warn_of_intervals
from tensorsdp.tasks.observing.candidates import Candidates, Test, check_measure, members, title
from tensorsdp.tasks.observing.gains import FIELDS, Gains
from tensorsdp.tasks.result import Result


class Ranking(LongTable):
    """For a candidate X, each array is `(rows, candidates)`, and NaN where the row has read X or is not ok.

    As a table, it has a line for each row and open candidate.
    """

    candidates: tuple[Test, ...]
    costs: tuple[float, ...]
    by: str
    """The measure that `best` goes by."""
    information: Floats
    """I(D; X | s), in bits."""
    flip_probability: Floats
    """The probability that X alone would change the decision."""
    value: Floats
    """With utilities, the expected gain from observing X, before its cost."""
    expected_sdp: Floats
    expected_sdp_lower: Floats
    expected_sdp_upper: Floats

    sdp: Floats
    """Each row's SDP now. It and `probability`, `outcome` and `status` are as in a `Result`."""

    def __init__(self, rule: Rule, candidates: Candidates, columns: Columns, index: Any) -> None:
        super().__init__(columns["open"], index)
        self._rule = rule
        self._candidates = candidates
        self._columns = columns
        self._now = Result(rule, (), columns)
        self.candidates = candidates.names
        self.costs = candidates.costs
        self.by = candidates.by
        self.information, self.flip_probability, self.value = (columns[name] for name in FIELDS)
        if "sdp" in columns:
            self.sdp = columns["sdp"][:, 0]
            tables = [
                np.where(columns["open"], each[:, 1:], np.nan) for each in (columns["sdp"], *ends_of(columns))
            ]
        else:
            self.sdp = np.full(len(self), np.nan)
            tables = [np.full(columns["open"].shape, np.nan) for _ in range(3)]
        self.expected_sdp, self.expected_sdp_lower, self.expected_sdp_upper = tables

    @property
    def probability(self) -> Floats:
        return self._now.probability

    @property
    def outcome(self) -> NDArray[Any]:
        return self._now.outcome

    @property
    def status(self) -> NDArray[np.str_]:
        return self._now.status

    @property
    def stable(self) -> Bools:
        """With `min_sdp`, for each row: whether testing may stop, as it does in a replay."""
        if "stable" not in self._columns:
            raise AttributeError("only a query with min_sdp says which rows are stable")
        return self._columns["stable"]

    @cached_property
    def best(self) -> NDArray[np.object_]:
        """For each row, the candidate with the most gain for its cost; None if none is left."""
        return self._named(self._columns["best"])

    def best_by(self, measure: str) -> NDArray[np.object_]:
        """What `best` would be under another `by`."""
        return self._named(self._candidates.best(self.gain(measure), self.information, self._present) + 1)

    def gain(self, measure: str | None = None) -> Floats:
        """What each candidate brings, by this measure or else by `by`. For "expected_sdp", it is the rise."""
        measure = measure or self.by
        check_measure(self._rule, "measure", measure)
        if measure == "expected_sdp" and "sdp" not in self._columns:
            raise QueryError("the measure 'expected_sdp' needs a ranking with expected_sdp=True")
        return self.expected_sdp - self.sdp[:, None] if measure == "expected_sdp" else self._columns[measure]

    @cached_property
    def guarantee(self) -> NDArray[np.str_]:
        """For each row, that of its expected SDPs: "exact", "sampled", or "none" if it has none."""
        made = self._now.ok & ("sdp" in self._columns)
        return np.array([*GUARANTEES, "none"])[np.where(made, self._columns.get("guarantee", 0), -1)]

    def to_dict(self) -> dict[str, NDArray[Any]]:
        rows, places = self._lines
        fields = (*FIELDS, "expected_sdp", "expected_sdp_lower", "expected_sdp_upper")
        columns = {
            "row": rows,
            "candidate": np.array(list(map(title, self.candidates)), str)[places],
            **{name: getattr(self, name)[rows, places] for name in fields},
            "guarantee": self.guarantee[rows],
            "best": self._columns["best"][rows] == places + 1,
        }
        return columns | {"stable": self.stable[rows]} if "stable" in self._columns else columns

    def _named(self, numbers: Ints) -> NDArray[np.object_]:
        return np.fromiter([None, *self.candidates], object)[numbers]


def rank_observations(
    engine: Engine,
    reader: EvidenceReader,
    candidates: Candidates,
    expected_sdp: bool,
    progress: Progress = False,
    verdicts: bool = True,
) -> Ranking:
    if candidates.by == "expected_sdp" and not expected_sdp:
        raise QueryError("by='expected_sdp' needs expected_sdp=True")
    spec = engine.spec
    columns = answer(
        engine, Rank(candidates, expected_sdp, verdicts and spec.levels is not None), reader, progress
    )
    warn_of_intervals(spec, "expected SDP", cheapest_if_asked(spec), columns)
    return Ranking(spec.rule, candidates, columns, reader.readings.index)


@dataclass(frozen=True)
class Rank(Procedure):
    """Its column "best" counts from 1, and is 0 for none. In "sdp", the present SDP comes before the candidates'."""

    candidates: Candidates
    expected_sdp: bool
    verdicts: bool = False
    name = "rank_observations"
    helped_by = (*OF_A_SUM, "min_sdp")

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        names = self.candidates.names
        columns = Gains(names).zeros(spec, rows)
        if self.expected_sdp:
            columns["sdp"] = np.zeros((rows, 1 + len(names)))
        if self.verdicts:
            columns["stable"] = np.zeros(rows, bool)
        return columns | {"open": np.zeros((rows, len(names)), bool), "best": np.zeros(rows, np.int64)}

    def run(
        self,
        engine: Engine,
        evidence: Evidence,
        workers: Workers,
        allowed: Bools | bool = True,
    ) -> Columns:
        """Only an `allowed` candidate can be the best."""
        spec = engine.spec
        candidates = self.candidates
        quiet = workers.scaled(0)
        columns = engine.run(Gains(candidates.names), evidence, quiet if self.expected_sdp else workers)
        is_open = candidates.open(spec, evidence) & (columns["action"] >= 0)[:, None]
        for name in FIELDS:
            np.copyto(columns[name], np.nan, where=~is_open)
        if self.expected_sdp:
            # To observe nothing is to keep the present SDP.
            task = ExpectedSdp(((), *map(members, candidates.names)), cheapest_if_asked(spec))
            columns = engine.run(task, evidence, workers) | columns
        if self.verdicts:
            columns["stable"] = may_stop(engine, evidence, quiet).stable
        gains = (
            columns["sdp"][:, 1:] - columns["sdp"][:, :1]
            if candidates.by == "expected_sdp"
            else columns[candidates.by]
        )
        return columns | {
            "open": is_open,
            "best": candidates.best(gains, columns["information"], is_open & allowed) + 1,
        }
