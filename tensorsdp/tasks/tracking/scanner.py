"""One step, applied to many rows: their tables from the engine, and then the compiled scan."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp import tuning
from tensorsdp.backends.numba import scan_report
from tensorsdp.backends.numba.scan import Log, Moves, Transitions, Workspace, scan
from tensorsdp.backends.numba.vectors import WIDTH
from tensorsdp.backends.numba.wide import extended, widened
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.model.beliefs import BeliefLayout, Step
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.states import BLANK
from tensorsdp.model.transitions import offsets
from tensorsdp.tasks.tracking.row_tables import RowTables
from tensorsdp.tasks.tracking.state import Known

_PLAIN_AGAIN = -500  # A wide belief goes back to floats once no entry's binary exponent is below this.


class Placed(NamedTuple):
    """Where some rows stand."""

    units: Ints
    gaps: Floats
    steps: Ints


class Scanner:
    def __init__(self, layout: BeliefLayout, step: Step) -> None:
        self.step = step
        self._engine = Engine(step.spec)
        spec = step.spec
        self._task = RowTables(step.axes, step.decided is None, step.entries)
        fresh, linked, earlier, lasting = (math.prod(step.sizes(axes)) for axes in step[1:5])
        faults = np.array([len(each.prior) for each in layout.lasting], np.int64)
        priors = np.zeros((len(faults), faults.max(initial=0)))
        for line, each in zip(priors, layout.lasting, strict=True):
            line[: len(each.prior)] = each.prior
        durations = np.array([each.duration for each in layout.lasting], float)
        plain = len(faults) - len(layout.folded)
        carried = math.prod(step.sizes(step.carried))
        self._moves = Moves(
            step.classes * fresh, linked, earlier, lasting, carried, faults, priors, durations, plain
        )
        self._transitions = _packed(step)
        uniform = earlier * lasting * math.prod(each.weights.shape[-1] for each in step.transitions)
        self._log_scale = math.log(uniform)  # It undoes the uniform tables.

        sensors = {sensor.name: sensor for sensor in spec.sensors}
        self._folded = [sensors[each.sensor or ""] for each in layout.folded]
        axes = (*step.fresh, *step.linked, *step.lasting)
        roles = dict.fromkeys(axes, scan_report.SUMMED) | dict.fromkeys(
            (*spec.hidden, *set(spec.all_hidden).intersection(step.fresh)), scan_report.OPEN
        )
        roles |= {name: at for at, name in enumerate(step.lasting[plain:])} | {
            step.decided or "": scan_report.DECIDED
        }
        sizes = (step.classes, *step.sizes(axes))
        rule = spec.rule
        self._axes = scan_report.Axes(
            np.array(sizes, np.int64),
            np.array(
                [scan_report.OPEN if step.decided else scan_report.DECIDED, *map(roles.get, axes)], np.int64
            ),
            np.array(rule.classes if step.decided else range(rule.class_count), np.int64),
            np.array(rule.weights, float),
            np.array(rule.reported, float),
            float(rule.slack),
            float(rule.margin),
            rule.has_variance,
            rule.class_count
            * (WIDTH + 1 + math.prod(sizes) // (step.sizes((step.decided,)) if step.decided else sizes)[0])
            + len(rule.actions),
        )
        ends = (1 + scan_report.RESULTS + np.cumsum(sizes)).tolist()
        self._marginals = {
            name: slice(*span) for name, span in zip(axes, itertools.pairwise(ends), strict=True)
        }
        self._width = ends[-1]

    def run(
        self,
        pattern: EvidencePattern,
        evidence: Evidence,
        placed: Placed,
        known: list[Known],
        keeps: Bools,
        workers: Workers,
    ) -> Columns:
        """The columns of some rows, with a marginal for each axis. `known` is updated, at the rows' units.

        "aged" has a line for each row that `keeps` it: the logarithms of its belief before the row, up to a constant.
        """
        held, units = np.unique(placed.units, return_inverse=True)
        column = {name: at for at, name in enumerate(pattern.observed)}
        # With a blank column and a blank row.
        codes = np.pad(evidence.codes, (0, 1), constant_values=BLANK)
        folded = [
            column.get(name or "", -1) for each in self._folded for name in (each.name, each.inspection)
        ]
        tables, readings = self._tables(pattern, codes, evidence.logs, workers)
        kept = np.where(keeps, np.cumsum(keeps) - 1, -1)
        aged = np.zeros((keeps.sum(), self._moves.carried))
        rows = Log(units, placed.gaps, placed.steps, kept, aged, readings, codes[folded].T.copy())
        out = np.empty((evidence.rows, self._width))
        old = [known[at] for at in held.tolist()]
        wide = np.array([each.belief.dtype.kind == "c" for each in old])
        plain, log_scales = _in_floats(tables)
        new = self._scan(rows, plain, [each.belief.real for each in old], old, wide, out, workers)
        if wide.any():
            starts = [widened(extended(each.belief)) for each in old]
            numbers = widened(ExtendedFloat.of(tables["table"], tables.get("exponent", 0.0)))
            again = self._scan(rows, numbers, starts, old, ~wide, out, workers)
            for at in np.flatnonzero(wide).tolist():
                new[at] = again[at]._replace(belief=narrowed(again[at].belief))
        for at, each in zip(held.tolist(), new, strict=True):
            known[at] = each
        return {
            "log_evidence": out[:, 0] + self._log_scale + np.where(wide[units], 0, log_scales[readings]),
            "action": out[:, 1].astype(np.int32),
            **dict(zip(("reported", "sdp", "spread"), out[:, 2:5].T, strict=True)),
            "marginals": out,
            "aged": aged,
        }

    def marginal(self, columns: Columns, axis: str) -> Floats:
        return columns["marginals"][:, self._marginals[axis]]

    def _tables(
        self, pattern: EvidencePattern, codes: Codes, logs: tuple[Floats, ...], workers: Workers
    ) -> tuple[Columns, Ints]:
        """The tables of the distinct readings, the first of which has nothing read; and each row's place there."""
        inspections = {sensor.inspection for sensor in self._folded}  # The scan applies these.
        observed = tuple(name for name in pattern.observed if name not in inspections)
        lines = [at for at, name in enumerate((*pattern.observed, *pattern.soft)) if name not in inspections]
        # With the blank column, there is always one to sort by. The blank row sorts first.
        logs = tuple(np.vstack([each, np.zeros_like(each[:1])]) for each in logs)
        distinct, places = Evidence(codes[[*lines, -1]], logs).distinct()
        readings = Evidence(distinct.codes[:-1], distinct.logs)
        own = EvidencePattern.general(observed, pattern.soft)
        return self._engine.run(self._task, own, readings, workers.scaled(0)), places[:-1]

    def _scan(
        self,
        rows: Log,
        tables: Any,
        starts: list[Any],
        old: list[Known],
        skipped: Any,
        out: Floats,
        workers: Workers,
    ) -> list[Known]:
        """Scan the units that are not `skipped`. Those that turn out to be unsafe in floats become so."""
        stacked = np.array(starts)
        bases = np.array([each.bases for each in old])
        tables = np.ascontiguousarray(tables)
        order = np.argsort(rows.units, kind="stable")
        parts = min(workers.threads, 1 + len(order) * self.step.entries // tuning.THREAD_ENTRIES)
        cuts = np.searchsorted(
            rows.units[order], rows.units[order[np.arange(1, parts) * len(order) // parts]]
        )

        def run(todo: Ints, _: Workers) -> None:
            work = Workspace.of(self._moves, self._transitions, self._axes, stacked, bases)
            scan(
                self._moves,
                self._transitions,
                self._axes,
                rows,
                todo,
                tables,
                stacked,
                bases,
                out,
                skipped,
                work,
            )

        workers.map(run, np.split(order, cuts))
        return [
            each._replace(belief=stacked[at].copy(), bases=bases[at].copy()) for at, each in enumerate(old)
        ]


def _packed(step: Step) -> Transitions:
    """A step's transitions, as the kernel takes them."""
    entries = [np.zeros((0, 2), np.int32)]
    terms = [np.zeros((0, 2), np.int32)]
    weights = [np.zeros(0)]
    ends = []
    for each in step.transitions:
        every = (*each.before, *each.after)
        sizes = dict(zip(every, step.sizes(every), strict=True))
        for into, axes, start in ((entries, each.after, sum(map(len, weights))), (terms, each.summed, 0)):
            pair = offsets(axes, each.before, sizes), start + offsets(axes, each.family, sizes)
            into.append(np.column_stack(pair).astype(np.int32))
        weights.append(each.weights.ravel())
        ends.append((sum(map(len, entries)), sum(map(len, terms))))
    return Transitions(
        np.concatenate(entries),
        np.concatenate(terms),
        np.array(ends, np.int64).reshape(-1, 2),
        np.concatenate(weights),
        float(math.prod(each.min(where=each > 0, initial=1) for each in weights)),
        max(map(len, entries)),
    )


def narrowed(table: NDArray[np.complex128]) -> NDArray[Any]:
    """A wide belief, as floats if those hold it with room to spare."""
    numbers = extended(table)
    return (
        numbers.scaled()
        if numbers.exponent.min(where=numbers.mantissa > 0, initial=0) > _PLAIN_AGAIN
        else table
    )


def _in_floats(tables: Columns) -> tuple[Floats, Floats]:
    """The tables, and the logarithm of what was divided out of each. No positive entry becomes 0."""
    if "exponent" not in tables:
        return tables["table"], np.zeros(len(tables["table"]))
    numbers = ExtendedFloat.of(tables["table"], tables["exponent"])
    top = np.where(numbers.mantissa.any(axis=1, keepdims=True), numbers.top(axis=1), 0)
    return np.maximum(numbers.scaled(top), (numbers.mantissa > 0) * 5e-324), top[:, 0] * math.log(2)
