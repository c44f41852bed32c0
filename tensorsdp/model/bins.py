"""Bins: an interval of numbers for each state of a variable."""

import itertools
import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.errors import NetworkError
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import is_number
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK, INVALID
from tensorsdp.text import listing, quote, unknown

_NUMBER = r"[-+−]?(?:inf(?:inity)?|∞|(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)"
# Weka divides the ends by a hyphen, and puts quotes around the whole.
_BRACKETS = re.compile(rf"[\s'\\]*([\[(\]])\s*({_NUMBER})\s*[,;-]\s*({_NUMBER})\s*([\])\[])[\s'\\]*", re.I)
_FEW_CUTS = 32  # With no more, comparing every number with each is quicker than a binary search.
_FAR = 20  # A number that is this many times the largest edge is hardly a reading.
_LARGEST_TWIN = (
    2**24
)  # From here on, the float32 that is nearest to an edge may be a whole number of its own.


class Interval(NamedTuple):
    """The numbers from `low` to `high`, with or without each end."""

    low: float
    high: float
    holds_low: bool
    holds_high: bool

    def __str__(self) -> str:
        low, high = (repr(end).removesuffix(".0") for end in (self.low, self.high))
        return f"{'(['[self.holds_low]}{low}, {high}{')]'[self.holds_high]}"

    def at_its_end(self) -> float:
        """For a limit such as <0.5, the number just within it. NaN for a range with two ends, or with none."""
        if math.isinf(self.low) == math.isinf(self.high):
            return math.nan
        end, inward = (self.high, -math.inf) if math.isinf(self.low) else (self.low, math.inf)
        return end if self.holds_low and self.holds_high else math.nextafter(end, inward)

    # The two ends in a form that sorts: an end that is not held lies just inside its number.

    @property
    def _first(self) -> tuple[float, int]:
        return self.low, int(not self.holds_low)

    @property
    def _last(self) -> tuple[float, int]:
        return self.high, -int(not self.holds_high)

    @property
    def _is_empty(self) -> bool:
        return self._first > self._last


def interval_in(text: str) -> Interval | None:
    """The interval that a text gives in bracket notation, or None.

    >>> print(interval_in("[60;100["), interval_in("'(-inf--2.42]'"), interval_in("<5"))
    [60, 100) (-inf, -2.42] None
    """
    if (found := _BRACKETS.fullmatch(text)) is None:
        return None
    low, high = number_in(found[2]), number_in(found[3])
    assert low is not None and high is not None
    return Interval(low, high, found[1] == "[", found[4] == "]")


class Bins:
    """An interval for each state, in the states' order. None overlaps another. Make one with `check_bins`.

    The float32 that is nearest to an edge counts as on that edge, also once it has been widened to a float64.
    So 0.7 is on the edge 0.7 whatever type it has passed through. With `exact`, numbers are compared as they
    are instead, as scikit-learn compares them.
    """

    def __init__(self, intervals: Sequence[Interval], exact: bool = False) -> None:
        self.intervals = tuple(intervals)
        self.exact = exact
        filled = [at for at, interval in enumerate(intervals) if not interval._is_empty]
        self._order = sorted(filled, key=lambda at: intervals[at]._first)
        self._edges = {end for interval in intervals for end in interval[:2] if math.isfinite(end)}
        self.largest_edge = max(map(abs, self._edges), default=0.0)
        self._tables: dict[Any, tuple[NDArray[Any], NDArray[np.int32]]] = {}

    def code(self, number: float) -> int:
        """The position of the state that holds a number; `BLANK` for NaN, and `INVALID` outside every bin."""
        return self._twins[number] if number in self._twins else self._exact_code(number)

    def codes(self, numbers: NDArray[np.floating[Any]]) -> NDArray[np.int32]:
        """As `code`, for an array."""
        if numbers.dtype.itemsize < 8 and not self.exact:
            return self._cut(numbers)
        numbers = numbers.astype(float, copy=False)
        if not self._twins or not len(numbers):
            return self._cut(numbers)
        least = float(np.fmin.reduce(numbers))
        most = float(np.fmax.reduce(numbers))
        return overrule(self._cut(numbers), numbers, self._twins, least, most)

    def is_in_open_end(self, number: float) -> bool:
        """Whether the bin that holds a number goes on for ever on that number's side of 0."""
        code = self.code(number)
        return code >= 0 and math.isinf(self.intervals[code].low if number < 0 else self.intervals[code].high)

    def is_far(self, number: float) -> bool:
        """Whether a number is far larger than every edge."""
        return abs(number) > _FAR * self.largest_edge

    def _exact_code(self, number: float) -> int:
        cuts, codes = self._lists
        return BLANK if number != number else codes[bisect_right(cuts, number)]

    @cached_property
    def _twins(self) -> dict[float, int]:
        """Each float32 that is nearest to an edge but lies in another bin, with the edge's own code."""
        edges = [edge for edge in self._edges if abs(edge) < _LARGEST_TWIN and not self.exact]
        twins = {float(np.float32(edge)): self._exact_code(edge) for edge in sorted(edges)}
        return {
            twin: code
            for twin, code in twins.items()
            if twin not in self._edges and code != self._exact_code(twin)
        }

    def _cut(self, numbers: NDArray[np.floating[Any]]) -> NDArray[np.int32]:
        """The codes by edges that are rounded to the numbers' type."""
        cuts, codes = self._table(numbers.dtype)
        if len(cuts) > _FEW_CUTS:
            return np.where(
                np.isnan(numbers), np.int32(BLANK), codes.take(cuts.searchsorted(numbers, "right"))
            )
        places = (numbers == numbers).view(np.uint8)
        for cut in cuts:
            places += (numbers >= cut).view(np.uint8)
        return np.append(np.int32(BLANK), codes).take(places)

    def touched_by(self, given: Interval) -> tuple[list[int], bool]:
        """The states whose bins meet a range, and whether one holds all of it that is within the bins' reach."""
        first = max(given._first, self.intervals[self._order[0]]._first)
        last = min(given._last, self.intervals[self._order[-1]]._last)
        met = [
            at
            for at in self._order
            if max(first, self.intervals[at]._first) <= min(last, self.intervals[at]._last)
        ]
        return met, any(self.intervals[at]._first <= first and last <= self.intervals[at]._last for at in met)

    def __str__(self) -> str:
        return listing(str(self.intervals[at]) for at in self._order).replace("'", "")

    @cached_property
    def _lists(self) -> tuple[list[float], list[int]]:
        cuts, codes = self._table(np.dtype(float))
        return cuts.tolist(), codes.tolist()

    def _table(self, kind: Any) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """Rising cuts, and the code of a number that reaches just so many of them."""
        if kind not in self._tables:
            low, high, holds_low, holds_high = np.array([self.intervals[at] for at in self._order]).T
            with np.errstate(over="ignore", under="ignore"):
                ends = np.column_stack([low, high]).astype(kind)
                beyond = np.column_stack([holds_low == 0, holds_high == 1])
                cuts = np.where(beyond, np.nextafter(ends, kind.type(np.inf)), ends).ravel()
            codes = np.column_stack([self._order, [INVALID] * len(low)]).ravel()
            if high[-1] == np.inf and holds_high[-1]:
                cuts = cuts[:-1]
                codes = codes[:-1]
            cuts = np.maximum.accumulate(cuts)
            kept = np.append(cuts[:-1] != cuts[1:], True)
            self._tables[kind] = cuts[kept], np.append(INVALID, codes[kept]).astype(np.int32)
        return self._tables[kind]


def overrule(
    codes: NDArray[np.int32], numbers: NDArray[Any], others: Mapping[float, int], low: float, high: float
) -> NDArray[np.int32]:
    """Give the numbers that are keys of `others` those codes instead, in place. They run from `low` to `high`."""
    for number, code in others.items():
        # Most lie outside the numbers' range. The slack is for numbers with fewer digits than a float64.
        if low - abs(number) / 100 <= number <= high + abs(number) / 100:
            with np.errstate(over="ignore"):
                codes[numbers == number] = code
    return codes


def check_bins(given: Any, states: Sequence[str], where: str, exact: bool = False) -> Bins:
    """From n + 1 rising edges, or from `{state: interval}` with each interval a pair or an `Interval`."""
    pairs = _by_state(given, states, where) if isinstance(given, Mapping) else _by_edges(given, states, where)
    ends = [
        _ends(each, f"{where}: the bin of {quote(state)}") for state, each in zip(states, pairs, strict=True)
    ]
    highest = max(high for _, high in ends)
    points = {low for low, high in ends if low == high}
    intervals = []
    for each, (low, high) in zip(pairs, ends, strict=True):
        holds = (
            (each.holds_low, each.holds_high)
            if isinstance(each, Interval)
            else (True, high in (low, highest))
        )
        if low < high:  # A point wins over its neighbours.
            holds = (holds[0] and low not in points, holds[1] and high not in points)
        intervals.append(Interval(low, high, bool(holds[0]), bool(holds[1])))
    # Netica and GeNIe allow a point to be given twice. The second state is then one that no number reads.
    for state, interval in zip(states, intervals, strict=True):
        if interval._is_empty and Interval(interval.low, interval.high, True, True) not in intervals:
            raise NetworkError(f"{where}: the bin of {quote(state)}, {interval}, holds no number")
    bins = Bins(intervals, exact)
    for one, other in itertools.pairwise(bins._order):
        if intervals[one]._last >= intervals[other]._first:
            raise NetworkError(
                f"{where}: the bins of {quote(states[one])} and {quote(states[other])} overlap: "
                f"{intervals[one]} and {intervals[other]}"
            )
    for at, state in enumerate(states):
        if (number := number_in(state)) is not None and (other := bins.code(number)) not in (
            at,
            BLANK,
            INVALID,
        ):
            raise NetworkError(
                f"{where}: the state {quote(state)} is a number in the bin of {quote(states[other])}, "
                "so a cell with that number could mean either; rename the state"
            )
    return bins


def bins_in_names(states: Sequence[str]) -> Bins | None:
    """The bins of states that are all named in bracket notation, unless those overlap."""
    if not all(map(interval_in, states)):
        return None
    try:
        return check_bins({state: interval_in(state) for state in states}, states, "")
    except NetworkError:
        return None


def _by_state(given: Mapping[Any, Any], states: Sequence[str], where: str) -> list[Any]:
    for state in given.keys() - set(states):
        raise NetworkError(f"{where}: {unknown(state, 'one of its states', states)}")
    if missing := [state for state in states if state not in given]:
        raise NetworkError(f"{where}: there is no bin for {listing(missing)}; every state needs one")
    return [given[state] for state in states]


def _by_edges(given: Any, states: Sequence[str], where: str) -> list[Any]:
    edges = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes | set) else []
    if len(edges) != len(states) + 1:
        raise NetworkError(
            f"{where}: its {len(states)} states need {len(states) + 1} rising edges, or "
            f"{{state: (low, high)}}, not {quote(given)}"
        )
    return list(itertools.pairwise(edges))


def _ends(interval: Any, where: str) -> tuple[float, float]:
    ends = interval[:2] if isinstance(interval, Interval) else interval
    ends = tuple(ends) if isinstance(ends, tuple | list | np.ndarray) else ()
    if len(ends) != 2 or not all(is_number(end) and not math.isnan(end) for end in ends):
        raise NetworkError(f"{where} is {quote(interval)}, but must be two numbers, (low, high)")
    if ends[0] > ends[1]:
        raise NetworkError(f"{where} runs from {quote(ends[0])} down to {quote(ends[1])}; edges must rise")
    return float(ends[0]), float(ends[1])
