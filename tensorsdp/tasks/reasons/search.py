"""The fewest edits to some rows that meet a goal. An edit sets one cell: it reveals a finding, or changes one.

It is a beam search by the number of edits. A beam that is wide enough holds every set, and so finds the smallest.
"""

from typing import NamedTuple, Protocol

import numpy as np

from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.evidence import Evidence


class Edited(NamedTuple):
    """Some edited copies of rows."""

    rows: Ints
    """The row that each is a copy of."""
    codes: Codes
    """(columns, copies)."""

    def take(self, copies: Ints | Bools) -> "Edited":
        return Edited(self.rows[copies], np.ascontiguousarray(self.codes[:, copies]))


class Goal(Protocol):
    def promise(self, edited: Edited) -> Floats:
        """A cheap guide to how near each copy is to the goal. Higher is nearer."""

    def is_met(self, edited: Edited) -> Bools: ...


class Edits(NamedTuple):
    """All the edits that any row may get."""

    columns: Ints
    states: Ints
    allowed: Bools
    """(rows, edits)."""


def fewest_edits(start: Codes, edits: Edits, goal: Goal, widths: Ints, most: int) -> Edited:
    """A copy that meets the goal, for each row that got one within `most` edits. None of its edits can be undone."""
    beam = Edited(np.arange(start.shape[1]), start)
    found = list[Edited]()
    for count in range(most + 1):
        if count:
            beam = _most_promising(_with_one_more(beam, start, edits), goal, widths)
        if not len(beam.rows):
            break
        found.append(_first_of_each_row(beam.take(goal.is_met(beam))))
        beam = beam.take(~np.isin(beam.rows, found[-1].rows))
    rows, codes = zip(*found, strict=True)
    return _without_needless_edits(Edited(np.concatenate(rows), np.hstack(codes)), start, goal)


def with_one_undone(edited: Edited, start: Codes) -> tuple[Edited, Ints]:
    """A copy for each edit, without that edit; and the edits' columns."""
    copies, columns = np.nonzero((edited.codes != start[:, edited.rows]).T)
    fewer = edited.take(copies)
    fewer.codes[columns, np.arange(len(copies))] = start[columns, fewer.rows]
    return fewer, columns


def _with_one_more(beam: Edited, start: Codes, edits: Edits) -> Edited:
    is_unedited = (beam.codes == start[:, beam.rows])[edits.columns].T
    copies, chosen = np.nonzero(edits.allowed[beam.rows] & is_unedited)
    more = beam.take(copies)
    more.codes[edits.columns[chosen], np.arange(len(copies))] = edits.states[chosen]
    if not len(copies):
        return more
    distinct = Evidence(np.vstack([more.rows.astype(np.int32), more.codes])).distinct()[0].codes
    return Edited(distinct[0], distinct[1:])


def _most_promising(edited: Edited, goal: Goal, widths: Ints) -> Edited:
    """By row, the most promising first. Round-off must not decide a tie, since it varies with the other rows."""
    if not len(edited.rows):
        return edited
    order = np.lexsort([-goal.promise(edited).round(10), edited.rows])
    rows = edited.rows[order]
    return edited.take(order[np.arange(len(rows)) - np.searchsorted(rows, rows) < widths[rows]])


def _first_of_each_row(edited: Edited) -> Edited:
    return edited.take(np.unique(edited.rows, return_index=True)[1])


def _without_needless_edits(found: Edited, start: Codes, goal: Goal) -> Edited:
    found = going = found.take(np.argsort(found.rows))
    while len((fewer := with_one_undone(going, start)[0]).rows):
        going = _most_promising(fewer.take(goal.is_met(fewer)), goal, np.ones(start.shape[1], int))
        found.codes[:, np.searchsorted(found.rows, going.rows)] = going.codes
    return found
