"""What each sensor's own history says of a row: that it may be frozen, or that it has gone silent."""

from typing import NamedTuple

import numpy as np

from tensorsdp.backends.numba.runs import follow_runs, follow_silences
from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.tracking.log_rows import LogRows
from tensorsdp.tasks.tracking.state import Known
from tensorsdp.tasks.tracking.timeline import Timeline


class Followed(NamedTuple):
    """Each array is (watched sensors, rows), but `silent` has all the sensors. `runs.py` explains them."""

    priors: Floats
    frozen: Bools
    shown: Codes
    silent: Codes


class Habits:
    """Sensors go by the order of their names, as in a saved state."""

    def __init__(self, spec: QuerySpec, layout: BeliefLayout) -> None:
        inspections = {each.name: each.inspection or "" for each in spec.sensors}
        self.sensors = sorted(inspections)
        self.watched = list(layout.watched)
        self._inspections = [inspections[name] for name in self.watched]
        self._models = np.array(list(layout.watched.values()), float).reshape(-1, 2)

    def follow(self, log: LogRows, line: Timeline, rows: Ints | slice, known: list[Known]) -> Followed:
        """Take these of a chunk's rows in turn. `log` has only those. `known` is updated, at their units' places."""
        shape = len(self.watched), log.evidence.rows
        followed = Followed(
            np.empty(shape),
            np.empty(shape, bool),
            np.empty(shape, np.int32),
            np.empty((len(self.sensors), shape[1]), np.int32),
        )
        if not self.sensors:
            return followed
        is_held = np.bincount(line.places[rows], minlength=len(known)) > 0
        held = np.flatnonzero(is_held).tolist()
        units = (np.cumsum(is_held) - 1)[line.places[rows]]
        runs, lengths, unread, waits = (
            np.array([getattr(known[at], field) for at in held])
            for field in ("runs", "lengths", "unread", "waits")
        )
        for at, name in enumerate(self.sensors):
            follow_silences(at, units, log.evidence.read(name), unread, waits, followed.silent[at])
        gaps = line.gaps[rows]
        times = np.nan_to_num(line.times[rows])
        no_numbers = np.full(shape[1], np.nan)
        for at, name in enumerate(self.watched):
            readings = log.numbers.get(name, no_numbers), log.evidence.read(name)
            told = log.evidence.read(self._inspections[at]), log.doubts.get(name, no_numbers)
            results = followed.priors[at], followed.frozen[at], followed.shown[at]
            follow_runs(at, *self._models[at], units, gaps, times, *readings, *told, runs, lengths, *results)
        for at, *learned in zip(held, runs, lengths, unread, waits, strict=True):
            known[at] = Known(known[at].belief, known[at].bases, *map(np.copy, learned))
        return followed
