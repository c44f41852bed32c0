"""The `Tracker`."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.forecast import OF_AN_SDP
from tensorsdp.backends.numba import clocks, runs
from tensorsdp.backends.workers import Progress, Workers, working
from tensorsdp.contraction.arrays import Bools, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import USE_CPU, DeviceError, QueryError, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.readings import Schema, open_readings
from tensorsdp.io.readings.doubts import read_doubts
from tensorsdp.io.readings.origin import FileMark
from tensorsdp.io.readings.units import as_unit
from tensorsdp.methods.batches import warn_of_rows
from tensorsdp.methods.columns import UNANSWERED, Collector, Columns
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.arguments import check_names
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.time import Timing
from tensorsdp.tasks.evaluate import ColumnCounts, sdp_task
from tensorsdp.tasks.intervals import warn_of_intervals
from tensorsdp.tasks.tracking import saving
from tensorsdp.tasks.tracking.habits import Habits
from tensorsdp.tasks.tracking.log_rows import LogRows
from tensorsdp.tasks.tracking.results import TrackedHealth, TrackedResult, health_labels
from tensorsdp.tasks.tracking.row_tables import ways_to_track_less
from tensorsdp.tasks.tracking.series import Series
from tensorsdp.tasks.tracking.stamps import Stamps
from tensorsdp.tasks.tracking.state import Held, new_unit
from tensorsdp.tasks.tracking.stepper import ENTRY_BYTES, Stepper
from tensorsdp.tasks.tracking.timeline import Timeline
from tensorsdp.text import listing, show_count, unknown

_REMEMBERED_FILES = 1000
_MOST_STEPS = 10**7


class Tracker:
    """Carries a belief from each row to the next row of the same unit. Make one with `Query.over_time`."""

    def __init__(self, spec: QuerySpec, schema: Schema, timing: Timing) -> None:
        spec.rule.require_matrix("over_time")
        if spec.options.device != "cpu":
            raise DeviceError("tracking cannot use a GPU, since each row waits for the one before", USE_CPU)
        if spec.options.method not in ("auto", "exact"):
            raise QueryError(
                f"a tracker's belief is always exact, so it cannot use method={spec.options.method!r}; leave it out"
            )
        self._spec = spec
        self._timing = timing
        self._layout = (layout := BeliefLayout(spec, timing))
        self._schema = replace(schema, stamps=timing.stamps, watched=tuple(layout.watched))
        entries = max(layout.first.largest, layout.later.largest) if layout.needs_a_scan else 1
        self._operations = tuning.SCAN_ENTRY * (len(layout.axes) + 10) * entries
        spec.options.check_limits(
            f"a belief over {listing([*layout.linked, *(each.name for each in layout.lasting)])}, "
            f"with {show_count(entries)} entries in a row's table,",
            *ways_to_track_less(spec),
            operations=self._operations,
            memory=3 * ENTRY_BYTES * entries,
        )
        self._labels = list(map(health_labels, layout.first.spec.sensors, layout.later.spec.sensors))
        self._habits = Habits(spec, layout)
        self._first = self._later = Stepper(layout, layout.later, self._habits, self._labels)
        if layout.first is not layout.later:
            self._first = Stepper(layout, layout.first, self._habits, self._labels)
        self._new = new_unit(spec, layout)
        self._held = Held({})
        self._lock = threading.RLock()

    def update(
        self,
        readings: Any,
        *,
        posteriors: Iterable[str] | None = None,
        errors: Literal["raise", "mark"] = "raise",
        progress: Progress = False,
    ) -> TrackedResult:
        """The result of each row, given its unit's rows so far. A call that raises changes nothing.

        A row that is impossible, or has a bad cell under `errors="mark"`, counts as one with nothing read. A row
        that is "late" or "repeated" moves nothing, nor does one with no unit or time.

        `posteriors` names variables that last. The result then has the belief about each, after each row.
        """
        spec = self._spec
        strict = errors == "raise"
        reader = EvidenceReader(spec, open_readings(readings, self._schema, errors), strict)
        wanted = self._check_posteriors(posteriors)
        table = reader.readings
        answers = Collector(reader.rows, self._blank_rows(reader.rows, wanted))
        series = Series(self._timing, answers.columns)
        with self._lock, working(spec, reader.rows, progress, OF_AN_SDP) as workers:
            held = self._held._replace(units=dict(self._held.units))  # The call's own copy.
            if not table.offset:  # These rows are no later batch of an input, but start a new one.
                held = held._replace(before_the_input={})
            for some in spans(reader.rows, self._chunk_rows(reader)):
                held = self._take_chunk(reader, some, strict, held, series, answers, workers)
            reader.finish()
            if (file := table.origin.file) is not None:
                held = held._replace(files=_with_file(held.files, file, table.offset + reader.rows))
            series.clock = held.clock
            series.time_format = held.time_format
            result = self._result(table.observed, answers.columns, table.index, series, wanted)
            self._held = held
        return result

    @property
    def units(self) -> tuple[Any, ...]:
        """The units that have a belief, in the order in which they came. With no unit column, the one unit is None."""
        return tuple(unit.name for unit in self._held.units.values())

    def forget(self, unit: Any) -> None:
        """Drop all that is known of a unit, so that its next row is a first one.

        With the last unit, the tracker also forgets its clock, the usual gaps and the files that it has taken.
        """
        with self._lock:
            held = self._held
            key = str(as_unit(unit))
            if key not in held.units:
                raise QueryError(f"forget: {unknown(unit, 'a unit of the tracker', held.units)}")
            rest = {name: each for name, each in held.units.items() if name != key}
            self._held = (
                held._replace(units=rest, nbytes=held.nbytes - held.units[key].nbytes) if rest else Held({})
            )

    def copy(self) -> Tracker:
        """A tracker with the same beliefs, which then goes its own way. It is quick, whatever the number of units."""
        twin = object.__new__(Tracker)
        vars(twin).update(vars(self), _lock=threading.RLock())
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that is known of every unit. The file appears whole or not at all."""
        saving.save(path, self._held, self._spec, self._layout)

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Replace all that is known with what a tracker of the same model saved."""
        held = saving.load(path, self._spec, self._timing, self._layout)
        with self._lock:
            self._held = held
        return self

    def _check_posteriors(self, names: Any) -> tuple[str, ...]:
        lasting = list(dict.fromkeys([*self._layout.variables, *self._timing.lasts]))
        for name in (listed := check_names("posteriors", names)):
            if name not in lasting:
                raise QueryError(
                    f"posteriors: {unknown(name, 'a variable that lasts, or a previous parent', lasting)}"
                )
        return listed

    def _chunk_rows(self, reader: EvidenceReader) -> float:
        row_bytes = reader.row_bytes + tuning.SENSOR_BYTES * len(self._spec.sensors)
        by_memory = self._spec.options.working_memory / (4 * row_bytes)
        return min(tuning.CHUNK_ROWS, 10 * tuning.CHUNK_WORK / self._operations, by_memory)

    def _take_chunk(
        self,
        reader: EvidenceReader,
        rows: slice,
        strict: bool,
        held: Held,
        series: Series,
        answers: Collector,
        workers: Workers,
    ) -> Held:
        """Read some rows, place them, and answer them. Gives what is held after them."""
        evidence, log, is_invalid = self._read(reader, rows, strict)
        line = Timeline(self._timing, held, self._new, Stamps(self._timing, reader.readings, rows, strict))
        if self._timing.time:
            line.by_times(
                log.digests(), int(min(self._spec.options.max_work / self._operations, _MOST_STEPS))
            )
        else:
            line.by_rows()
        part = Collector(evidence.rows, {name: each[rows] for name, each in answers.columns.items()})
        part.put(
            slice(None),
            ColumnCounts(self._spec, reader.pattern)(evidence) | _places(line, is_invalid, series),
        )
        held = self._advance(log, line, part, workers)
        # The part has written into the answers, but for the columns of intervals, which are made only if needed.
        answers.put(rows, {name: each for name, each in part.columns.items() if name not in answers.columns})
        return held

    def _read(self, reader: EvidenceReader, rows: slice, strict: bool) -> tuple[Evidence, LogRows, Bools]:
        """Some rows as they were read; the same, but with nothing read in an invalid one; and the invalid ones."""
        table = reader.readings
        evidence, marked, _ = reader.chunk(rows)
        doubts, is_invalid = read_doubts(table, rows, strict)
        if marked is not None:
            is_invalid |= marked
        valid = (
            evidence.without(np.broadcast_to(is_invalid, evidence.codes.shape))
            if is_invalid.any()
            else evidence
        )
        # With times, every number helps to tell a row that comes again. Otherwise only a freeze needs them.
        wanted = table.observed if self._timing.time else self._layout.watched.keys() & table.observed
        binned = filter(self._spec.network.bins, wanted)
        numbers = {name: table.numbers(name, rows.start, rows.stop) for name in binned}
        return evidence, LogRows(valid, numbers, doubts), is_invalid

    def _blank_rows(self, rows: int, posteriors: tuple[str, ...]) -> Columns:
        network = self._spec.given
        watched = len(self._habits.watched)
        unwatched = (
            at for at, each in enumerate(self._spec.sensors) if each.name not in self._layout.watched
        )
        return Inference().blank_rows(self._spec, rows) | {
            **{f"health {at}": np.full((rows, len(self._labels[at])), np.nan) for at in unwatched},
            **{
                f"posterior {name}": np.full((rows, len(network.states(name))), np.nan)
                for name in posteriors
                if name in network
            },
            "truthful": np.full((watched, rows), np.nan).T,
            "frozen": np.zeros((watched, rows), bool).T,
            **{name: np.zeros(rows, np.int32) for name in ("n_observed", "n_hidden", "unit")},
            "invalid": np.zeros(rows, np.int8),
            "placed": np.zeros(rows, bool),
            "time": np.zeros(rows),
            "shown": np.zeros((watched, rows), np.int32).T,
            "silent": np.zeros((len(self._habits.sensors), rows), np.int32).T,
        }

    def _advance(self, log: LogRows, line: Timeline, answers: Collector, workers: Workers) -> Held:
        """Answer a chunk's rows. The units of `line.held` are the call's own copy, and are changed in place."""
        held = line.held
        is_placed = line.fates == clocks.PLACED
        workers.advance(int(np.count_nonzero(~is_placed)))
        has_moved = np.flatnonzero(np.bincount(line.places[is_placed])).tolist()
        moved = {at: str(line.units[at].name) for at in has_moved}
        bytes_of_the_others = held.nbytes - sum(
            held.units[key].nbytes for key in moved.values() if key in held.units
        )
        # Until a call ends it holds both the old units and the new, and a quarter is left for the rows' tables.
        self._spec.options.check_limits(
            f"tracking {len(held.units) + sum(key not in held.units for key in moved.values()):,} units",
            Remedy("forget some units"),
            memory=(bytes_of_the_others + sum(line.units[at].nbytes for at in moved)) * 2 / 0.75,
        )

        # In a dynamic network, a unit's first row has tables of its own. A row that may be refuted comes last, so that
        # what was known before it can be kept.
        known = [each.known for each in line.units]
        is_first = np.isinf(line.gaps) & (self._first is not self._later)
        self._first.take(log, line, is_placed & is_first, known, answers, workers)
        self._later.take(log, line, is_placed & ~is_first & ~line.may_be_refuted, known, answers, workers)
        before = {at: known[at] for at in line.places[line.may_be_refuted].tolist()}
        self._later.take(log, line, line.may_be_refuted, known, answers, workers)

        for at, key in moved.items():
            held.units[key] = line.units[at]._replace(known=known[at], before=before.get(at))
        for at in line.counted_back:
            held.units[str(line.units[at].name)] = line.units[at]
        was_read = ((log.evidence.codes >= 0) & is_placed).any(axis=1)
        return held._replace(
            nbytes=bytes_of_the_others + sum(held.units[key].nbytes for key in moved.values()),
            evidence=held.evidence.union(np.compress(was_read, log.evidence.observed).tolist()),
        )

    def _result(
        self,
        observed: tuple[str, ...],
        columns: Columns,
        index: Any,
        series: Series,
        posteriors: tuple[str, ...],
    ) -> TrackedResult:
        spec = self._spec
        if not spec.rule.wants_spread(spec.options.variance is not False):
            columns["spread"][:] = np.nan
        warn_of_intervals(spec, "SDP", sdp_task(spec).method, warn_of_rows(columns))
        result = TrackedResult(spec.rule, spec.as_given(observed), columns, index, spec.levels)
        result.health = TrackedHealth(spec, self._labels, columns, index, self._habits.watched)
        result._series = series
        result.posteriors = {}
        result._states = {}
        sensor_of = {each.health: at for at, each in enumerate(spec.sensors)}
        for name in posteriors:
            if name in spec.given:
                result.posteriors[name] = columns[f"posterior {name}"]
                result._states[name] = spec.given.states(name)
            else:
                result.posteriors[name] = result.health._table(sensor_of[name])
                result._states[name] = self._labels[sensor_of[name]]
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Tracker, (self._spec, self._schema, self._timing), {"_held": self._held}

    def __repr__(self) -> str:
        return f"<Tracker of {len(self._held.units):,} units, with {self._layout.entries:,} entries in each belief>"


def timing_of(tracker: Tracker) -> Timing:
    return tracker._timing


def files_taken(tracker: Tracker) -> tuple[FileMark, ...] | None:
    """The files that a tracker has taken rows from; None if it has times, which tell a row that comes again."""
    return None if tracker._timing.time else tracker._held.files


def _with_file(files: tuple[FileMark, ...], file: FileMark, rows: int) -> tuple[FileMark, ...]:
    others = [each for each in files if (each.name, each.digest) != (file.name, file.digest)]
    return (*others, file._replace(rows=max(rows, file.rows)))[-_REMEMBERED_FILES:]


def _places(line: Timeline, invalid: Bools, series: Series) -> Columns:
    """The columns that say where each row stands. The `series` gains their units."""
    for unit in line.units:
        series.add_unit(unit.name, unit.known.runs[:, runs.BEGAN])
    numbers = np.array([*(series.units[str(unit.name)] for unit in line.units), -1])
    is_invalid = (line.fates != clocks.PLACED) | invalid
    statuses = [line.fates == clocks.LATE, line.fates == clocks.REPEATED, is_invalid]
    return {
        "unit": numbers[line.places],
        "time": line.times,
        "placed": line.fates == clocks.PLACED,
        "invalid": np.select(statuses, list(map(UNANSWERED.index, ("late", "repeated", "invalid")))),
    }
