"""A row's priors on the faults of its watched sensors, as evidence that an ordinary query takes.

A step's tables give each such fault its sensor's `rate`. Most rows have just that prior, and need nothing more. A prior
of 0 or 1 is an inspection, and any other is a likelihood.
"""

from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.tracking.log_rows import LogRows


class Asked(NamedTuple):
    """Some rows as the engine takes them."""

    evidence: Evidence
    log_scale: Floats
    """What turns the ln Pr(s) of that evidence into that of the readings, given the priors."""


class Priors:
    """`priors` is always (watched sensors, rows)."""

    def __init__(self, spec: QuerySpec, layout: BeliefLayout) -> None:
        inspections = {each.name: each.inspection or "" for each in spec.sensors}
        self.watched = list(layout.watched)
        self._needed = layout.needed
        self.faults = [inspections[name] for name in self.watched]
        self._usual = np.array([each.base_rate for each in layout.watched.values()])[:, None]

    def matter(self, log: LogRows) -> Bools:
        """`(watched sensors, rows)`. The fault of an unread sensor tells nothing, unless something depends on it."""
        lines = [(log.evidence.read(name) >= 0) | (name in self._needed) for name in self.watched]
        return np.array(lines, bool).reshape(-1, log.evidence.rows)

    def are_unusual(self, log: LogRows, priors: Floats) -> Bools:
        """`(watched sensors, rows)`: the priors that the tables do not have, where they matter."""
        unusual = priors != self._usual
        return unusual & self.matter(log) if unusual.any() else unusual

    def asked(self, log: LogRows, priors: Floats, also: tuple[str, ...] = ()) -> Asked:
        """The rows with their priors. The variables `also` get a column, even if no row reads them."""
        is_unusual = self.are_unusual(log, priors)
        # An inspection has set its row's prior to 0 or 1 already. Where the prior does not matter, it is no evidence.
        inspections: dict[str, Any] = {
            fault: BLANK for fault in self.faults if fault in log.evidence.observed
        }
        logs = {}
        is_read = []
        log_scale = np.zeros(log.evidence.rows)
        for at in np.flatnonzero(is_unusual.any(axis=1)).tolist():
            usual = self._usual[at]
            prior = np.where(is_unusual[at], priors[at], usual)
            # To multiply the table's prior by these likelihoods gives the row's own. They are scaled to at most 1.
            ratios = np.column_stack([(1 - prior) / (1 - usual), prior / usual])
            largest = ratios.max(axis=1)
            log_scale += np.log(largest)
            is_certain = (prior == 0) | (prior == 1)
            if is_certain.any():
                inspections[self.faults[at]] = np.where(is_certain, prior, BLANK)
            is_soft = is_unusual[at] & ~is_certain
            if is_soft.any():
                logs[self.faults[at]] = np.log(np.where(is_soft[:, None], ratios / largest[:, None], 1))
                is_read.append(is_soft)
        evidence = log.evidence.with_columns(also).with_cells(inspections)
        return Asked(evidence.with_likelihoods(logs, is_read), log_scale)
