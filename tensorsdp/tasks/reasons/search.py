"""The fewest edits to some rows that meet a goal. An edit sets one cell: it reveals a finding, or changes one.

It is a beam search by the number of edits. Each round makes one more edit in every way, keeps each row's most promising
copies, and asks whether those meet the goal. A beam that is wide enough holds every set, and so finds the smallest.

The search knows no variables. It works on tables of codes, which the goals turn into `Evidence`.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.evidence import BLANK
from tensorsdp.contraction.repeats import distinct_rows

Advance = Callable[[float], None]


class Edited(NamedTuple):
    """Some edited copies of rows."""

    rows: Ints
    """The row that each is a copy of."""
    codes: Codes
    """(columns, copies)."""

    def take(self, copies: Ints | Bools) -> "Edited":
        return Edited(self.rows[copies], np.ascontiguousarray(self.codes[:, copies]))

    def in_place_of(self, originals: Codes) -> "Edited":
        """For at most one copy of each row: every row, as its copy if it has one."""
        codes = originals.copy()
        codes[:, self.rows] = self.codes
        return Edited(np.arange(codes.shape[1]), codes)

    def setting(self, columns: Ints, codes: Ints) -> "Edited":
        """With one cell of each copy set."""
        is_set = np.arange(len(self.codes))[:, None] == columns
        return Edited(self.rows, np.where(is_set, codes, self.codes).astype(np.int32, copy=False))


class SearchGoal(Protocol):
    def promise(self, edited: Edited) -> Floats:
        """A cheap guide to how near each copy is to the goal. Higher is nearer."""

    def is_met(self, edited: Edited) -> Bools: ...


class Edits(NamedTuple):
    """All the edits that any row may get. Each sets a column to a state."""

    columns: Ints
    states: Ints
    allowed: Bools
    """(rows, edits)."""


def fewest_edits(
    start: Codes, edits: Edits, goal: SearchGoal, widths: Ints, most: int, advance: Advance
) -> Edited:
    """A copy that meets the goal, for each row that got one within `most` edits. None of its edits can be undone.

    `start` has the rows before any edit, and `widths` the number of copies that each row's beam holds. Half of
    a row's progress comes when it meets the goal, and half when none of its edits can be undone.
    """
    beam = Edited(np.arange(start.shape[1]), start)
    found: list[Edited] = []
    for count in range(most + 1):
        if count > 0:
            beam = _most_promising(_with_one_more(beam, start, edits), goal, widths)
        if not len(beam.rows):
            break
        winners = _first_of_each_row(beam.take(goal.is_met(beam)))
        found.append(winners)
        advance(len(winners.rows) / 2)
        beam = beam.take(~np.isin(beam.rows, winners.rows))
    rows = np.concatenate([each.rows for each in found])
    codes = np.hstack([each.codes for each in found])
    advance(start.shape[1] - len(rows))
    return _without_needless_edits(Edited(rows, codes), start, goal, advance)


def with_one_undone(edited: Edited, start: Codes) -> tuple[Edited, Ints]:
    """A copy for each edit, without that edit; and the edits' columns."""
    copies, columns = np.nonzero((edited.codes != start[:, edited.rows]).T)
    fewer = edited.take(copies)
    return fewer.setting(columns, start[columns, fewer.rows]), columns


def _with_one_more(beam: Edited, start: Codes, edits: Edits) -> Edited:
    """Each copy with each allowed edit of a cell that it has not edited yet."""
    is_unedited = (beam.codes == start[:, beam.rows])[edits.columns].T
    copies, chosen = np.nonzero(edits.allowed[beam.rows] & is_unedited)
    more = beam.take(copies).setting(edits.columns[chosen], edits.states[chosen])
    if not len(copies):
        return more
    # The same edits in another order make the same copy.
    firsts, _ = distinct_rows(np.vstack([more.rows, more.codes - BLANK]))
    return more.take(np.sort(firsts))


def _most_promising(edited: Edited, goal: SearchGoal, widths: Ints) -> Edited:
    """By row, the most promising first. Round-off must not decide a tie, since it varies with the other rows."""
    if not len(edited.rows):
        return edited
    order = np.lexsort([-goal.promise(edited).round(10), edited.rows])
    rows = edited.rows[order]
    return edited.take(order[_places_within_rows(rows) < widths[rows]])


def _first_of_each_row(edited: Edited) -> Edited:
    return edited.take(np.unique(edited.rows, return_index=True)[1])


def _without_needless_edits(found: Edited, start: Codes, goal: SearchGoal, advance: Advance) -> Edited:
    """A narrow beam may take an edit that later ones make needless. Undo one at a time, while the goal is still met.

    To ask the goal is dear. So the most promising edit to undo is tried first, and one that was needed before, last.
    """
    found = found.take(np.argsort(found.rows))
    was_needed = np.zeros(start.shape, bool)
    shrinking = found
    while True:
        fewer, columns = with_one_undone(shrinking, start)
        if not len(fewer.rows):
            advance(len(shrinking.rows) / 2)
            return found
        order = np.lexsort([-goal.promise(fewer).round(10), was_needed[columns, fewer.rows], fewer.rows])
        fewer = fewer.take(order)
        is_met, is_asked = _until_one_is_met(fewer, goal)
        was_needed[columns[order], fewer.rows] |= is_asked & ~is_met
        smaller = _first_of_each_row(fewer.take(is_met))
        advance((len(shrinking.rows) - len(smaller.rows)) / 2)
        shrinking = smaller
        found.codes[:, np.searchsorted(found.rows, shrinking.rows)] = shrinking.codes


def _until_one_is_met(edited: Edited, goal: SearchGoal) -> tuple[Bools, Bools]:
    """Ask about each row's copies in turn, ever more at a time. Gives those that meet the goal, and those asked."""
    places = _places_within_rows(edited.rows)
    is_met, is_asked = np.zeros((2, len(places)), bool)
    most = 1
    while (is_next := ~is_asked & (places < most) & ~np.isin(edited.rows, edited.rows[is_met])).any():
        is_met[is_next] = goal.is_met(edited.take(is_next))
        is_asked |= is_next
        most *= 4
    return is_met, is_asked


def _places_within_rows(rows: Ints) -> Ints:
    """For copies that are in the order of their rows."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)
