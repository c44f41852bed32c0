"""The `Tracker`."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.numba.wide import widened
from tensorsdp.backends.workers import Progress, Workers, working
from tensorsdp.contraction.arrays import spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.errors import USE_CPU, DeviceError, QueryError, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.readings import Schema, open_readings
from tensorsdp.io.readings.stamps import as_unit
from tensorsdp.io.state_file import Identity, State, load_state, save_state
from tensorsdp.methods.batches import warn_of_rows
from tensorsdp.methods.columns import Collector, Columns, blank
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.time import Timing
from tensorsdp.tasks.evaluate import ColumnCounts
from tensorsdp.tasks.tracking.results import TrackedHealth, TrackedResult, health_columns, health_labels
from tensorsdp.tasks.tracking.row_tables import ways_to_track_less
from tensorsdp.tasks.tracking.scanner import Belief, Scanner, narrowed, new_belief
from tensorsdp.tasks.tracking.timeline import Timeline, place_rows
from tensorsdp.text import listing, show_count, unknown

_ENTRY_BYTES = (
    160  # For each entry of a row's table, at worst: with exponents, copies and the scan's scratch space.
)
_UNIT_BYTES = 600  # What Python needs for a unit, apart from its arrays.


class Held(NamedTuple):
    """All of a tracker's state. It is replaced as a whole, so a call that fails changes nothing."""

    beliefs: dict[str, Belief]
    clock: int | None = None
    nbytes: int = 0


class Tracker:
    """Carries a belief from each row to the next row of the same unit. Make one with `Query.over_time`."""

    def __init__(self, spec: QuerySpec, schema: Schema, timing: Timing) -> None:
        if spec.options.device != "cpu":
            raise DeviceError("tracking cannot use a GPU, since each row waits for the one before", USE_CPU)
        if spec.options.method not in ("auto", "exact"):
            raise QueryError(
                f"over_time is always exact, so it cannot use method={spec.options.method!r}; leave it out"
            )
        self._spec, self._timing, self._layout = spec, timing, (layout := BeliefLayout(spec, timing))
        self._schema = replace(schema, stamps=tuple(filter(None, (timing.time, timing.unit))))
        self._entries = max(layout.first.entries, layout.later.entries)
        self._operations = tuning.SCAN_ENTRY * (len(layout.axes) + 10) * self._entries
        spec.options.check_limits(
            f"a belief over {listing([*layout.linked, *(each.name for each in layout.lasting)])}, "
            f"with {show_count(self._entries)} entries in a row's table,",
            *ways_to_track_less(spec),
            operations=self._operations,
            memory=3 * _ENTRY_BYTES * self._entries,
        )
        self._later = Scanner(layout, layout.later)
        self._first = self._later if layout.first is layout.later else Scanner(layout, layout.first)
        self._labels = list(map(health_labels, layout.first.spec.sensors, layout.later.spec.sensors))
        self._new, self._held, self._lock = new_belief(layout, None), Held({}), threading.RLock()

    def update(
        self, readings: Any, *, errors: Literal["raise", "mark"] = "raise", progress: Progress = False
    ) -> TrackedResult:
        """The result of each row, given its unit's rows so far. A call that raises changes nothing.

        A row that is impossible, or invalid under `errors="mark"`, counts as one with nothing read. One with
        no unit or time, or with a time before its unit's last, is invalid and moves nothing.
        """
        spec, strict = self._spec, errors == "raise"
        reader = EvidenceReader(spec, open_readings(readings, self._schema, errors), strict)
        rows, observed, counts = reader.rows, reader.pattern.observed, ColumnCounts(spec, reader.pattern)
        collector = Collector(rows, Inference().blank_rows(spec, rows))
        collector.columns |= {
            f"health {at}": np.full((rows, len(each)), np.nan) for at, each in enumerate(self._labels)
        }
        collector.columns |= {name: np.zeros(rows, np.int32) for name in ("n_observed", "n_hidden", "unit")}
        collector.columns |= {"invalid": np.zeros(rows, bool), "time": np.zeros(rows)}
        names: dict[str, int] = {}
        with self._lock, working(spec, rows, progress) as workers:
            held = self._held._replace(beliefs=dict(self._held.beliefs))
            for some in spans(rows, min(tuning.CHUNK_ROWS, 10 * tuning.CHUNK_WORK / self._operations)):
                evidence, invalid, _ = reader.chunk(some)
                line = place_rows(
                    self._timing,
                    reader.readings,
                    some,
                    held.beliefs,
                    held.clock,
                    reader.readings.decimal,
                    strict,
                )
                part = Collector(
                    evidence.rows, {name: each[some] for name, each in collector.columns.items()}
                )
                places = np.array([*(names.setdefault(str(name), len(names)) for name in line.names), -1])
                part.put(
                    slice(None),
                    counts(evidence)
                    | {"unit": places[line.units], "time": line.times.real + line.times.imag},
                )
                part.columns["invalid"][:] = (line.units < 0) | (False if invalid is None else invalid)
                evidence = Evidence(np.where(part.columns["invalid"], np.int32(-1), evidence.codes))
                held = self._advance(held, observed, evidence, line, part, workers)
            result = self._result(observed, collector.columns, reader.readings.index)
            result._units, result._clock = list(names), held.clock if self._timing.time else None
            self._held = held
        return result

    @property
    def units(self) -> tuple[Any, ...]:
        """The units that have a belief, in the order in which they came. With no unit column, the one unit is None."""
        return tuple(belief.unit for belief in self._held.beliefs.values())

    def forget(self, unit: Any) -> None:
        """Drop a unit's belief, so that its next row is a first one."""
        with self._lock:
            beliefs, clock, nbytes = self._held
            if (key := str(as_unit(unit))) not in beliefs:
                raise QueryError(f"forget: {unknown(unit, 'a unit of the tracker', beliefs)}")
            rest = {name: belief for name, belief in beliefs.items() if name != key}
            self._held = Held(rest, clock if rest else None, nbytes - _bytes(beliefs[key]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the beliefs and the last times. The file appears whole or not at all."""
        held = self._held
        beliefs, entries = list(held.beliefs.values()), self._layout.entries
        wide = [at for at, each in enumerate(beliefs) if each.table.dtype.kind == "c"]
        state = State(
            [each.unit for each in beliefs],
            held.clock,
            np.array([(each.time.real, each.time.imag) for each in beliefs]).reshape(-1, 2),
            np.array([each.table.real for each in beliefs]).reshape(-1, entries),
            np.array([each.bases for each in beliefs]).reshape(len(beliefs), *self._new.bases.shape),
            np.array(wide, np.int64),
            np.array([beliefs[at].table.imag for at in wide]).reshape(-1, entries),
        )
        save_state(path, self._identity(), state)

    def copy(self) -> Tracker:
        """A tracker with the same beliefs, which then goes its own way. It is quick, whatever the number of units."""
        twin = object.__new__(Tracker)
        vars(twin).update(vars(self), _lock=threading.RLock())
        return twin

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Replace all beliefs with those that a tracker of the same model saved."""
        state = load_state(path, self._identity(), self._spec.options.memory_limit / 2)
        exponents, beliefs = dict(zip(state.wide.tolist(), state.exponents, strict=True)), {}
        for at, (unit, table) in enumerate(zip(state.units, state.beliefs, strict=True)):
            table = (
                narrowed(widened(ExtendedFloat.of(table, exponents[at]))) if at in exponents else table.copy()
            )
            beliefs[str(unit)] = Belief(unit, complex(*state.times[at]), table, state.bases[at].copy())
        with self._lock:
            self._held = Held(beliefs, state.clock, sum(map(_bytes, beliefs.values())))
        return self

    def _advance(
        self,
        held: Held,
        observed: tuple[str, ...],
        evidence: Evidence,
        line: Timeline,
        part: Collector,
        workers: Workers,
    ) -> Held:
        """Scan a chunk's rows. `held.beliefs` is the call's own copy, and is changed in place."""
        (placed,), keys = np.nonzero(line.units >= 0), list(map(str, line.names))
        workers.advance(evidence.rows - len(placed))
        last = dict(zip(line.units[placed].tolist(), line.times[placed].tolist(), strict=True))
        beliefs = [
            held.beliefs.get(key) or self._new._replace(unit=name)
            for key, name in zip(keys, line.names, strict=True)
        ]
        others = held.nbytes - sum(_bytes(held.beliefs[keys[at]]) for at in last if keys[at] in held.beliefs)
        count = len(held.beliefs) + sum(keys[at] not in held.beliefs for at in last)
        self._check_memory(count, others + sum(_bytes(beliefs[at]) for at in last))
        first = np.isinf(line.gaps[placed]) & (self._first is not self._later)
        for scanner, rows in ((self._first, placed[first]), (self._later, placed[~first])):
            for some in self._pieces(rows, evidence, line, workers):
                taken = evidence.take(some)
                columns = scanner.run(observed, taken, line.units[some], line.gaps[some], beliefs, workers)
                columns |= health_columns(
                    scanner, self._labels, columns, dict(zip(observed, taken.codes, strict=True))
                )
                del columns["marginals"]
                part.put(
                    some, blank(columns, np.isnan(columns["log_evidence"]) | part.columns["invalid"][some])
                )
                workers.advance(len(some))
        held.beliefs.update({keys[at]: beliefs[at]._replace(time=time) for at, time in last.items()})
        return Held(held.beliefs, line.clock, others + sum(_bytes(beliefs[at]) for at in last))

    def _pieces(self, rows: Any, evidence: Evidence, line: Timeline, workers: Workers) -> Iterator[Any]:
        """Runs of rows whose distinct readings and units have room for their tables."""
        room = min(tuning.SCAN_BYTES / 8, workers.memory / (4 * _ENTRY_BYTES)) / self._entries
        if len(rows) > max(1, room / 2):
            readings = evidence.take(rows).distinct()[0].rows if len(evidence.codes) else 1
            if (needed := readings + len(np.unique(line.units[rows]))) > room:
                for some in np.array_split(rows, min(len(rows), math.ceil(needed / room))):
                    yield from self._pieces(some, evidence, line, workers)
                return
        if len(rows):
            yield rows

    def _check_memory(self, units: int, nbytes: int) -> None:
        # Until a call ends it holds both the old beliefs and the new, and a quarter is left for the rows' tables.
        self._spec.options.check_limits(
            f"tracking {units:,} units", Remedy("forget some units"), memory=nbytes * 2 / 0.75
        )

    def _result(self, observed: tuple[str, ...], columns: Columns, index: Any) -> TrackedResult:
        spec = self._spec
        if not spec.rule.wants_spread(spec.options.variance is not False):
            columns["spread"][:] = np.nan
        result = TrackedResult(spec.rule, spec.as_given(observed), warn_of_rows(columns), index, spec.levels)
        result.health = TrackedHealth(spec, self._labels, columns, index)
        return result

    def _identity(self) -> Identity:
        return Identity(self._layout.fingerprint(), self._layout.axes, self._new.bases.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tracker, (self._spec, self._schema, self._timing), {"_held": self._held}

    def __repr__(self) -> str:
        return f"<Tracker of {len(self._held.beliefs):,} units, with {self._layout.entries:,} entries in each belief>"


def _bytes(belief: Belief) -> int:
    return belief.table.nbytes + belief.bases.nbytes + _UNIT_BYTES
