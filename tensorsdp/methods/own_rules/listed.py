"""The exact outcomes of an `OwnRule`, from every completion of a row.

A completion x is a reading like any other, so ordinary inference gives its weight: Pr(x | s) = Pr(x, s) / Pr(s).
"""

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.methods.columns import Columns, concatenate
from tensorsdp.methods.combined import InferredPlan, weighed
from tensorsdp.methods.own_rules.outcomes import OutcomeCounter
from tensorsdp.methods.protocols import Inferred, Plan, Request
from tensorsdp.methods.sampling.sampler import open_states
from tensorsdp.model.graphs import EvidencePattern

MOST_LISTED = 4096


def ways_to_complete(request: Request, evidence: Evidence) -> Floats:
    """For each row, its number of completions. It is infinite if a state stands for values that must be drawn."""
    rule = request.spec.rule
    lacks_its_value = evidence.as_read(rule.inputs).places < 0
    must_draw = lacks_its_value[[name in rule.drawn for name in rule.inputs]].any(axis=0)
    with np.errstate(over="ignore"):
        return np.where(must_draw, np.inf, _open_inputs(request, evidence).prod(axis=0, dtype=float))


def with_inputs(request: Request) -> EvidencePattern:
    """The pattern of a completion. As in `Evidence.completions`, the inputs that had no column come first."""
    pattern = request.pattern
    added = (name for name in request.spec.rule.inputs if name not in pattern.observed)
    return EvidencePattern.general((*added, *pattern.observed), pattern.soft)


def _open_inputs(request: Request, evidence: Evidence) -> Ints:
    """As `open_states`. A strange cell is a gap to the network, but the rule has it, so it is not open."""
    inputs = request.spec.rule.inputs
    return np.where(evidence.as_read(inputs).places >= 0, 1, open_states(request.spec, evidence, inputs))


class ListedOutcomes(InferredPlan):
    """`weigher` gives ln Pr(x, s) for a completion, in the pattern that `with_inputs` gives."""

    method = "exact"

    def __init__(self, request: Request, inference: Plan, weigher: Plan) -> None:
        super().__init__(request, inference)
        self._weigher = weigher
        self._counter = OutcomeCounter(request)
        self.operations = MOST_LISTED * weigher.operations
        self.memory = weigher.memory

    def describe(self) -> str:
        return f"The rule is asked about each of up to {MOST_LISTED:,} joint states of the open inputs."

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        """In chunks whose completions have room."""
        completion_bytes = 16 * len(with_inputs(self.request).read)
        row_bytes = (
            ways_to_complete(self.request, rows.evidence) * completion_bytes + 32 * self._counter.width
        )
        room = min(2 * tuning.DRAW_BYTES, workers.memory / 8)
        chunks = grouped(np.arange(rows.evidence.rows), (np.cumsum(row_bytes) // room).astype(np.int64))
        return concatenate([self._answer(rows.take(some), workers) for some in chunks])

    def _answer(self, rows: Inferred, workers: Workers) -> Columns:
        request = self.request
        states = dict(zip(request.spec.rule.inputs, _open_inputs(request, rows.evidence), strict=True))
        owners, completed = rows.evidence.completions(states)
        of_rows = rows.log_evidence[owners]
        logs = weighed(self._weigher, completed, of_rows, workers.scaled(0))["log_evidence"] - of_rows
        is_possible = ~np.isnan(logs)
        if not is_possible.all():  # The rule is not asked about what cannot be.
            owners = owners[is_possible]
            completed = completed.take(is_possible)
        count = (
            self._counter.sums_of_probabilities if request.task.averages_probabilities else self._counter.sums
        )
        sums = count(owners, completed, np.zeros(len(owners), np.uint64), np.exp(logs[is_possible]))
        workers.advance(rows.evidence.rows)
        return request.task.from_outcomes(request, self._counter.as_outcomes(sums), rows.evidence)
