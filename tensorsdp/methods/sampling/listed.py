"""The exact SDP of rows with few cells, by one inference for each cell. All such rows share one program."""

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.methods.columns import Columns, concatenate
from tensorsdp.methods.combined import InferredPlan, weighed
from tensorsdp.methods.protocols import Inferred, Plan, Request
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.sampler import Sampler
from tensorsdp.model.graphs import Read
from tensorsdp.model.states import BLANK


class ListedPlan(InferredPlan):
    """`classes` gives the posterior of the classes for a reading of the sampler's `cells_pattern`."""

    method = "exact"

    def __init__(self, request: Request, inference: Plan, sampler: Sampler, classes: Plan) -> None:
        super().__init__(request, inference)
        self._sampler = sampler
        self._classes = classes
        self.operations = tuning.LISTED_CELLS * classes.operations
        self.memory = classes.memory

    def describe(self) -> str:
        return "A row with few cells gets an inference for each."

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        cell_bytes = 8 * len(self._sampler.pattern.read) + 16 * self.request.spec.rule.class_count
        cell_bytes += sum(each[0].nbytes for each in rows.evidence.logs)
        parts = np.cumsum(self._sampler.open_cells(rows.evidence)) * cell_bytes // tuning.DRAW_BYTES
        chunks = grouped(np.arange(rows.evidence.rows), parts.astype(np.int64))
        return concatenate([self._answer(rows.take(some), workers) for some in chunks])

    def _answer(self, rows: Inferred, workers: Workers) -> Columns:
        task = self.request.task
        rule, action, reported = rows.decided
        assert isinstance(task, SameDecision)
        owners, readings = self._cells(rows.evidence)
        found = weighed(self._classes, readings, rows.log_evidence[owners], workers.scaled(0))
        posterior = np.nan_to_num(found["classes"].T)
        masses = np.nan_to_num(np.exp(found["log_evidence"] - rows.log_evidence[owners]))
        has_choice = np.bincount(owners) > 1

        def mean(values: Floats) -> Floats:
            return np.bincount(owners, masses * values) / np.bincount(owners, masses)

        sdp = np.where(has_choice, mean(rule.choose(posterior) == action[owners]), 1)
        spread = np.full(len(action), np.nan)
        if task.goal(self.request.spec, 1).spread:
            spread = mean(rule.spread(posterior, action[owners], reported[owners])) * has_choice
        workers.advance(len(action))
        return {"reported": reported, "action": action, "sdp": sdp, "spread": spread}

    def _cells(self, evidence: Evidence) -> tuple[Ints, Evidence]:
        """The row of each cell, and the cells as readings."""
        spec = self.request.spec
        pattern = self._sampler.cells_pattern
        always_read = {
            name for name, how in zip(pattern.observed, pattern.read, strict=False) if how == Read.ALWAYS
        }
        relevant = self._sampler.relevant
        known = dict(zip(relevant, evidence.read_all(spec.as_read(tuple(relevant))), strict=True))
        for sensor in spec.sensors:
            if sensor.health in known:  # Its inspection counts only where it is read.
                known[sensor.health] = np.where(evidence.read(sensor.name) >= 0, known[sensor.health], BLANK)
        for name in always_read.intersection(known):
            known[name] = np.maximum(known[name], 0)  # The health of an unread sensor is in its first state.
        states = dict(zip(self._sampler.relevant, self._sampler.open_states(evidence), strict=True))
        return evidence.in_columns(pattern.observed).with_cells(known).completions(states)
