"""`rank_observations`: what each candidate would bring, and which brings the most for its cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.composed import ComposedTask
from tensorsdp.methods.protocols import Methods, Request
from tensorsdp.methods.same_decision import GUARANTEES
from tensorsdp.methods.sampling.fallback import allows_estimates, or_sampled, warn_of_estimates
from tensorsdp.methods.scheduler import Scheduler
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.estimates import SampledCandidates
from tensorsdp.tasks.observing.expected_sdp import EXACT_CANDIDATES, ExpectedSdp
from tensorsdp.tasks.observing.gains import FIELDS, Gains
from tensorsdp.tasks.observing.offer import Offer
from tensorsdp.tasks.table import LongTable, warn_of_rows

_EXPECTED = ("expected_sdp", "expected_sdp_lower", "expected_sdp_upper")


class Ranking(LongTable):
    """For a candidate X, each array is `(rows, candidates)`, and NaN where the row has read X or is not ok.

    As a table, it has a line for each row and open candidate.
    """

    candidates: tuple[str, ...]
    information: Floats
    """I(D; X | s), in bits."""
    flip_probability: Floats
    """The probability that X alone would change the decision."""
    value: Floats
    """With utilities, the expected gain from observing X, before its cost."""
    expected_sdp: Floats
    expected_sdp_lower: Floats
    expected_sdp_upper: Floats

    def __init__(self, candidates: tuple[str, ...], columns: Columns, index: Any) -> None:
        super().__init__(columns["open"], index)
        self.candidates, self._columns = candidates, columns
        for name in (*FIELDS, *_EXPECTED):
            setattr(self, name, columns[name] if name in columns else np.full(columns["open"].shape, np.nan))

    @cached_property
    def best(self) -> NDArray[np.object_]:
        """For each row, the candidate with the most gain for its cost; None if none is left."""
        return np.array([None, *self.candidates], object)[self._columns["best"]]

    @cached_property
    def guarantee(self) -> NDArray[np.str_]:
        """For each row, that of its expected SDPs: "exact", "sampled", or "none" if it has none."""
        columns = self._columns
        made = (columns["action"] >= 0) & ("expected_sdp" in columns)
        return np.array([*GUARANTEES, "none"])[np.where(made, columns.get("guarantee", 0), -1)]

    def to_dict(self) -> dict[str, NDArray[Any]]:
        rows, places = self._lines
        return {
            "row": rows,
            "candidate": np.array(self.candidates, str)[places],
            **{name: getattr(self, name)[rows, places] for name in (*FIELDS, *_EXPECTED)},
            "guarantee": self.guarantee[rows],
            "best": self._columns["best"][rows] == places + 1,
        }


def columns_of(ranking: Ranking) -> Columns:
    """All that `rank` found, for the command."""
    return ranking._columns


def rank_observations(
    scheduler: Scheduler, reader: EvidenceReader, offer: Offer, expected_sdp: bool, progress: Progress
) -> Ranking:
    if offer.by == "expected_sdp" and not expected_sdp:
        raise QueryError("by='expected_sdp' needs expected_sdp=True")
    columns = warn_of_rows(answer(scheduler, _Rank(offer, expected_sdp), reader, progress))
    spec = scheduler.spec
    warn_of_estimates(spec, "expected SDP", columns, asked=_goes_by_cost(spec))
    return Ranking(offer.names, columns, reader.readings.index)


def rank(
    request: Request,
    evidence: Evidence,
    workers: Workers,
    offer: Offer,
    expected_sdp: bool,
    allowed: Bools | bool = True,
) -> Columns:
    """The fields of a `Ranking`. "best" counts from 1 among the `allowed` candidates, and is 0 for none."""
    columns = request.run(Gains(offer.names), evidence, workers.scaled(not expected_sdp))
    ok = columns["action"] >= 0
    is_open = offer.open(request.spec, request.pattern.observed, evidence) & ok[:, None]
    if expected_sdp:
        # To observe nothing is to keep the present SDP.
        found = request.run(_AtAnySize(((), *((name,) for name in offer.names))), evidence, workers)
        sampled, expected = found.get("guarantee", np.zeros(1))[:, None] > 0, found["expected_sdp"]
        ends = (np.where(sampled, found.get(end, expected), expected) for end in ("lower", "upper"))
        columns |= {name: table[:, 1:] for name, table in zip(_EXPECTED, (expected, *ends), strict=True)}
        columns |= {name: found[name] for name in ("guarantee", "half_width") if name in found}
        columns["sdp"] = expected[:, 0]
    for name in columns.keys() & {*FIELDS, *_EXPECTED}:
        np.copyto(columns[name], np.nan, where=~is_open)
    best = offer.best(gains_of(columns, offer.by), columns["information"], is_open & allowed)
    return columns | {"open": is_open, "best": best + 1}


def gains_of(columns: Columns, by: str) -> Floats:
    return columns[by] - columns["sdp"][:, None] if by == "expected_sdp" else columns[by]


@dataclass(frozen=True)
class _Rank(ComposedTask):
    offer: Offer
    expected_sdp: bool
    name = "rank_observations"

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        shape, columns = (rows, len(self.offer.names)), Gains(self.offer.names).zeros(spec, rows)
        if self.expected_sdp:
            columns |= {name: np.zeros(shape) for name in _EXPECTED} | {"sdp": np.zeros(rows)}
        return columns | {"open": np.zeros(shape, bool), "best": np.zeros(rows, np.int64)}

    def run(self, request: Request, evidence: Evidence, workers: Workers) -> Columns:
        return rank(request, evidence, workers, self.offer, self.expected_sdp)


@dataclass(frozen=True)
class _AtAnySize(ExpectedSdp):
    """A ranking says which rows are estimates, so it may make them under any method that allows an interval."""

    def methods(self, spec: QuerySpec) -> Methods:
        if not allows_estimates(spec):
            return EXACT_CANDIDATES
        return or_sampled(EXACT_CANDIDATES, SampledCandidates, _goes_by_cost(spec))


def _goes_by_cost(spec: QuerySpec) -> bool:
    """Whether `evaluate` would draw even where exact fits. The ranking then does too."""
    return spec.options.method == "sampled" or (spec.options.method == "auto" and spec.levels is not None)
