"""What a cell of the readings means: a state by its name or its title, a gap, a number, or a range of numbers."""

import math
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.model.bins import Bins, Interval, interval_in, overrule
from tensorsdp.model.gaps import (
    HIGHEST_NEGATIVE_CODE,
    SURVEY_CODES,
    USUAL_MARKS,
    VAST,
    GapCodes,
    is_code,
    is_error_mark,
    is_usual_mark,
    joined,
)
from tensorsdp.model.learned import OTHER, LearnedColumn, LearnedTable, spelling
from tensorsdp.model.notation import PLAIN, Notation, number_in
from tensorsdp.model.states import (
    BLANK,
    INVALID,
    MOVED,
    NEGATIVE,
    OUTSIDE,
    STRANGE,
    is_unavailable,
    matching_states,
    plain_cell,
    unmarked,
)
from tensorsdp.text import exactly, fold, listing, quote, unknown

_ONE_SIDED = re.compile(r"\s*([<>≤≥])(=?)(.*)")
_MIDNIGHT = re.compile(r"[T ]00:00:00(\.0+)?$")
ROUND_OFF = 1e-6
"""A number this near to a whole one is that one."""


class Labels(NamedTuple):
    """What a variable may have beside its states and its table."""

    bins: Bins | None = None
    title: str = ""
    state_titles: tuple[str, ...] = ()
    """One for each state, or none at all. Any may be empty."""
    mixes: bool = False
    """Whether it is the root that `Network.mixture` adds."""
    no_table: bool = False
    """Whether its file gave it no table. It then has a uniform one, on which no answer may rest."""
    column: LearnedColumn | None = None
    """What `learn` made of its column."""
    table: LearnedTable | None = None
    """What `learn` remembers of the whole table. Only the variable `_group` has this."""

    def binned(self, states: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the variable's states that can have a bin."""
        return states[:-1] if self.column is not None and self.column.unanswered else states


@dataclass(frozen=True)
class CellMeanings:
    """For one variable. A cell that names a state is that state, always."""

    states: tuple[str, ...]
    labels: Labels = Labels()  # noqa: RUF009
    titles: bool = True
    notation: Notation = PLAIN
    missing: GapCodes = None
    """The gap codes that were named for these readings. Those that the network remembers count too."""

    def read(self, cell: Any) -> int:
        """The code of a cell: its state's position, with any marks; or `BLANK`, `INVALID` or `STRANGE`."""
        found = self.matches(cell)
        if self.labels.column is None:
            return found[0] if len(found) == 1 else INVALID
        if self.labels.bins is not None and not math.isnan(number := self.number(cell)):
            is_named = bool(matching_states(cell, self.states)) or self.is_gap_code(cell)
            is_in_doubt = self._percent(cell) is not None and self._hundred_percent(number) is None
            if not is_named and not is_in_doubt:
                numbers = np.array([cell if isinstance(cell, np.floating) else number])
                return int(self.codes(numbers)[0])
        return found[0] if len(found) == 1 else self._unseen(plain_cell(cell))

    def matches(self, cell: Any) -> list[int]:
        """The positions of the states that a cell may mean, or `[BLANK]`. It is valid if there is just one."""
        named = matching_states(cell, self.states, self.notation)
        if named and named != [BLANK]:
            return named
        if self.is_gap_code(cell):
            return [self._code_of_gap_codes]
        titled = self._titled(cell) if self.titles else []
        if not titled and is_unavailable(cell):
            return [self._code_of_gap_codes]
        return list(dict.fromkeys(titled + self._measured(cell))) or named

    def number(self, cell: Any) -> float:
        """The number that a cell gives; NaN for a range, or anything else."""
        given = self.quantity(cell)
        if given is None or isinstance(given, Interval):
            return math.nan
        return math.inf * (1 if given > 0 else -1) if abs(given) > sys.float_info.max else float(given)

    def quantity(self, cell: Any) -> float | Interval | None:
        """The number or the range that a cell gives."""
        if isinstance(cell, str) and cell.rstrip().endswith("%"):
            given = _quantity(cell.rstrip()[:-1], self.notation)
            return given if given is None or self._hundred_percent(given) != 1 else _as_share(given)
        return _quantity(cell, self.notation)

    def is_gap_code(self, cell: Any) -> bool:
        if not self.gap_codes:
            return False
        cell = plain_cell(cell)
        return _quantity(cell, self.notation) in self.gap_codes or fold(str(cell)) in self.gap_codes

    @cached_property
    def gap_codes(self) -> GapCodes:
        column = self.labels.column
        return self.missing if column is None else joined(column.missing, self.missing)

    def check_gap_codes(self, variable: str) -> None:
        """Refuse a gap code that is also a state, since the state would win in silence."""
        for state in self.states if self.missing else ():
            if self.is_gap_code(state):
                raise QueryError(
                    f"missing names {quote(state)} as a gap code, but that is a state of {quote(variable)}. If it "
                    "stands for a gap there, the network must be made without that state. Otherwise give the codes "
                    "by column, as in missing={\"Q*\": [7, 9]} or --missing 'Q*=7,Q*=9'"
                )

    @cached_property
    def numbers_go_by_bins(self) -> bool:
        """Whether a number can be given to `code` or `codes`, since it could mean nothing but its bin."""
        if self.labels.bins is None:
            return False
        names = self.labels.state_titles if self.titles else ()
        if self.notation.decimal == ",":
            names += self.states
        return all(self.notation.number(name) is None for name in names)

    def code(self, number: float) -> int:
        """The position of the state whose bin holds a number, with any marks; or one of the negative codes."""
        bins = self.labels.bins
        seen = self._seen
        assert bins is not None
        if number in self._unbinned:
            return self._unbinned[number]
        is_outside = abs(number) >= VAST or (seen is not None and not seen[0] <= number <= seen[1])
        if is_outside and abs(number) <= sys.float_info.max:  # A whole number may be too large for a float.
            return int(self.codes(np.array([number], float))[0])
        return bins.code(number)

    def codes(self, numbers: NDArray[np.floating[Any]]) -> NDArray[np.int32]:
        """As `code`, for an array."""
        assert self.labels.bins is not None
        codes = self.labels.bins.codes(numbers)
        if not len(numbers):
            return codes
        least = float(np.fmin.reduce(numbers))
        most = float(np.fmax.reduce(numbers))
        if self._seen is not None and (least < self._seen[0] or most > self._seen[1]):
            self._mark_outside(codes, numbers, *self._seen)
        unbinned = self._unbinned
        if max(-least, most) >= VAST:
            vast = np.unique(numbers[np.abs(numbers) >= np.float64(VAST)]).tolist()
            unbinned = {each: self._code_of_marks for each in vast if self._looks_like_a_gap(each)} | unbinned
        return overrule(codes, numbers, unbinned, least, most)

    def complaint(self, cell: Any, variable: str) -> str:
        """The message for a cell that does not match exactly one state."""
        bins = self.labels.bins
        shown = quote(cell)
        of = f"of {quote(variable)}"
        if self.read(cell) == STRANGE:
            return self._why_strange(cell, variable)
        if bins is not None and (percent := self._percent(cell)) is not None:
            return (
                f"{shown} could be {percent:g} or {percent / 100:g}, and no one bin {of} holds both. "
                f"Give plain numbers, in the unit of its bins: {bins}"
            )
        if len(found := self.matches(cell)) > 1:
            names = listing(self.states[at] for at in found)
            return f"{shown} could be any of the states {names} {of}; spell one exactly"
        if titled := self._titled(cell):
            return (
                f"{shown} is the title of the state {quote(self.states[titled[0]])} {of}, but titles are off"
            )
        if str(plain_cell(cell)).startswith("="):
            return f"{shown} is a formula that was never calculated; recalculate it in a spreadsheet, and save again"
        no_state = unknown(cell, f"a state {of}", self.states)
        given = self.quantity(cell)
        notations = other_notations(cell, self.notation)
        if bins is None and given is None and not notations:
            return no_state
        if bins is None and self.labels.column is None:
            return (
                f"{no_state}. To read numbers, give it bins: network.with_bins({{{quote(variable)}: "
                "{state: (low, high), ...}}), or --bins FILE. To name a gap code, pass missing= or --missing"
            )
        if bins is not None and isinstance(given, Interval) and (met := bins.touched_by(given)[0]):
            names = listing(self.states[at] for at in met)
            return f"{shown} reaches into {names}, but no one bin {of} holds it; give such a range as likelihoods"
        if isinstance(given, Interval):
            return f"{shown} is in no bin {of}. Its bins are {bins}"
        if given is not None:
            gap = f"If it stands for a gap, pass missing={exactly(given)} or --missing={exactly(given)}"
            if self._looks_like_a_gap(given):
                return (
                    f"{shown} looks like a gap code, and only an open-ended bin {of} holds it. {gap}. "
                    "If it is a reading, give that bin an end, or pass missing=[] or --missing ''"
                )
            return f"{shown} is in no bin {of}. Its bins are {bins}. {gap}"
        if notations:
            return f"{shown} is {' or '.join(notations)}. Pass the option that fits, here or to read_readings"
        return f"{no_state}, or a number"

    def _why_strange(self, cell: Any, variable: str) -> str:
        number = self.number(cell)
        if not self._looks_like_a_gap(number):
            return unknown(cell, f"a state of {quote(variable)}", self.states)
        assert self._seen is not None
        return looks_like_a_code([number], variable, *self._seen)

    def _unseen(self, cell: Any) -> int:
        """The code of a cell that is no gap, and names no one state of a learned variable."""
        column = self.labels.column
        assert column is not None
        is_unreadable = isinstance(cell, Collection) and (not isinstance(cell, str) or is_error_mark(cell))
        if column.kind == "measurements" or is_unreadable:
            return INVALID
        if isinstance(cell, bool) and column.kind == "whole numbers" and column.range == (0, 1):
            return int(cell)
        text = self.notation.plain(str(cell))
        for each in (text, _MIDNIGHT.sub("", text)):  # pandas and workbooks hold a date as its midnight.
            if len(found := self._spellings.get(spelling(each), [])) == 1:
                return found[0]
        if column.kind != "whole numbers":
            return self.states.index(OTHER) if column.has_other else STRANGE
        number = self.number(cell)
        if math.isnan(number):
            return (
                INVALID if self.quantity(cell) is None and other_notations(cell, self.notation) else STRANGE
            )
        if math.isinf(number) or abs(number - round(number)) > ROUND_OFF or self._looks_like_a_gap(number):
            return STRANGE
        wholes = list(map(int, self.labels.binned(self.states)))
        distance, nearest = min((abs(each - round(number)), at) for at, each in enumerate(wholes))
        return (
            nearest
            | (MOVED if distance else 0)
            | (0 if wholes[0] <= round(number) <= wholes[-1] else OUTSIDE)
        )

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for at, state in enumerate(self.states):
            found.setdefault(spelling(state), []).append(at)
        return found

    @cached_property
    def _seen(self) -> tuple[float, float] | None:
        return None if self.labels.column is None else self.labels.column.range

    @property
    def _code_of_gap_codes(self) -> int:
        """Where a gap is an answer, a gap code is that answer. Only a blank means "not yet asked"."""
        column = self.labels.column
        return len(self.states) - 1 if column is not None and column.unanswered else BLANK

    @cached_property
    def _has_no_gap_codes(self) -> bool:
        """Whether we were told so, now or when the network was learned. No number is then suspected."""
        return self.missing == () or (self.labels.column is not None and self.labels.column.missing == ())

    @property
    def _code_of_marks(self) -> int:
        return INVALID if self._seen is None else STRANGE

    def _looks_like_a_gap(self, number: float) -> bool:
        """Whether a number that nobody has named as a gap code is more likely one than a reading."""
        bins = self.labels.bins
        if self._has_no_gap_codes:
            return False
        if self._seen is not None:
            low, high = self._seen
            # `learn` waits for a negative code to be repeated. Some leave no doubt the first time.
            is_clear = bins is None or (-number in SURVEY_CODES and number < -9)
            return is_code(number, low, high) or (low >= 0 and number <= HIGHEST_NEGATIVE_CODE and is_clear)
        # Only a bin with no end would take such a number for a reading. A positive one must also lie far beyond
        # the edges, since 999 is an ordinary reading of CO2.
        in_open_end = bins is not None and is_usual_mark(number) and bins.is_in_open_end(number)
        return bins is not None and in_open_end and (-VAST < number < 0 or bins.is_far(number))

    def _mark_outside(self, codes: NDArray[np.int32], numbers: NDArray[Any], low: float, high: float) -> None:
        # A number that has passed through a float32 has moved a little.
        below = np.float64(low - ROUND_OFF * abs(low))
        above = np.float64(high + ROUND_OFF * abs(high))
        rows = np.flatnonzero((numbers < below) | (numbers > above))
        rows = rows[codes[rows] >= 0]
        codes[rows] |= OUTSIDE
        if low >= 0 and not self._has_no_gap_codes:
            outside = numbers[rows]
            codes[rows[(outside <= HIGHEST_NEGATIVE_CODE) & (outside == np.trunc(outside))]] |= NEGATIVE

    @cached_property
    def _unbinned(self) -> dict[float, int]:
        """The numbers that do not go by their bin, each with its code."""
        marks = [sign * each for each in USUAL_MARKS | SURVEY_CODES for sign in (-1, 1)]
        named = [code for code in self.gap_codes or () if isinstance(code, float) and code == code]
        found = {
            mark: self._code_of_marks for mark in marks if mark not in named and self._looks_like_a_gap(mark)
        }
        found |= dict.fromkeys(
            named, self._code_of_gap_codes
        )  # These come last, so that they win in a float32.
        states = set(map(number_in, self.states))
        return {number: code for number, code in found.items() if number not in states}

    def _titled(self, cell: Any) -> list[int]:
        titles = self.labels.state_titles
        cell = plain_cell(cell)
        if not titles or not isinstance(cell, str | int | float) or cell == "":
            return []
        exact = [at for at, title in enumerate(titles) if title == str(cell)]
        return exact or [at for at, title in enumerate(titles) if title and fold(title) == fold(str(cell))]

    def _measured(self, cell: Any) -> list[int]:
        bins = self.labels.bins
        if bins is None:
            return []
        if (percent := self._percent(cell)) is not None and self._hundred_percent(percent) is None:
            code = bins.code(percent)  # 97% is 97 or 0.97, so it needs a bin that holds both.
            return [code] if code != INVALID and code == bins.code(_as_share(percent)) else []
        if (given := self.quantity(cell)) is None:
            return []
        if isinstance(given, Interval):
            met, held = bins.touched_by(given)
            is_in_doubt = str(cell).rstrip().endswith("%") and self._hundred_percent(given) is None
            return met if held and not is_in_doubt else []
        code = int(self.codes(np.array([cell]))[0]) if isinstance(cell, np.floating) else self.code(given)
        return [] if code < BLANK else [int(unmarked(np.int32(code)))]

    def _percent(self, cell: Any) -> float | None:
        is_percent = isinstance(cell, str) and cell.rstrip().endswith("%")
        return self.notation.number(cell.rstrip()[:-1]) if is_percent else None

    def _hundred_percent(self, given: float | Interval) -> float | None:
        """The number that 100% stands for in this variable: 100 or 1. It is None if nothing tells which."""
        bins = self.labels.bins
        column = self.labels.column
        if column is not None and column.percent is not None:
            return column.percent
        if isinstance(given, Interval):
            return None
        if self._seen is not None:
            low, high = self._seen
            return 1 if max(-low, high) <= 1 else 100 if given / 100 < low <= given <= high else None
        return 1 if bins is not None and bins.largest_edge <= 1 and bins.code(given) == INVALID else None


def looks_like_a_code(numbers: Sequence[float], column: str, low: float, high: float) -> str:
    """The message for numbers that `is_code` holds to be gap codes, beside others from `low` to `high`."""
    shown = list(map(exactly, numbers))
    in_a_flag = re.sub(r"[,=:*?\[]", r"\\\g<0>", quote(column)[1:-1])
    return (
        f"{' and '.join(shown)} {'look like gap codes' if len(shown) > 1 else 'looks like a gap code'}, beside "
        f"numbers from {low:.6g} to {high:.6g}. If so, pass missing={{{quote(column)}: [{', '.join(shown)}]}} or "
        f"--missing '{in_a_flag}={':'.join(shown)}', where a glob may stand for several columns. "
        f"If the column has no gap codes, pass missing={{{quote(column)}: []}} or --missing '{in_a_flag}='"
    )


def other_notations(cell: Any, used: Notation) -> list[str]:
    """What a cell would be under each option that makes it a number."""
    options = {
        "--decimal ,": Notation(","),
        "--decimal .": Notation("."),
        "--thousands ,": Notation(".", ","),
        "--thousands .": Notation(",", "."),
        "--thousands ' '": Notation(used.decimal, " "),
        '--thousands "\'"': Notation(used.decimal, "'"),
    }
    found: dict[str, str] = {}
    for option, notation in options.items():
        if (given := _quantity(cell, notation)) is not None:
            found.setdefault(str(given).removesuffix(".0"), option)
    return [f"{given} (with {option})" for given, option in found.items()]


def _quantity(cell: Any, notation: Notation) -> float | Interval | None:
    cell = plain_cell(cell)
    if not isinstance(cell, str):
        return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else None
    if (found := _ONE_SIDED.fullmatch(cell)) is None:
        return interval_in(cell) or notation.number(cell)
    if (end := notation.number(found[3])) is None or math.isnan(end):
        return None
    held = bool(found[2]) or found[1] in "≤≥"
    return Interval(-math.inf, end, True, held) if found[1] in "<≤" else Interval(end, math.inf, held, True)


def _as_share(percent: Any) -> Any:
    """A number or a range, divided by 100 with no round-off."""
    if isinstance(percent, Interval):
        return percent._replace(low=_as_share(percent.low), high=_as_share(percent.high))
    return float(f"{percent / 100:.15g}")
