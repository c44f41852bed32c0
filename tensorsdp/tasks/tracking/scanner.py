"""One step, applied to many rows: their tables from the engine, and then the compiled scan."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp import tuning
from tensorsdp.backends.numba import scan_report
from tensorsdp.backends.numba.scan import Moves, ScannedRows, ScanWorkspace, Transitions, scan
from tensorsdp.backends.numba.vectors import WIDTH
from tensorsdp.backends.numba.wide import extended, widened
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import ExtendedFloat
from tensorsdp.methods.columns import Columns
from tensorsdp.methods.engine import Engine
from tensorsdp.model.beliefs import BeliefLayout, TimeStep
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


class BeliefScanner:
    def __init__(self, layout: BeliefLayout, step: TimeStep) -> None:
        self.step = step
        self._engine = Engine(step.spec)
        self._task = RowTables(step.axes, step.decided is None, step.entries)
        self._moves = _moves(layout, step)
        self._transitions = _packed(step)
        self._axes = _posterior_axes(step, self._moves.first_folded)
        sensors = {sensor.name: sensor for sensor in step.spec.sensors}
        self._folded = [sensors[each.sensor or ""] for each in layout.folded]

        # In a row's table, the variables whose weights come from the belief or a transition are uniform roots.
        uniform = self._moves.earlier * self._moves.lasting
        uniform *= math.prod(each.weights.shape[-1] for each in step.transitions)
        self._log_scale = math.log(uniform)

        # The kernel writes a line for each row: ln Pr(row), the results, and then the marginal of each axis.
        ends = (1 + scan_report.RESULTS + np.cumsum(self._axes.sizes)).tolist()
        named = (
            *step.fresh,
            *step.linked,
            *step.lasting,
        )  # The first axis, that of the classes, has no name.
        self._marginals = {
            name: slice(*span) for name, span in zip(named, itertools.pairwise(ends), strict=True)
        }
        self._width = ends[-1]

    def run(
        self, evidence: Evidence, placed: Placed, known: list[Known], keeps: Bools, workers: Workers
    ) -> Columns:
        """The columns of some rows, with a marginal for each axis. `known` is updated, at the rows' units.

        "aged" has a line for each row that `keeps` it: the logarithms of its belief before the row, up to a constant.
        """
        held, units = np.unique(placed.units, return_inverse=True)
        tables, readings = self._tables(evidence, workers)
        folded = evidence.read_all(
            [name or "" for each in self._folded for name in (each.name, each.inspection)]
        )
        rows = ScannedRows(
            units=units,
            gaps=placed.gaps,
            steps=placed.steps,
            kept=np.where(keeps, np.cumsum(keeps) - 1, -1),
            aged=np.zeros((keeps.sum(), self._moves.carried)),
            readings=readings,
            folded=np.pad(folded.T, ((0, 1), (0, 0)), constant_values=BLANK).copy(order="C"),
        )
        out = np.empty((evidence.rows, self._width))
        old = [known[at] for at in held.tolist()]

        # Most beliefs fit floats. A *wide* one has an exponent for each entry, and is scanned in a second pass.
        is_wide = np.array([each.belief.dtype.kind == "c" for each in old])
        in_floats, log_scales = _in_floats(tables)
        new = self._scan(rows, in_floats, [each.belief.real for each in old], old, is_wide, out, workers)
        if is_wide.any():  # The first pass has also marked the beliefs that became too small for floats.
            starts = [widened(extended(each.belief)) for each in old]
            wide_tables = widened(ExtendedFloat.of(tables["table"], tables.get("exponent", 0.0)))
            again = self._scan(rows, wide_tables, starts, old, ~is_wide, out, workers)
            for at in np.flatnonzero(is_wide).tolist():
                new[at] = again[at]._replace(belief=narrowed(again[at].belief))
        for at, each in zip(held.tolist(), new, strict=True):
            known[at] = each

        log_evidence, action, reported, sdp, spread = out[:, : 1 + scan_report.RESULTS].T
        return {
            "log_evidence": log_evidence
            + self._log_scale
            + np.where(is_wide[units], 0, log_scales[readings]),
            "action": action.astype(np.int32),
            "reported": reported,
            "sdp": sdp,
            "spread": spread,
            "marginals": out,
            "aged": rows.aged,
        }

    def marginal(self, columns: Columns, axis: str) -> Floats:
        return columns["marginals"][:, self._marginals[axis]]

    def _tables(self, evidence: Evidence, workers: Workers) -> tuple[Columns, Ints]:
        """The tables of the distinct readings, the first of which has nothing read; and each row's place there."""
        inspections = {sensor.inspection for sensor in self._folded}  # The scan applies these.
        readings = evidence.in_columns(tuple(name for name in evidence.observed if name not in inspections))
        distinct, places = readings.after_a_blank_row().distinct()  # The blank row sorts first.
        return self._engine.run(self._task, distinct, workers.scaled(0)), places[1:]

    def _scan(
        self,
        rows: ScannedRows,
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
        # Each thread gets about as many rows, but a unit's rows must stay together.
        parts = min(workers.threads, 1 + len(order) * self.step.entries // tuning.THREAD_ENTRIES)
        cuts = np.searchsorted(
            rows.units[order], rows.units[order[np.arange(1, parts) * len(order) // parts]]
        )

        def run(todo: Ints, _: Workers) -> None:
            work = ScanWorkspace.of(self._moves, self._transitions, self._axes, stacked, bases)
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


def _moves(layout: BeliefLayout, step: TimeStep) -> Moves:
    """How the belief ages and moves on, as the kernel takes that."""

    def entries(axes: tuple[str, ...]) -> int:
        return math.prod(step.sizes(axes))

    faults = np.array([len(each.prior) for each in layout.lasting], np.int64)
    priors = np.zeros((len(faults), faults.max(initial=0)))
    for line, each in zip(priors, layout.lasting, strict=True):
        line[: len(each.prior)] = each.prior
    return Moves(
        fresh=step.classes * entries(step.fresh),
        linked=entries(step.linked),
        earlier=entries(step.earlier),
        lasting=entries(step.lasting),
        carried=entries(step.carried),
        faults=faults,
        priors=priors,
        durations=np.array([each.duration for each in layout.lasting], float),
        first_folded=len(layout.lasting) - len(layout.folded),
    )


def _posterior_axes(step: TimeStep, first_folded: int) -> scan_report.PosteriorAxes:
    """What each axis of a row's posterior is to the SDP: summed out, a part of H, folded, or the decided one."""
    spec = step.spec
    rule = spec.rule
    names = (*step.fresh, *step.linked, *step.lasting)
    roles = dict.fromkeys(names, scan_report.SUMMED)
    roles |= dict.fromkeys((*spec.hidden, *set(spec.all_hidden).intersection(step.fresh)), scan_report.OPEN)
    roles |= {name: at for at, name in enumerate(step.lasting[first_folded:])}
    sizes = (step.classes, *step.sizes(names))
    if step.decided is None:
        role_of_the_classes = scan_report.DECIDED
        classes: Ints = np.arange(rule.class_count)
    else:
        role_of_the_classes = scan_report.OPEN  # That axis then has one entry.
        roles[step.decided] = scan_report.DECIDED
        classes = rule.classes
    scenarios = math.prod(sizes) // len(classes)
    return scan_report.PosteriorAxes(
        sizes=np.array(sizes, np.int64),
        roles=np.array([role_of_the_classes, *(roles[name] for name in names)], np.int64),
        classes=np.array(classes, np.int64),
        weights=np.array(rule.weights, float),
        reported=np.array(rule.reported, float),
        slack=float(rule.slack),
        margin=float(rule.margin),
        variance=rule.has_variance,
        scratch=rule.class_count * (WIDTH + 1 + scenarios) + len(rule.actions),
    )


def _packed(step: TimeStep) -> Transitions:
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
