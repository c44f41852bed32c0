"""`influence`: the decision with each one of a row's readings left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp import tuning
from tensorsdp.backends.workers import Progress, Workers
from tensorsdp.contraction.arrays import Floats, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine, Procedure
from tensorsdp.methods.marginals import Classes
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.table import LongTable


class Influence(LongTable):
    """Arrays `(rows, variables)`. As a table, it has a line for each row and variable that the row has read."""

    variables: tuple[str, ...]
    probability: Floats
    """The row's `probability` without that reading; NaN if it is unread. It stays that of the row's own state."""
    expected_utility: Floats
    """With utilities, that of the row's own action without the reading; otherwise NaN."""
    decision: NDArray[Any]
    """The decision without it; false if it is unread. Where there is no threshold, it is a name, or ""."""

    def __init__(self, rule: Rule, variables: tuple[str, ...], columns: Columns, index: Any) -> None:
        super().__init__(columns["action"] >= 0, index)
        self.variables = variables
        self._has_utilities = "expected_utility" in rule.more_fields
        self.decision = rule.outcomes(columns["action"])
        self.probability = rule.report("probability", columns["reported"])
        self.expected_utility = rule.report("expected_utility", columns["reported"])

    def to_dict(self) -> dict[str, NDArray[Any]]:
        rows, places = self._lines
        utility = {"expected_utility": self.expected_utility[rows, places]} if self._has_utilities else {}
        return {
            "row": rows,
            "variable": np.array(self.variables, str)[places],
            "probability": self.probability[rows, places],
            "decision": self.decision[rows, places],
            **utility,
        }


def influence(engine: Engine, reader: EvidenceReader, progress: Progress = False) -> Influence:
    spec = engine.spec
    read = dict.fromkeys(reader.pattern.observed + reader.pattern.soft)
    variables = tuple(name for name in read if name not in spec.rule.required)
    columns = answer(engine, _LeaveOneOut(variables), reader, progress)
    return Influence(spec.rule, spec.as_given(variables), columns, reader.readings.index)


@dataclass(frozen=True)
class _LeaveOneOut(Procedure):
    """Each reading that is left out makes a row of its own. Dividing it out instead would fail at zeros."""

    variables: tuple[str, ...]
    name = "influence"
    helped_by = ()

    def zeros(self, spec: QuerySpec, rows: int) -> Columns:
        shape = rows, len(self.variables)
        return {"reported": np.zeros(shape), "action": np.zeros(shape, np.int32)}

    def run(self, engine: Engine, evidence: Evidence, workers: Workers) -> Columns:
        whole = engine.run(Inference(), evidence, workers.scaled(0))
        rule = engine.spec.rule
        own = whole["action"]
        columns = self.blank_rows(engine.spec, evidence.rows)
        place = {name: at for at, name in enumerate(self.variables)}
        places = np.array([place.get(name, -1) for name in evidence.observed + evidence.soft], int)
        all_rows, all_lines = np.nonzero((evidence.codes >= 0).T & (own >= 0)[:, None] & (places >= 0))
        row_bytes = 16 * (len(places) + rule.class_count + sum(each.shape[1] for each in evidence.logs))
        for some in spans(len(all_rows), tuning.DRAW_BYTES / row_bytes):
            rows = all_rows[some]
            lines = all_lines[some]
            fewer = evidence.take(rows).without(np.arange(len(places))[:, None] == lines)
            posterior = engine.run(Classes(), fewer, workers.scaled(0))["classes"]
            columns["action"][rows, places[lines]] = rule.choose(posterior.T)
            columns["reported"][rows, places[lines]] = (rule.reported[own[rows]] * posterior).sum(axis=1)
        workers.advance(evidence.rows)
        return columns | {"log_evidence": whole["log_evidence"]}
