"""What a cell of the readings means: a state by its name or its title, a gap, a number, or a range of numbers."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import is_number
from tensorsdp.model.bins import Bins, Interval, interval_in, overrule
from tensorsdp.model.notation import PLAIN, Notation, number_in
from tensorsdp.model.states import BLANK, INVALID, matching_states, plain_cell
from tensorsdp.text import fold, listing, quote, unknown

GapCodes = tuple[str | float, ...] | None
"""The cells that `missing` names. None says nothing, whereas an empty tuple says that there are none."""

_ONE_SIDED = re.compile(r"\s*([<>≤≥])(=?)(.*)")
# What loggers and forms write where they have no number, with either sign.
_USUAL_GAP_CODES = (999, 999.25, 999.9, 999.99, 9999, 9999.9, 9999.99, 32767, 32768, 99999, 999999, 9999999)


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


def check_missing(missing: Any) -> GapCodes:
    """From one gap code, or a list of them."""
    if missing is None:
        return None
    is_list = (
        isinstance(missing, Iterable)
        and not isinstance(missing, str | bytes)
        and not hasattr(missing, "keys")
    )
    codes = list(missing) if is_list else [missing]
    for code in codes:
        if not isinstance(code, str) and not is_number(code):
            raise QueryError(
                f"missing: {quote(code)} is no gap code; give numbers or texts, as in missing=[-999]"
            )
    numbers = [number_in(str(code)) for code in codes]
    return tuple(
        fold(code) if number is None else number for code, number in zip(codes, numbers, strict=True)
    )


@dataclass(frozen=True)
class CellMeanings:
    """For one variable. A cell that names a state is that state, always."""

    states: tuple[str, ...]
    labels: Labels = Labels()  # noqa: RUF009
    titles: bool = True
    notation: Notation = PLAIN
    missing: GapCodes = None

    def matches(self, cell: Any) -> list[int]:
        """The positions of the states that a cell may mean, or `[BLANK]`. It is valid if there is just one."""
        named = matching_states(cell, self.states, self.notation)
        if named and named != [BLANK]:
            return named
        if self.is_gap_code(cell):
            return [BLANK]
        titled = self._titled(cell) if self.titles else []
        return list(dict.fromkeys(titled + self._measured(cell))) or named

    def number(self, cell: Any) -> float:
        """The number that a cell gives; NaN for a range, or anything else."""
        given = self._percent(cell) or self._quantity(cell, self.notation)
        return math.nan if given is None or isinstance(given, Interval) else float(given)

    def is_gap_code(self, cell: Any) -> bool:
        if not self.missing:
            return False
        cell = plain_cell(cell)
        return self._quantity(cell, self.notation) in self.missing or fold(str(cell)) in self.missing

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
        """The position of the state whose bin holds a number; or `BLANK`, or `INVALID`."""
        assert self.labels.bins is not None
        return self._unbinned[number] if number in self._unbinned else self.labels.bins.code(number)

    def codes(self, numbers: NDArray[np.floating[Any]]) -> NDArray[np.int32]:
        """As `code`, for an array."""
        assert self.labels.bins is not None
        return overrule(self.labels.bins.codes(numbers), numbers, self._unbinned)

    def complaint(self, cell: Any, variable: str) -> str:
        """The message for a cell that does not match exactly one state."""
        bins, shown, of = self.labels.bins, quote(cell), f"of {quote(variable)}"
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
        no_state, given = unknown(cell, f"a state {of}", self.states), self._quantity(cell, self.notation)
        notations = self._other_notations(cell)
        if bins is None and given is None and not notations:
            return no_state
        if bins is None:
            return (
                f"{no_state}. To read numbers, give it bins: network.with_bins({{{quote(variable)}: "
                "{state: (low, high), ...}}), or --bins FILE. To name a gap code, pass missing= or --missing"
            )
        if isinstance(given, Interval) and (met := bins.touched_by(given)[0]):
            names = listing(self.states[at] for at in met)
            return f"{shown} reaches into {names}, but no one bin {of} holds it; give such a range as likelihoods"
        if isinstance(given, Interval):
            return f"{shown} is in no bin {of}. Its bins are {bins}"
        if given is not None:
            gap = f"If it stands for a gap, pass missing={given:.15g} or --missing={given:.15g}"
            if given in self._unbinned:
                return (
                    f"{shown} looks like a gap code, and only an open-ended bin {of} holds it. {gap}. "
                    "If it is a reading, give that bin an end, or pass missing=[] or --missing ''"
                )
            return f"{shown} is in no bin {of}. Its bins are {bins}. {gap}"
        if notations:
            return f"{shown} is {' or '.join(notations)}. Pass the option that fits, here or to read_readings"
        return f"{no_state}, or a number"

    @cached_property
    def _unbinned(self) -> dict[float, int]:
        """The numbers that do not go by their bin, each with its code.

        A bin with no end would take a gap code for a reading. So −999 and its like are bad cells there. A positive
        one must also lie far beyond the edges, since 999 is an ordinary reading of CO2.
        """
        bins, found = self.labels.bins, {}
        assert bins is not None
        for code in _USUAL_GAP_CODES if self.missing != () else ():
            if bins.is_in_open_end(-code):
                found[float(-code)] = INVALID
            if bins.is_in_open_end(code) and bins.is_far(code):
                found[float(code)] = INVALID
        found |= {code: BLANK for code in self.missing or () if isinstance(code, float) and code == code}
        return {number: code for number, code in found.items() if not matching_states(number, self.states)}

    def _titled(self, cell: Any) -> list[int]:
        titles, cell = self.labels.state_titles, plain_cell(cell)
        if not titles or not isinstance(cell, str | int | float) or cell == "":
            return []
        exact = [at for at, title in enumerate(titles) if title == str(cell)]
        return exact or [at for at, title in enumerate(titles) if title and fold(title) == fold(str(cell))]

    def _measured(self, cell: Any) -> list[int]:
        bins = self.labels.bins
        if bins is None:
            return []
        if (percent := self._percent(cell)) is not None:
            # 97% is 97 or 0.97. Only bins that end at 1 tell which.
            code = bins.code(float(f"{percent / 100:.15g}"))
            is_share = bins.largest_edge <= 1 and bins.code(percent) == INVALID
            return [code] if code != INVALID and (is_share or code == bins.code(percent)) else []
        if (given := self._quantity(cell, self.notation)) is None:
            return []
        if isinstance(given, Interval):
            met, held = bins.touched_by(given)
            return met if held else []
        code = int(self.codes(np.array([cell]))[0]) if isinstance(cell, np.floating) else self.code(given)
        return [] if code == INVALID else [code]

    def _percent(self, cell: Any) -> float | None:
        is_percent = isinstance(cell, str) and cell.rstrip().endswith("%")
        return self.notation.number(cell.rstrip()[:-1]) if is_percent else None

    def _other_notations(self, cell: Any) -> list[str]:
        """What the cell would be under each option that makes it a number."""
        options = {
            "--decimal ,": Notation(","),
            "--decimal .": Notation("."),
            "--thousands ,": Notation(".", ","),
            "--thousands .": Notation(",", "."),
            "--thousands ' '": Notation(self.notation.decimal, " "),
            '--thousands "\'"': Notation(self.notation.decimal, "'"),
        }
        found: dict[str, str] = {}
        for option, notation in options.items():
            if (given := self._quantity(cell, notation)) is not None:
                found.setdefault(str(given).removesuffix(".0"), option)
        return [f"{given} (with {option})" for given, option in found.items()]

    @staticmethod
    def _quantity(cell: Any, notation: Notation) -> float | Interval | None:
        """The number or the range that a cell gives."""
        cell = plain_cell(cell)
        if not isinstance(cell, str):
            return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else None
        if (found := _ONE_SIDED.fullmatch(cell)) is None:
            return interval_in(cell) or notation.number(cell)
        if (end := notation.number(found[3])) is None or math.isnan(end):
            return None
        held = bool(found[2]) or found[1] in "≤≥"
        return (
            Interval(-math.inf, end, True, held) if found[1] in "<≤" else Interval(end, math.inf, held, True)
        )
