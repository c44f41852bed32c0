"""A row's priors on the faults of its watched sensors, as evidence that an ordinary query takes.

A step's tables give each such fault its sensor's `rate`. Most rows have just that prior, and need nothing more. A prior
of 0 or 1 is an inspection, and any other is a likelihood.
"""

from typing import NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.model.beliefs import BeliefLayout
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK
from tensorsdp.tasks.tracking.timeline import Cells


class Asked(NamedTuple):
    """Some rows as the engine takes them."""

    pattern: EvidencePattern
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

    def matter(self, cells: Cells) -> Bools:
        """`(watched sensors, rows)`. The fault of an unread sensor tells nothing, unless something depends on it."""
        lines = [(cells.codes_of(name) >= 0) | (name in self._needed) for name in self.watched]
        return np.array(lines, bool).reshape(-1, cells.codes.shape[1])

    def are_unusual(self, cells: Cells, priors: Floats) -> Bools:
        """`(watched sensors, rows)`: the priors that the tables do not have, where they matter."""
        unusual = priors != self._usual
        return unusual & self.matter(cells) if unusual.any() else unusual

    def asked(self, cells: Cells, priors: Floats, also: tuple[str, ...] = ()) -> Asked:
        """The rows with their priors. The variables `also` get a column, even if no row reads them."""
        unusual = self.are_unusual(cells, priors)
        rows = cells.codes.shape[1]
        columns = {name: cells.codes_of(name) for name in (*cells.observed, *also)}
        soft = []
        given = []
        logs = []
        log_scale = np.zeros(rows)
        for at in np.flatnonzero(unusual.any(axis=1)).tolist():
            prior = np.where(unusual[at], priors[at], self._usual[at])
            usual = self._usual[at]
            fault = self.faults[at]
            is_certain = (prior == 0) | (prior == 1)
            ratios = np.column_stack([(1 - prior) / (1 - usual), prior / usual])
            top = ratios.max(axis=1)
            log_scale += np.log(top)
            if is_certain.any():
                columns[fault] = np.where(is_certain, prior, BLANK).astype(np.int32)
            if (is_soft := unusual[at] & ~is_certain).any():
                soft.append(fault)
                given.append(np.where(is_soft, 0, BLANK))
                logs.append(np.log(np.where(is_soft[:, None], ratios / top[:, None], 1)))
        for at, fault in enumerate(self.faults):
            if fault in cells.observed:  # The inspection of a sensor that does not matter is no evidence.
                columns[fault] = np.where(unusual[at], columns[fault], np.int32(BLANK))
        is_as_read = tuple(columns) == cells.observed and not soft and not set(self.faults) & columns.keys()
        codes = (
            cells.codes if is_as_read else np.array([*columns.values(), *given], np.int32).reshape(-1, rows)
        )
        return Asked(
            EvidencePattern.general(tuple(columns), tuple(soft)), Evidence(codes, tuple(logs)), log_scale
        )
