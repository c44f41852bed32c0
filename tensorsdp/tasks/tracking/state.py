"""What a tracker holds between calls. A call changes only its own copies, so one that fails changes nothing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.numba import clocks, runs
from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.readings.origin import FileMark
from tensorsdp.io.readings.units import Name
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.spec import QuerySpec

_UNIT_BYTES = 1500  # What Python needs for a unit, apart from the contents of its arrays.


class Known(NamedTuple):
    """What a unit's rows have shown. The kernels `scan.py` and `runs.py` explain the first two and the others."""

    belief: NDArray[Any]
    """Floats, or wide numbers."""
    bases: Floats
    runs: Floats
    lengths: Floats
    unread: Floats
    waits: Floats


class Unit(NamedTuple):
    name: Name
    spelling: str | None
    """With the blanks that its cells have around it; None if that is not known."""
    known: Known
    clock: Floats
    """As in `backends/numba/clocks.py`."""
    digests: NDArray[np.uint64]
    """Of the cells of the rows at its last time."""
    before: Known | None = None
    """What was known before its last row, if that row's time is in doubt."""

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self.known, *(self.before or ()), self.digests)) + _UNIT_BYTES


class Held(NamedTuple):
    units: dict[str, Unit]
    """By the `str` of their names."""
    nbytes: int = 0
    clock: int | None = None
    """The kind of all times so far."""
    time_format: str | None = None
    gaps: tuple[float, ...] = ()
    """The latest ones, from which a dynamic network takes the length of a step."""
    evidence: frozenset[str] = frozenset()
    """The variables that some row has read."""
    files: tuple[FileMark, ...] = ()
    before_the_input: Mapping[str, tuple[float, float]] = {}
    """For the units of the present input, their last times before it. It is not saved."""


def new_unit(spec: QuerySpec, layout: BeliefLayout) -> Unit:
    """Any belief will do, since the first row's gap is infinite."""
    belief = np.zeros(layout.entries)
    clock = np.zeros(clocks.CLOCK_FIELDS)
    belief[0] = 1
    clock[clocks.LAST] = -np.inf
    clock[clocks.BEFORE] = np.nan
    clock[clocks.FIRST] = -np.inf  # No row lies before it, until the first one sets it.
    faults = max((len(each.prior) for each in layout.folded), default=0)
    bins = max((len(spec.given.states(name)) for name in layout.watched), default=0)
    known = Known(
        belief,
        bases=np.zeros((len(layout.folded), 2, faults)),
        runs=np.zeros((len(layout.watched), runs.RUN_FIELDS)),
        lengths=np.zeros((len(layout.watched), bins, 2, runs.OCTAVES)),
        unread=np.full(len(spec.sensors), -1.0),
        waits=np.zeros((len(spec.sensors), 2, runs.OCTAVES)),
    )
    return Unit(None, None, known, clock, np.zeros(0, np.uint64))
