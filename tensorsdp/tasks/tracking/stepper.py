"""Taking a chunk's rows through their units: the sensors' habits, then the scan, then any doubts about the sensors."""

import math
from collections.abc import Iterator

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.methods.columns import Collector, Columns, blank
from tensorsdp.model.beliefs import BeliefLayout, Step
from tensorsdp.model.faults import FaultySensor, Stuck
from tensorsdp.tasks.tracking.doubts import Doubts
from tensorsdp.tasks.tracking.habits import Followed, Habits
from tensorsdp.tasks.tracking.scanner import Placed, Scanner
from tensorsdp.tasks.tracking.state import Known
from tensorsdp.tasks.tracking.timeline import Cells, Timeline

ENTRY_BYTES = 160
"""For each entry of a row's table, at worst: with exponents, copies and the scan's scratch space."""


class Stepper:
    """For one step: that of a unit's first row, or of its later ones. `labels` are each sensor's mechanisms."""

    def __init__(
        self, layout: BeliefLayout, step: Step, habits: Habits, labels: list[tuple[str, ...]]
    ) -> None:
        self._step, self._habits, self._labels, self._scanner = step, habits, labels, Scanner(layout, step)
        self._doubts = Doubts(step, habits.faults) if habits.watched else None

    def take(
        self,
        cells: Cells,
        line: Timeline,
        rows: Ints,
        known: list[Known],
        answers: Collector,
        workers: Workers,
    ) -> None:
        """Answer these rows of a chunk, and update what is `known` of their units."""
        if not len(rows):
            return
        times = np.nan_to_num(line.times[rows])
        followed = self._habits.follow(cells, rows, line.places[rows], line.gaps[rows], times, known)
        answers.put(rows, {"shown": followed.shown.T, "silent": followed.silent.T})
        for some in self._pieces(np.arange(len(rows)), followed.evidence, line.places[rows], workers):
            placed = Placed(line.places[rows[some]], line.gaps[rows[some]], line.steps[rows[some]])
            columns = self._answer(followed, some, placed, known, workers)
            is_void = np.isnan(columns["log_evidence"]) | (answers.columns["invalid"][rows[some]] > 0)
            answers.put(rows[some], blank(columns, is_void) if is_void.any() else columns)
            workers.advance(len(some))

    def _answer(
        self, followed: Followed, rows: Ints, placed: Placed, known: list[Known], workers: Workers
    ) -> Columns:
        pattern, evidence, in_doubt = followed.pattern, followed.evidence.take(rows), followed.in_doubt[rows]
        columns = self._scanner.run(pattern, evidence, placed, known, in_doubt, workers)
        columns["log_evidence"] += followed.log_scale[rows]
        health, aged = (
            self._health(columns, dict(zip(pattern.observed, evidence.codes, strict=False))),
            columns.pop("aged"),
        )
        del columns["marginals"]
        chances = followed.chances.take(rows, axis=1)
        faults, is_possible = np.stack([1 - chances, chances], axis=2), ~np.isnan(columns["log_evidence"])
        if self._doubts is not None and len(again := np.flatnonzero(in_doubt & is_possible)):
            doubted = evidence.take(again)
            found, posteriors = self._doubts.answer(
                pattern, doubted, aged[is_possible[in_doubt]], workers.scaled(0)
            )
            Collector(len(rows), columns).put(again, found)
            is_open = doubted.codes[len(pattern.observed) :, :, None] >= 0
            faults[:, again] = np.where(is_open, posteriors.transpose(1, 0, 2), faults[:, again])
        health |= dict(zip(self._habits.watched, faults, strict=True))
        return columns | {
            f"health {at}": health[each.name] for at, each in enumerate(self._step.spec.sensors)
        }

    def _health(self, columns: Columns, read: Columns) -> Columns:
        """For each sensor that is not watched, a column for each of its labels."""
        spec, scanner, found, watched = self._step.spec, self._scanner, {}, set(self._habits.watched)
        for sensor, labels in zip(spec.sensors, self._labels, strict=True):
            if sensor.name in watched:
                continue
            table = found[sensor.name] = np.full((len(columns["action"]), len(labels)), np.nan)
            if isinstance(sensor, FaultySensor):
                faults = scanner.marginal(columns, sensor.fault)
                table[:, 0] = faults[:, 0]
                if isinstance(spec.health, Stuck):
                    table[:, 1] = faults[:, 1:].sum(axis=1)
                    continue
            # Under the paper's models, the mechanisms are those of the row's reading.
            readings = read[sensor.name]
            for reading in np.unique(readings[readings >= 0]).tolist():
                rows, places = (
                    np.flatnonzero(readings == reading),
                    list(map(labels.index, sensor.labels(reading))),
                )
                table[rows] = 0
                table[rows[:, None], places] = scanner.marginal(columns, sensor.health)[rows, : len(places)]
        return found

    def _pieces(self, rows: Ints, evidence: Evidence, units: Ints, workers: Workers) -> Iterator[Ints]:
        """Runs of rows whose distinct readings and units have room for their tables."""
        room = min(tuning.SCAN_BYTES / 8, workers.memory / (4 * ENTRY_BYTES)) / self._step.largest
        if len(rows) > max(1, room / 2):
            readings = evidence.take(rows).distinct()[0].rows if len(evidence.codes) else 1
            if (needed := readings + len(np.unique(units[rows]))) > room:
                for some in np.array_split(rows, min(len(rows), math.ceil(needed / room))):
                    yield from self._pieces(some, evidence, units, workers)
                return
        yield rows
