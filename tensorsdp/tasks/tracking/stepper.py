"""Taking a chunk's rows through their units: the sensors' habits, then the scan, then any doubts about the sensors."""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Collector, Columns, blank
from tensorsdp.model.beliefs import BeliefLayout, TimeStep
from tensorsdp.model.faults import FaultySensor, Stuck
from tensorsdp.tasks.tracking.doubts import Doubts
from tensorsdp.tasks.tracking.habits import Habits
from tensorsdp.tasks.tracking.log_rows import LogRows
from tensorsdp.tasks.tracking.priors import Asked, Priors
from tensorsdp.tasks.tracking.scanner import BeliefScanner, Placed
from tensorsdp.tasks.tracking.state import Known
from tensorsdp.tasks.tracking.timeline import Timeline

ENTRY_BYTES = 160
"""For each entry of a row's table, at worst: with exponents, copies and the scan's scratch space."""


class Stepper:
    """For one step: that of a unit's first row, or of its later ones. `labels` are each sensor's mechanisms."""

    def __init__(
        self, layout: BeliefLayout, step: TimeStep, habits: Habits, labels: list[tuple[str, ...]]
    ) -> None:
        self._step = step
        self._habits = habits
        self._labels = labels
        self._priors = Priors(step.whole, layout)
        self._scanner = BeliefScanner(layout, step) if layout.needs_a_scan else None
        self._doubts = Doubts(layout, step, self._priors) if habits.watched else None

    def take(
        self,
        log: LogRows,
        line: Timeline,
        chosen: Bools,
        known: list[Known],
        answers: Collector,
        workers: Workers,
    ) -> None:
        """Answer the chosen rows of a chunk, and update what is `known` of their units."""
        if not chosen.any():
            return
        rows: Ints | slice = slice(None) if chosen.all() else np.flatnonzero(chosen)
        log = log.take(rows)
        followed = self._habits.follow(log, line, rows, known)
        answers.put(
            rows, {"shown": followed.shown.T, "frozen": followed.frozen.T, "silent": followed.silent.T}
        )
        if self._scanner is None:
            assert self._doubts is not None
            _put(answers, rows, self._doubts.answer(log, followed.priors, None, workers))
            return
        # Every sensor gets a column, so that its health has an axis.
        asked = self._priors.asked(log, followed.priors, tuple(self._habits.sensors))
        rows = np.flatnonzero(chosen)
        wanted = [name for name in self._step.axes if f"posterior {name}" in answers.columns]
        for some in self._pieces(np.arange(len(rows)), asked.evidence, line.places[rows], workers):
            placed = Placed(line.places[rows[some]], line.gaps[rows[some]], line.steps[rows[some]])
            part = Asked(asked.evidence.take(some), asked.log_scale[some])
            columns = self._scan(
                log.take(some), followed.priors.take(some, axis=1), part, placed, known, workers
            )
            columns |= {f"posterior {name}": self._scanner.marginal(columns, name) for name in wanted}
            del columns["marginals"]
            _put(answers, rows[some], columns)
            workers.advance(len(some))

    def _scan(
        self, log: LogRows, priors: Floats, asked: Asked, placed: Placed, known: list[Known], workers: Workers
    ) -> Columns:
        """Carry the beliefs through some rows. Then ask those again in which a watched sensor's health is open."""
        assert self._scanner is not None
        evidence, log_scale = asked
        in_doubt = np.asarray((self._priors.matter(log) & (priors > 0) & (priors < 1)).any(axis=0))
        columns = self._scanner.run(evidence, placed, known, in_doubt, workers)
        columns["log_evidence"] += log_scale
        columns |= self._health(columns, evidence)
        columns["truthful"] = 1 - priors.T
        aged = columns.pop("aged")
        is_possible = ~np.isnan(columns["log_evidence"])
        again = np.flatnonzero(in_doubt & is_possible)
        if self._doubts is not None and len(again):
            belief = aged[is_possible[in_doubt]] if self._step.carried else None
            found = self._doubts.answer(
                log.take(again), priors.take(again, axis=1), belief, workers.scaled(0)
            )
            del found["log_evidence"]  # It is off by a constant, and the scan has the right one.
            Collector(evidence.rows, columns).put(again, found)
        return columns

    def _health(self, columns: Columns, evidence: Evidence) -> Columns:
        """For each sensor that is not watched, a column for each of its labels."""
        spec = self._step.spec
        scanner = self._scanner
        found = {}
        watched = set(self._habits.watched)
        assert scanner is not None
        for at, (sensor, labels) in enumerate(zip(spec.sensors, self._labels, strict=True)):
            if sensor.name in watched:
                continue
            table = found[f"health {at}"] = np.full((len(columns["action"]), len(labels)), np.nan)
            if isinstance(sensor, FaultySensor):
                faults = scanner.marginal(columns, sensor.fault)
                table[:, 0] = faults[:, 0]
                if isinstance(spec.health, Stuck):
                    table[:, 1] = faults[:, 1:].sum(axis=1)
                    continue
            # Under the paper's models, the mechanisms are those of the row's reading.
            readings = evidence.read(sensor.name)
            for reading in np.unique(readings[readings >= 0]).tolist():
                rows = np.flatnonzero(readings == reading)
                places = list(map(labels.index, sensor.labels(reading)))
                table[rows] = 0
                table[rows[:, None], places] = scanner.marginal(columns, sensor.health)[rows, : len(places)]
        return found

    def _pieces(self, rows: Ints, evidence: Evidence, units: Ints, workers: Workers) -> Iterator[Ints]:
        """Runs of rows whose distinct readings and units have room for their tables."""
        room = min(tuning.SCAN_BYTES / 8, workers.memory / (4 * ENTRY_BYTES)) / self._step.largest
        if len(rows) > max(1, room / 2):  # Each row needs at most two tables, so fewer rows surely have room.
            needed = evidence.take(rows).distinct()[0].rows + len(np.unique(units[rows]))
            if needed > room:
                for some in np.array_split(rows, min(len(rows), math.ceil(needed / room))):
                    yield from self._pieces(some, evidence, units, workers)
                return
        yield rows


def _put(answers: Collector, rows: Ints | slice, columns: Columns) -> None:
    is_void = np.isnan(columns["log_evidence"]) | (answers.columns["invalid"][rows] > 0)
    answers.put(rows, blank(columns, is_void) if is_void.any() else columns)
