"""What each sensor's own history says of a row: that it may be frozen, or that it has gone silent."""

from typing import NamedTuple

import numpy as np

from tensorsdp.backends.numba.runs import follow_runs, follow_silences
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.tracking.state import Known
from tensorsdp.tasks.tracking.timeline import Cells


class Followed(NamedTuple):
    """Some rows, with each watched sensor's chance of being frozen as evidence on its fault.

    A chance of 0 or 1 is an inspection, and any other is a likelihood. The other arrays are (sensors, rows).
    """

    pattern: EvidencePattern
    evidence: Evidence
    log_scale: Floats
    """What turns the ln Pr(s) of that evidence into that of the readings, given the chances."""
    in_doubt: Bools
    """The rows in which the health of a watched sensor is open."""
    chances: Floats
    shown: Codes
    silent: Codes


class Habits:
    """Sensors go by the order of their names, as in a saved state."""

    def __init__(self, spec: QuerySpec, layout: BeliefLayout) -> None:
        inspections = {each.name: each.inspection or "" for each in spec.sensors}
        self.sensors, self.watched = sorted(inspections), list(layout.watched)
        self.faults = tuple(inspections[name] for name in self.watched)
        self._models = np.array(list(layout.watched.values()), float).reshape(-1, 2)
        self._base_rates = np.array([each.base_rate for each in layout.watched.values()])[:, None]
        self._needed = np.array([name in layout.needed for name in self.watched], bool)[:, None]

    def follow(
        self, cells: Cells, rows: Ints, units: Ints, gaps: Floats, times: Floats, known: list[Known]
    ) -> Followed:
        """Take these of the rows of `cells` in turn. `known` is updated, at the places `units`."""
        # Every sensor gets a column, so that its health has an axis.
        observed = tuple(dict.fromkeys((*cells.observed, *self.sensors, *self.faults)))
        codes = np.full((len(observed), len(rows)), BLANK, np.int32)
        codes[: len(cells.codes)] = cells.codes.take(rows, axis=1)
        column = {name: at for at, name in enumerate(observed)}
        sensors, watched, faults = (
            [column[name] for name in each] for each in (self.sensors, self.watched, self.faults)
        )
        readings, numbers = codes[watched], np.full((len(watched), len(rows)), np.nan)
        for line, name in zip(numbers, self.watched, strict=True):
            if name in cells.numbers:
                line[:] = cells.numbers[name][rows]
        numbers[readings < 0] = np.nan

        chances, shown, silent = (
            np.empty(numbers.shape),
            np.empty_like(readings),
            np.empty_like(codes[sensors]),
        )
        if sensors:
            held, units = np.unique(units, return_inverse=True)
            _, _, *learned = zip(*(known[at] for at in held.tolist()), strict=True)
            runs, lengths, unread, waits = map(np.array, learned)
            follow_silences(units, codes[sensors], unread, waits, silent)
            if watched:
                follow_runs(
                    units,
                    gaps,
                    times,
                    numbers,
                    readings,
                    codes[faults],
                    self._models,
                    runs,
                    lengths,
                    chances,
                    shown,
                )
            for at, *each in zip(held.tolist(), runs, lengths, unread, waits, strict=True):
                known[at] = Known(*known[at][:2], *map(np.copy, each))

        matter = np.where(
            (readings >= 0) | self._needed, chances, 0
        )  # The fault of an unread leaf tells nothing.
        is_open = (matter > 0) & (matter < 1)
        codes[faults] = np.where(is_open, BLANK, matter == 1)
        truthful, stuck = (1 - matter) / (1 - self._base_rates), matter / self._base_rates
        top, soft, logs = np.maximum(truthful, stuck), (), ()
        if is_open.any():
            ratios = np.where(is_open[..., None], np.stack([truthful, stuck], axis=2) / top[..., None], 1)
            codes = np.vstack([codes, np.where(is_open, 0, BLANK)], dtype=np.int32)
            soft, logs = self.faults, tuple(np.log(ratios))  # type: ignore[assignment]
        pattern, log_scale = EvidencePattern.general(observed, soft), np.log(top).sum(axis=0)
        return Followed(
            pattern, Evidence(codes, logs), log_scale, np.asarray(is_open.any(axis=0)), chances, shown, silent
        )
