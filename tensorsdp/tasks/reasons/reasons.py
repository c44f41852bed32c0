"""`reasons`: the search for each row's findings and overturning changes, and the table that it gives."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp import tuning
from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader, as_it_was_read
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import GUARANTEES, Collector, Columns
from tensorsdp.methods.engine import Engine, Procedure
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.arguments import is_number
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec, for_each_decision
from tensorsdp.model.table import Table
from tensorsdp.tasks.reasons.goals import Enough, Originals, goals_for
from tensorsdp.tasks.reasons.search import Edited, Edits, fewest_edits, with_one_undone
from tensorsdp.tasks.reasons.sufficiency import Asker, joint_states
from tensorsdp.tasks.result import Result
from tensorsdp.text import quote

USUAL_LEVEL = 0.95
MOST_CHANGES = 20
_OVERTURNING = 1 / 8  # About its share of the time.


class Reasons(Table):
    """Why each row has its decision. Every field is an array with an entry for each row."""

    sdp_lower: Floats
    """With only `findings` known and the others drawn afresh, the decision comes out the same at least this often."""
    prior: Floats
    """The probability of this decision with nothing known."""
    sufficient: Bools
    """Whether `sdp_lower` reaches the level. Under a score or a predictor, even all of a row's findings may not."""
    outcome: NDArray[Any]
    guarantee: NDArray[np.str_]
    status: NDArray[np.str_]
    """These are as in a `Result`. So is whichever of `decision`, `state` and `action` the rule has."""

    def __init__(self, spec: QuerySpec, reader: EvidenceReader, columns: Columns) -> None:
        observed = reader.pattern.observed
        index = reader.readings.index
        self._whole_numbers = reader.whole_numbers(slice(0, reader.rows))
        self._names = spec.as_given(observed)
        self._states = list(map(spec.network.states, observed))
        self._columns = columns
        self._index = index
        self._field = spec.rule.field
        self._decided = decided = Result(spec.rule, (), columns)
        self.outcome = decided.outcome
        self.guarantee = decided.guarantee
        self.status = decided.status
        self.sdp_lower = columns["bound"]
        self.prior = columns["prior"]
        self.sufficient = columns["sufficient"]
        setattr(self, self._field, self.outcome)

    def __len__(self) -> int:
        return len(self.prior)

    @cached_property
    def findings(self) -> NDArray[np.object_]:
        """A tuple of variables that is enough for the decision, the weightiest first.

        None of them can be left out. Where `sufficient` is False, it has all the row's findings.
        """
        return np.fromiter(map(tuple, self.reading), object, len(self))

    @cached_property
    def reading(self) -> NDArray[np.object_]:
        """The same findings as `{variable: state}`."""
        return np.fromiter(map(self._findings_of, range(len(self))), object, len(self))

    def _findings_of(self, row: int) -> dict[str, str]:
        ranks = self._columns["rank"][row]
        found = self._named(np.argsort(ranks)[np.count_nonzero(ranks == 0) :], self._columns["read"][row])
        for at, numbers in self._whole_numbers.items():
            if (name := self._names[at]) in found:
                found[name] = as_it_was_read(found[name], numbers[row])
        return found

    @cached_property
    def overturn(self) -> NDArray[np.object_]:
        """`{variable: state}`: few changes to the row's findings that give another decision; None if none was found."""
        named = (self._named(np.flatnonzero(row), row - 1) or None for row in self._columns["changed"])
        return np.fromiter(named, object, len(self))

    def _named(self, columns: Ints, codes: Ints) -> dict[str, str]:
        return {self._names[at]: self._states[at][codes[at]] for at in columns.tolist()}

    def to_dict(self) -> dict[str, NDArray[Any]]:
        fields = (
            "findings",
            "reading",
            "sdp_lower",
            "guarantee",
            "sufficient",
            "prior",
            "overturn",
            "status",
        )
        return {name: getattr(self, name) for name in (self._field, *fields)}

    def _undecided(self) -> dict[str, Bools]:
        return self._decided._undecided()

    def _for_arrow(self) -> dict[str, Any]:
        import pyarrow as pa

        pairs = pa.map_(pa.string(), pa.string())
        types = {"findings": pa.list_(pa.string()), "reading": pairs, "overturn": pairs}
        return self.to_dict() | {
            name: pa.array(getattr(self, name).tolist(), kind) for name, kind in types.items()
        }


def reasons(engine: Engine, reader: EvidenceReader, level: Any, progress: Progress = False) -> Reasons:
    spec = engine.spec
    pattern = reader.pattern
    job = _FindReasons(pattern, for_each_decision(spec.rule, "level", level, _check_level))
    return Reasons(spec, reader, answer(engine, job, reader, progress))


def _check_level(keyword: str, value: Any) -> float:
    if not (is_number(value) and 0 < value <= 1):
        raise QueryError(f"{keyword} is {quote(value)}, but must be a number above 0, and at most 1")
    return float(value)


@dataclass(frozen=True)
class _FindReasons(Procedure):
    """For each row and column, "rank" counts from 1 for the weightiest finding, and "changed" is a new state plus 1."""

    pattern: EvidencePattern
    levels: tuple[float, ...]
    name = "reasons"
    helped_by = ()

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        return {
            **{
                name: np.zeros((rows, len(self.pattern.read)), np.int32)
                for name in ("rank", "read", "changed")
            },
            **{name: np.zeros(rows) for name in ("bound", "prior")},
            "sufficient": np.zeros(rows, bool),
            "guarantee": np.zeros(rows, np.int8),
            "action": np.zeros(rows, np.int32),
        }

    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        spec = engine.spec
        whole = engine.run(Inference(), evidence, workers.scaled(0))
        possible = np.flatnonzero(whole["action"] >= 0)
        collector = Collector(evidence.rows, self.blank_rows(spec, evidence.rows))
        # Every cell that a finding can be. Another decision of an influence diagram is no finding.
        cells = [
            (column, state)
            for column, name in enumerate(evidence.observed)
            if name not in spec.rule.required
            for state in range(len(spec.network.states(name)))
        ]
        columns, states = np.array(cells, np.int32).reshape(-1, 2).T

        def find(some: slice, workers: Workers) -> None:
            asker = Asker(engine, len(possible), len(evidence.observed), workers.scaled(0))
            rows = Originals(asker, evidence.take(possible[some]), whole["action"][possible[some]])
            collector.put(possible[some], self._of_possible(rows, columns, states, workers))

        # A round of the search makes a copy of each set in a row's beam for each of those cells.
        row_bytes = tuning.NARROWEST_BEAM * (len(cells) + 1) * (24 * len(evidence.codes) + 200)
        row_bytes += len(cells) * sum(24 * each.shape[1] for each in evidence.logs)
        room = min(workers.memory / (4 * workers.threads), tuning.SAMPLED_BYTES) / max(row_bytes, 2**17)
        workers.map(find, spans(len(possible), min(room, math.ceil(len(possible) / workers.threads))))
        workers.advance(evidence.rows - len(possible))
        return collector.columns | {"log_evidence": whole["log_evidence"]}

    def _of_possible(self, rows: Originals, columns: Ints, states: Ints, workers: Workers) -> Columns:
        """`columns` and `states` list every cell that a finding can be."""
        every = np.arange(rows.evidence.rows)
        read = rows.evidence.codes
        nothing = rows.evidence.without(np.isin(np.arange(len(read)), columns)[:, None]).codes
        is_as_read = states == read[columns].T
        reveals = Edits(columns, states, is_as_read)
        changes = Edits(columns, states, (read[columns].T >= 0) & ~is_as_read)
        enough, overturned = goals_for(rows, np.array(self.levels), changes)
        # A row with few findings can afford a beam that holds every set of them.
        affordable = tuning.EVERY_SET / joint_states(rows.asker, rows.evidence, read != nothing)
        widths = np.maximum(affordable, tuning.NARROWEST_BEAM).astype(np.int64)

        # From no findings, reveal as few as are enough. A row for which none are keeps them all.
        found = fewest_edits(
            nothing, reveals, enough, widths, len(read), workers.scaled(1 - _OVERTURNING).advance
        )
        kept = found.in_place_of(read)
        shown = enough.sufficiency.for_showing(rows.trials(kept))
        prior = enough.sufficiency.for_showing(rows.trials(Edited(every, nothing)), as_prior=True)

        # From the row as it was read, change as few as overturn it.
        advance = workers.scaled(_OVERTURNING).advance
        turned = fewest_edits(read, changes, overturned, widths, MOST_CHANGES, advance).in_place_of(read)
        return {
            "rank": _ranks(kept, nothing, enough),
            "read": read.T,
            "changed": np.where(turned.codes != read, turned.codes + 1, 0).T,
            "bound": shown["lower"],
            "prior": prior["share"],
            "sufficient": np.isin(every, found.rows),
            "guarantee": (shown["is_sampled"] * GUARANTEES.index("sampled")).astype(np.int8),
            "action": rows.action,
        }


def _ranks(kept: Edited, nothing: Codes, enough: Enough) -> Ints:
    """The weightiest finding is the one that the decision would miss most."""
    fewer, columns = with_one_undone(kept, nothing)
    ranks = np.zeros(nothing.T.shape, np.int32)
    if len(columns):
        order = np.lexsort([enough.nearness(fewer).round(10), fewer.rows])
        ranks[fewer.rows, columns[order]] = (
            np.arange(len(order)) - np.searchsorted(fewer.rows, fewer.rows) + 1
        )
    return ranks
