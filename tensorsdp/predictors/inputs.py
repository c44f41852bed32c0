"""One input of a model: the values that its background has in each state, and the cells that new rows give it."""

import hashlib
import json
import math
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys
from tensorsdp.io.readings.columns import distinct_cells, encode, has_categories
from tensorsdp.io.readings.states import StateCodes
from tensorsdp.io.readings.units import is_blank
from tensorsdp.model.arguments import is_number
from tensorsdp.model.bins import Interval
from tensorsdp.model.learned import OTHER, UNANSWERED
from tensorsdp.model.notation import number_in
from tensorsdp.model.rules.own import ReadColumn
from tensorsdp.model.states import BLANK, INVALID, plain_cell, unmarked
from tensorsdp.text import fold

_LARGEST_WHOLE_FLOAT = 2**53


class ModelInput:
    """`values` has the background's distinct cells, and then any that were made up for states that it lacks.

    A state's *pool* has a place among them for each of the background's rows in that state.
    """

    values: NDArray[Any]
    """Floats if the input `takes_numbers`, and otherwise objects."""
    is_drawn: bool
    """Whether some pool has different values, as a bin's has."""

    def __init__(self, cells: Any, codes: StateCodes) -> None:
        self._meanings = codes.meanings
        self._states = codes.states
        column = codes.meanings.labels.column
        self.unanswered = column is not None and column.unanswered
        values, self.places = distinct_cells(cells)
        found = np.empty(len(values), np.int32)
        encode(values, codes, found)
        self._codes = np.where(found < BLANK, INVALID, unmarked(found))
        self._is_gap = found == BLANK
        for at in np.flatnonzero(found == len(self._states) - 1) if self.unanswered else ():
            self._is_gap[at] = codes.meanings.is_gap_code(values[at])
        self.gap_rows = np.flatnonzero(self._is_gap[self.places])
        """The background's rows that have a gap here."""
        if isinstance(values, np.ndarray):
            present = values[~self._is_gap]
        else:
            present = [values[at] for at in np.flatnonzero(~self._is_gap)]
        self._example = _unwrapped(present[0]) if len(present) else 0.0
        self.takes_numbers = not has_categories(cells) and _are_plain_numbers(values, present)
        self.dtype = np.asarray(present).dtype if self.takes_numbers else np.dtype(object)
        """Of the background's cells."""
        self.values = _floats(values) if self.takes_numbers else _objects(values)
        self._own = len(self.values)
        self.give_gaps(False)

    @property
    def row_codes(self) -> Ints:
        """The state of each of the background's rows, or a negative code."""
        return np.where(self._is_gap, BLANK, self._codes)[self.places]

    def checksum(self) -> bytes:
        """Of the background's cells, whichever library held them."""
        values = zip(self.values[: self._own].tolist(), self._is_gap.tolist(), strict=True)
        texts = np.array(["" if is_gap else str(value) for value, is_gap in values], object)
        return hashlib.sha256(json.dumps(texts[self.places].tolist()).encode()).digest()

    @property
    def has_values(self) -> bool:
        return not self._is_gap.all()

    def give_gaps(self, wanted: bool) -> None:
        """Say whether the model gets a gap for the state "unanswered". Otherwise any value is drawn for it."""
        self._gives_gaps = wanted
        self.values = self.values[: self._own]
        rows = self.row_codes
        pools = [np.sort(self.places[rows == at]) for at in range(len(self._states))]
        every = np.sort(self.places[~self._is_gap[self.places]])
        for at, state in enumerate(self._states):
            is_unanswered = self.unanswered and at == len(pools) - 1
            if wanted and (is_unanswered or not self.has_values):
                pools[at] = self._pool_of_gaps()
            elif not len(pools[at]):
                takes_any = len(every) and (is_unanswered or state == OTHER)
                pools[at] = every if takes_any else self._added(self._made_up(at))
        self._counts = np.array(list(map(len, pools)), np.uint64)
        self._starts = np.cumsum(self._counts) - self._counts
        self._pools = np.concatenate(pools)
        self.is_drawn = any(pool[0] != pool[-1] for pool in pools)
        self._firsts = self._pools[self._starts]

    def places_for(self, codes: Codes, keys: Keys) -> Ints:
        """For each row, the place among `values` of a value of its state."""
        if not self.is_drawn:
            return self._firsts[codes]
        return self._pools[self._starts[codes] + keys % self._counts[codes]]

    def as_read(self, column: ReadColumn) -> tuple[NDArray[Any], Ints] | None:
        """As `OwnRule.as_read`: each cell that was read, as a value of the background's kind."""
        if self.takes_numbers:
            return self._numbers_as_read(column)
        if (distinct := column.distinct()) is None:
            return None
        cells, places = distinct
        codes = np.full(len(cells), BLANK)
        codes[places] = column.codes
        values = [self._as_value(cell, code) for cell, code in zip(cells, codes.tolist(), strict=True)]
        is_kept = np.array([each is not _FROM_THE_POOL for each in values], bool)
        if not is_kept.any():
            return None
        kept = _objects([each for each in values if each is not _FROM_THE_POOL])
        return kept, np.where(is_kept, np.cumsum(is_kept) - 1, -1)[places]

    def _numbers_as_read(self, column: ReadColumn) -> tuple[NDArray[Any], Ints] | None:
        numbers = column.numbers()
        codes = column.codes
        if self._meanings.labels.bins is not None and (np.isnan(numbers) & (codes >= 0)).any():
            numbers = np.where(np.isnan(numbers), self._limits(column), numbers)
        is_kept = ~np.isnan(numbers) & (codes != BLANK)
        if not self.is_drawn:
            is_kept &= (codes < 0) | (numbers != self.values[self._firsts][np.maximum(codes, 0)])
        if self.unanswered:
            is_unanswered = codes == len(self._states) - 1
            numbers = np.where(is_unanswered & np.isnan(numbers), self.values[self._firsts[-1]], numbers)
            is_kept[is_unanswered] = self._gives_gaps
        if not is_kept.any():
            return None
        places = np.full(len(codes), -1)
        values, places[is_kept] = np.unique(numbers[is_kept], return_inverse=True)
        return values, places

    def _limits(self, column: ReadColumn) -> Floats | float:
        """For each cell such as <0.5, the number just within it; else NaN. Its bin may have numbers beyond that."""

        def limit(cell: Any) -> float:
            given = None if cell in self._states else self._meanings.quantity(cell)
            return given.at_its_end() if isinstance(given, Interval) else math.nan

        if (distinct := column.distinct()) is None:
            return math.nan
        cells, places = distinct
        return np.array(list(map(limit, cells)))[places]

    def _as_value(self, cell: Any, code: int) -> Any:
        if code in (BLANK, INVALID):
            return _FROM_THE_POOL
        usual = self.values[self._firsts[max(code, 0)]]
        if self.unanswered and code == len(self._states) - 1:
            is_named = is_blank(cell) or cell == UNANSWERED
            return _FROM_THE_POOL if not self._gives_gaps else usual if is_named else cell
        if code >= 0 and self._only_names_its_state(cell, code):
            return _FROM_THE_POOL
        value = _like(_unwrapped(cell), self._example, self._meanings.number(cell))
        is_usual = code >= 0 and not self.is_drawn and type(value) is type(usual) and value == usual
        return _FROM_THE_POOL if is_usual else value

    def _only_names_its_state(self, cell: Any, code: int) -> bool:
        """Whether a cell is the network's word for a state, for which the model knows another."""
        state = self._states[code]
        labels = self._meanings.labels
        pool = np.unique(self._pools[self._starts[code] : self._starts[code] + self._counts[code]])
        if _kind(cell) is not _kind(self._example):
            return (
                len(pool) == 1
                and state != OTHER
                and labels.bins is None
                and self._meanings.read(cell) == code
            )
        names = {fold(state), *map(fold, labels.state_titles[code : code + 1])}
        return (
            isinstance(cell, str)
            and fold(cell) in names
            and not any(fold(str(each)) == fold(cell) for each in self.values[pool])
        )

    def _pool_of_gaps(self) -> Ints:
        """A null; unless the background has only codes for its gaps, such as -999."""
        gaps = np.flatnonzero(self._is_gap)
        nulls = [at for at in gaps if is_blank(self.values[at])]
        return (
            np.array(nulls or gaps)[:1]
            if len(gaps)
            else self._added(math.nan if self.takes_numbers else None)
        )

    def _added(self, value: Any) -> Ints:
        self.values = np.append(
            self.values, np.array([value], float) if self.takes_numbers else _objects([value])
        )
        return np.array([len(self.values) - 1])

    def _made_up(self, at: int) -> Any:
        """A value for a state that the background lacks: a number within its bin, or its name."""
        state = self._states[at]
        bins = self._meanings.labels.bins
        has_numbers = self.takes_numbers or not math.isnan(self._meanings.number(self._example))
        if bins is not None and has_numbers and at < len(bins.intervals):
            is_whole = self.takes_numbers and not np.any(self.values[: self._own][~self._is_gap] % 1)
            number = _within(bins.intervals[at], is_whole)
            return _like(number, self._example, number)
        named = number_in(state)
        if self.takes_numbers:
            return named or 0.0
        return _like(state, self._example, math.nan if named is None else named)


_FROM_THE_POOL = object()


def _are_plain_numbers(values: Any, present: Any) -> bool:
    """Whether a float64 can hold each cell of a column, but for its gaps."""
    if not isinstance(values, np.ndarray):
        is_null_or_number = (
            is_number(each) or (is_blank(each) and not isinstance(each, str)) for each in values
        )
        if not all(is_null_or_number):
            return False
    numbers = np.asarray(present)
    return numbers.dtype.kind == "f" or (
        numbers.dtype.kind in "iu" and np.abs(numbers.astype(float)).max(initial=0) < _LARGEST_WHOLE_FLOAT
    )


def _floats(values: Any) -> NDArray[np.float64]:
    if isinstance(values, np.ndarray):
        return values.astype(float)
    return np.array([each if is_number(each) else math.nan for each in values], float)


def _objects(values: Any) -> NDArray[np.object_]:
    return np.fromiter(values.tolist() if isinstance(values, np.ndarray) else values, object, len(values))


def _unwrapped(cell: Any) -> Any:
    """One of NumPy's scalars as Python's own. Any other cell stays what it is."""
    return plain_cell(cell) if isinstance(cell, np.generic) else cell


def _kind(cell: Any) -> type:
    if isinstance(cell, Decimal):
        return float
    if isinstance(cell, bool | np.bool_):
        return bool
    return float if is_number(cell) else str if isinstance(cell, str) else object


def _like(cell: Any, example: Any, number: float) -> Any:
    """A cell as a text, a boolean or a number, whichever the example is. `number` is the one that it gives."""
    if _kind(cell) is _kind(example) and _kind(cell) is not float:
        return cell
    if _kind(example) is str:
        return str(cell).removesuffix(".0") if _kind(cell) is float else str(cell)
    if _kind(example) is bool and fold(str(cell)) in ("true", "false"):
        return fold(str(cell)) == "true"
    if _kind(example) is not float or math.isnan(number):
        return cell
    if isinstance(example, Decimal):
        return cell if isinstance(cell, Decimal) else Decimal(repr(number))
    if isinstance(example, int) and float(number).is_integer():
        return cell if isinstance(cell, int) else int(number)
    return float(number)


def _within(interval: Interval, is_whole: bool) -> float:
    low, high = interval.low, interval.high
    if math.isinf(low) or math.isinf(high):
        middle = 0.0 if math.isinf(low) and math.isinf(high) else high - 1 if math.isinf(low) else low + 1
    else:
        middle = (low + high) / 2
    whole = math.floor(middle)
    return float(whole) if is_whole and (low < whole or (low == whole and interval.holds_low)) else middle
