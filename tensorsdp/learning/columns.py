"""What each column of a table is: categories, a few whole numbers, or measurements.

Once its states are settled, a column is encoded by the same `CellMeanings` as new rows are. So a network always reads
the table that it was learned from.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import ReadingError, Remedy
from tensorsdp.io.readings.columns import declared_categories, has_categories
from tensorsdp.learning import refusals
from tensorsdp.learning.cells import DistinctCells
from tensorsdp.learning.declared import MOST_DECLARED, Declared, state_name
from tensorsdp.learning.refusals import FEW, unfit
from tensorsdp.model.bins import Bins
from tensorsdp.model.cells import ROUND_OFF, CellMeanings, Labels
from tensorsdp.model.learned import OTHER, UNANSWERED, LearnedColumn, spelling
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK
from tensorsdp.text import listing, quote, unknown

MOST_CATEGORIES = 100
_LEAST_ROWS = 5  # Of a category that is kept by name, among many.
_PADDED = re.compile(r"\s*0\d+\s*")  # Such as 007, which is a name.


class Role(Enum):
    TARGET = auto()
    OTHER = auto()
    FEATURE = auto()
    """It is known to be a model's input, so it is not refused for looking like an id."""


@dataclass(frozen=True)
class Column:
    """A column of measurements has its `numbers`, and gets its `states` and `codes` only with its bins."""

    name: str
    learned: LearnedColumn
    states: tuple[str, ...] = ()
    codes: Ints = field(default_factory=lambda: np.zeros(0, np.intp))
    """Each row's position among the states, or `BLANK`."""
    numbers: Floats | None = None
    """With NaN for a gap, and for a limit such as <0.5 the number just within it."""
    limits: dict[str, tuple[Any, str]] = field(default_factory=dict)
    """Each cell that is such a limit, with its range and its place."""
    bins: Bins | None = None
    unmerged: Ints | None = None
    """As `codes`, but each of the categories that became (other) has a number of its own."""

    @property
    def labels(self) -> Labels:
        return Labels(self.bins, column=self.learned)

    def values(self) -> Ints:
        """For each row, a number that only rows with the same cell share, before any binning; `BLANK` for a gap."""
        if self.numbers is None:
            return self.codes if self.unmerged is None else self.unmerged
        places = np.unique(self.numbers, return_inverse=True)[1]
        return places if self.learned.unanswered else np.where(np.isnan(self.numbers), BLANK, places)

    @property
    def varies(self) -> bool:
        if self.numbers is None:
            return len(np.unique(self.codes[self.codes >= 0])) > 1
        gaps = np.isnan(self.numbers)
        if self.learned.unanswered and gaps.any():
            return not gaps.all()
        return bool(np.fmin.reduce(self.numbers) < np.fmax.reduce(self.numbers))


def read_column(
    name: str, given: Any, declared: Declared, role: Role, percent: float | None = None
) -> Column:
    """`percent` is 1 if the column is known to hold shares that its workbook shows as percentages."""
    cells = DistinctCells(name, given, declared.missing, percent or 100)
    learned = LearnedColumn("categories", declared.missing, unanswered=declared.unanswered)
    states = declared.states
    if states is None and declared.edges is None:
        states = _states_of_its_type(cells, given, declared, role)
    if states is not None:
        return _encoded(cells, states, replace(learned, declared=True))
    refusals.check_not_dates(cells, also_as_text=role is not Role.FEATURE)
    refusals.check_no_marks(cells)
    needs_bins = declared.edges is not None
    if cells.texts and (needs_bins or not has_categories(given)):
        refusals.check_one_kind(cells, needs_bins)
    are_categories = has_categories(given) and not needs_bins
    if declared.missing != () and not are_categories:
        refusals.check_no_codes(cells, declared.codes_elsewhere)
    if are_categories or not (needs_bins or _holds_quantities(cells)):
        return _of_categories(cells, learned, role)
    if percent is None and cells.has_percentages:
        percent = 100
    return _of_numbers(cells, replace(learned, percent=percent), role, needs_bins)


def _states_of_its_type(
    cells: DistinctCells, given: Any, declared: Declared, role: Role
) -> tuple[str, ...] | None:
    """Those that a Categorical or an Enum lists, without the ones that were named as gap codes."""
    categories = declared_categories(given)
    if categories is None:
        return None
    meanings = CellMeanings((), missing=declared.missing)
    names = (state_name(each) for each in categories if not meanings.is_gap_code(each))
    states = tuple(dict.fromkeys(filter(str.strip, names)))
    # `astype("category")` is applied to whole tables, names and all.
    is_id = np.count_nonzero(cells.counts[~cells.is_gap] == 1) > max(
        FEW, cells.counts[~cells.is_gap].sum() / 2
    )
    return states if 0 < len(states) <= MOST_DECLARED and (role is Role.TARGET or not is_id) else None


def _holds_quantities(cells: DistinctCells) -> bool:
    numbers = cells.finite_numbers()[0]
    if cells.texts or np.isnan(cells.numbers).all():
        return False
    if (numbers % 1).any():
        return True
    if not isinstance(cells.values, np.ndarray):
        read = (cells.values[at] for at in np.flatnonzero(~cells.is_gap).tolist())
        if any(isinstance(cell, str) and _PADDED.fullmatch(cell) for cell in read):
            return False
    return not cells.limits or len(numbers) > FEW  # Such as 1, 2 and >2 are categories.


def _of_numbers(cells: DistinctCells, learned: LearnedColumn, role: Role, needs_bins: bool) -> Column:
    numbers, counts = cells.finite_numbers()
    wholes = np.unique(numbers.round()) + 0.0
    is_whole = bool(np.abs(numbers - numbers.round()).max(initial=0) <= ROUND_OFF)
    is_whole &= (
        not cells.limits and not np.isinf(cells.numbers).any() and (len(wholes) > 1 or len(numbers) == 1)
    )
    if is_whole and not needs_bins:
        if len(wholes) <= FEW or (wholes[0] >= 0 and wholes[-1] <= FEW):
            learned = replace(learned, kind="whole numbers", range=(float(wholes[0]), float(wholes[-1])))
            return _encoded(cells, tuple(str(int(each)) for each in wholes), learned)
        if role is Role.TARGET:
            raise ReadingError(
                f"the target {quote(cells.name)} has {len(wholes):,} different whole numbers, from {wholes[0]:.0f} to "
                f"{wholes[-1]:.0f}, which may be classes or amounts",
                Remedy("list the classes under {}", "states"),
                Remedy("give the amounts' edges under {}", "bins"),
            )
        if role is not Role.FEATURE:
            refusals.check_no_id(cells.name, wholes, counts.sum())
    each_cell = cells.numbers.copy()
    for at, limit in cells.limits.items():
        each_cell[at] = limit.at_its_end()
    finite = np.append(
        numbers, [end for limit in cells.limits.values() for end in limit[:2] if math.isfinite(end)]
    )
    seen = (float(finite.min()), float(finite.max())) if len(finite) else None
    limits = {cells.values[at]: (limit, cells.where(at)) for at, limit in cells.limits.items()}
    learned = replace(learned, kind="measurements", range=seen)
    return Column(cells.name, learned, numbers=each_cell[cells.places], limits=limits)


def _of_categories(cells: DistinctCells, learned: LearnedColumn, role: Role) -> Column:
    """Cells that differ only in letter case, spare blanks or a final dot are one state.

    It is named as it is most often spelt, but without the dot if it ever is.
    """
    spellings = Counter[str]()
    rows = Counter[str]()
    for at in np.flatnonzero(~cells.is_gap).tolist():
        spellings[state_name(cells.values[at]).strip()] += int(cells.counts[at])
    state_of: dict[str, str] = {}
    for text in sorted(spellings, key=lambda text: (text.endswith("."), -spellings[text], text)):
        rows[state_of.setdefault(spelling(text), text)] += spellings[text]
    if len(rows) == 1 < len(spellings):
        if role is Role.FEATURE:
            return _encoded(cells, tuple(sorted(spellings)), learned)
        raise ReadingError(
            f"the column {quote(cells.name)} has only {listing(sorted(spellings))}, which differ in no more than "
            "letter case, blanks or a final dot",
            Remedy("list them under {} if they are different things", "states"),
            Remedy("list the column under {}", "ignore"),
        )
    kept = _kept_categories(cells.name, rows, role)
    states = sorted(kept, key=lambda each: (number_in(each) is None, number_in(each) or 0, each))
    if len(kept) == len(rows):
        return _encoded(cells, tuple(states), learned)
    states = [*(each for each in states if spelling(each) != OTHER), OTHER]
    column = _encoded(cells, tuple(states), replace(learned, has_other=True))
    is_merged = column.codes == len(states) - 1
    return replace(column, unmerged=np.where(is_merged, len(column.states) + cells.places, column.codes))


def _kept_categories(name: str, rows: Counter[str], role: Role) -> list[str]:
    """A rare one among many may be a person's name, and there is little to learn of it."""
    if len(rows) <= FEW:
        return list(rows)
    kept = [state for state, count in rows.most_common(MOST_CATEGORIES) if count >= _LEAST_ROWS]
    is_id = len(rows) > rows.total() / 2 or (not kept and role is not Role.TARGET)
    if is_id and role is not Role.FEATURE:
        why = f"looks like an id or free text: it has {len(rows):,} different values in {rows.total():,} rows"
        raise unfit(name, why, Remedy("declare its {} if they are categories", "states"))
    if role is Role.TARGET and len(rows) > MOST_CATEGORIES:
        raise ReadingError(
            f"the target {quote(name)} has {len(rows):,} categories, past the limit of {MOST_CATEGORIES}",
            Remedy("merge the rare ones"),
        )
    return list(rows) if role is Role.TARGET else kept


def _encoded(cells: DistinctCells, states: tuple[str, ...], learned: LearnedColumn) -> Column:
    if learned.unanswered:
        states = (*(each for each in states if spelling(each) != UNANSWERED), UNANSWERED)
    if not states:
        return Column(cells.name, learned, (), np.full(len(cells.places), BLANK))
    meanings = CellMeanings(states, Labels(column=learned))
    if learned.has_other:  # There may be very many, and none need be compared with every state.
        position = {spelling(state): at for at, state in enumerate(states)}
        codes = [
            meanings.read(cell) if is_gap else position.get(spelling(state_name(cell)), position[OTHER])
            for cell, is_gap in zip(cells.values, cells.is_gap, strict=True)
        ]
    else:
        codes = list(map(meanings.read, cells.values))
    found = np.array(codes, np.intp)
    if (found < BLANK).any():
        at = cells.places[np.argmax(found[cells.places] < BLANK)]
        raise ReadingError(
            f"{cells.where(at)}: {unknown(cells.values[at], 'one of its states', states)}",
            Remedy("add it to {}", "states"),
            Remedy("name it with {} if it stands for a gap", "missing"),
        )
    if learned.unanswered:
        found[found == BLANK] = len(states) - 1
    return Column(cells.name, learned, states, found[cells.places])
