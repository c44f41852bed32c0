"""What each column of a table holds: states, numbers, nothing to learn from, or something that must be left out."""

import datetime
import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import ReadingError, Remedy
from tensorsdp.io.readings.columns import as_arrow_or_list, made_by
from tensorsdp.model.cells import CellMeanings, GapCodes
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK, matching_states, plain_cell
from tensorsdp.text import fold, quote

MOST_CATEGORIES = 100
FEW_NUMBERS = 10
"""A column of at most so many different whole numbers gets a state for each."""

_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?, \d{4}",
    re.I,
)
_ID_NAME = re.compile(r"(^|[^A-Za-z])(id|ID|Id)$|[a-z](ID|Id)$|^(id|ID)[^A-Za-z]|^Unnamed: \d+$")
_PADDED = re.compile(r"0\d+")  # Such as 007, which is a name.
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


@dataclass(frozen=True)
class Column:
    """It has `states` and `codes`, or else `numbers`."""

    name: str
    states: tuple[str, ...] = ()
    codes: Ints | None = None
    """Each row's position among the states, or `BLANK`."""
    numbers: Floats | None = None
    """With NaN for a gap."""

    @property
    def varies(self) -> bool:
        if self.numbers is None:
            return len(self.states) > 1
        return bool(np.fmin.reduce(self.numbers) < np.fmax.reduce(self.numbers))


def read_column(
    name: str, cells: Any, missing: GapCodes, needs_bins: bool = False, trusted: bool = False
) -> Column:
    """A `trusted` column is known to be a feature or a label, so it is not refused for looking like an id."""
    values, places, is_categorical = _distinct(cells)
    if isinstance(values, np.ndarray):
        numbers = np.where(
            np.isin(values, [each for each in missing or () if isinstance(each, float)]), np.nan, values
        )
        return _of_numbers(name, numbers, places, needs_bins, trusted)
    meanings = CellMeanings((), missing=missing)
    values = [
        None if matching_states(each, ()) == [BLANK] or meanings.is_gap_code(each) else plain_cell(each)
        for each in values
    ]
    present = [each for each in values if each is not None]
    if present and all(
        isinstance(each, _TIMES) or (isinstance(each, str) and _DATE.match(each.strip())) for each in present
    ):
        raise _unfit(name, f"looks like dates or times, such as {quote(str(present[0]))}")
    numbers = np.array([_number(each) for each in values])
    others = [
        each for each, number in zip(values, numbers, strict=True) if each is not None and math.isnan(number)
    ]
    if present and not others and (needs_bins or not is_categorical):
        return _of_numbers(name, numbers, places, needs_bins, trusted)
    if others and not is_categorical:
        _check_one_kind(name, values, numbers, places, others, needs_bins)
    return _of_names(name, values, places, trusted)


def _distinct(cells: Any) -> tuple[Any, Ints, bool]:
    """The distinct cells, as an array if they are typed numbers; each row's place; and whether they are categories."""
    if made_by("pandas", cells) and hasattr(cells, "categories"):
        used, places = np.unique(cells.codes, return_inverse=True)
        return [None if code < 0 else cells.categories[code] for code in used], places, True
    if not (isinstance(cells, np.ndarray) and not np.ma.isMaskedArray(cells) and cells.dtype.kind in "fiu"):
        cells = as_arrow_or_list(cells)
        if not made_by("pyarrow", cells):
            known: dict[Any, tuple[int, Any]] = {}
            # To a dict, True and 1 are one key, and no NaN is the same as another.
            keys = ((each if type(each) is str else (type(each), repr(each)), each) for each in cells)
            places = np.fromiter(
                (known.setdefault(key, (len(known), each))[0] for key, each in keys), np.intp, len(cells)
            )
            return [each for _, each in known.values()], places, False
        import pyarrow as pa

        if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
            return _distinct_in_arrow(cells)
        cells = cells.to_numpy(zero_copy_only=False)
    values, places = np.unique(cells, return_inverse=True)
    return values.astype(float), places, False


def _distinct_in_arrow(cells: Any) -> tuple[list[Any], Ints, bool]:
    import pyarrow as pa

    if is_categorical := pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
        return _distinct(cells.to_pylist())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), is_categorical


def _number(cell: Any) -> float:
    if isinstance(cell, str):
        found = None if _PADDED.fullmatch(cell.strip()) else number_in(cell)
        return math.nan if found is None else found
    return float(cell) if isinstance(cell, int | float) and not isinstance(cell, bool) else math.nan


def _check_one_kind(
    name: str, values: list[Any], numbers: Floats, places: Ints, others: list[Any], needs_bins: bool
) -> None:
    """Texts such as 0, 1 and 2+ are categories. Many numbers beside a text are a mistake, as are typed ones."""
    found = numbers[~np.isnan(numbers)]
    is_typed = any(
        not isinstance(each, str) for each, number in zip(values, numbers, strict=True) if number == number
    )
    odd = next((each for each in others if not isinstance(each, str | bool)), others[0])
    if all(isinstance(each, str) and re.fullmatch(r"-?[\d.]+(,[\d.]+)+", each.strip()) for each in others):
        raise ReadingError(
            f"the column {quote(name)} has numbers with commas, such as {quote(odd)}; "
            "read it with --decimal , or --thousands ,"
        )
    if (
        needs_bins
        or is_typed
        or len(found) > FEW_NUMBERS
        or (found % 1).any()
        or not isinstance(odd, str | bool)
    ):
        row = next(at for at, place in enumerate(places.tolist()) if values[place] is odd) + 1
        beside = f"numbers such as {found[0]:g}" if len(found) else "other cells"
        raise ReadingError(
            f"the column {quote(name)} is of mixed types: it has {beside}, but {quote(odd)} in row {row}",
            Remedy("correct that cell"),
            Remedy("name it with {} if it stands for a gap", "missing"),
            Remedy("list the column under {}", "ignore"),
        )


def _of_numbers(name: str, values: Floats, places: Ints, needs_bins: bool, trusted: bool) -> Column:
    numbers, distinct = values[places], np.unique(values[~np.isnan(values)])
    is_whole = bool(np.isfinite(distinct).all() and not (distinct % 1).any())
    if needs_bins or not is_whole:
        return Column(name, numbers=numbers)
    if not trusted:
        _check_no_id(name, numbers[~np.isnan(numbers)], distinct)
    if len(distinct) > FEW_NUMBERS:
        return Column(name, numbers=numbers)
    codes = np.where(np.isnan(numbers), BLANK, np.searchsorted(distinct, numbers))
    return Column(name, tuple(str(int(each)) for each in distinct), codes)


def _check_no_id(name: str, numbers: Floats, distinct: Floats) -> None:
    """For whole numbers. Measurements may well be all different, but are then seldom in order or without gaps."""
    if len(distinct) <= FEW_NUMBERS:
        return
    is_a_count = (np.diff(numbers) > 0).all() or np.ptp(distinct) < 1.5 * len(distinct)
    if _ID_NAME.search(name) or (len(distinct) == len(numbers) and is_a_count):
        raise _unfit(
            name, "looks like an id", Remedy("give its edges under {} if it is a measurement", "bins")
        )
    days, months = distinct % 100, distinct // 100 % 100
    if (
        (distinct > 19e6) & (distinct < 21e6) & (days >= 1) & (days <= 31) & (months >= 1) & (months <= 12)
    ).all():
        raise _unfit(name, f"looks like dates, such as {distinct[0]:.0f}")


def _of_names(name: str, values: list[Any], places: Ints, trusted: bool) -> Column:
    """Cells that differ only in letter case or outer blanks are one state, under its commonest spelling."""
    counts, spellings = np.bincount(places, minlength=len(values)), Counter[str]()
    texts = [None if each is None else _spelt(each) for each in values]
    for text, count in zip(texts, counts.tolist(), strict=True):
        if text is not None:
            spellings[text] += count
    state_of = {fold(text): text for text, _ in reversed(spellings.most_common())}
    if not trusted and len(state_of) > max(FEW_NUMBERS, spellings.total() / 2):
        raise _unfit(name, f"looks like an id or free text: it has {len(state_of):,} different values")
    if len(state_of) > MOST_CATEGORIES:
        raise _unfit(
            name,
            f"has {len(state_of):,} categories, past the limit of {MOST_CATEGORIES}",
            Remedy("merge the rare ones"),
        )
    states = sorted(state_of.values(), key=lambda each: (number_in(each) is None, number_in(each) or 0, each))
    position = {fold(state): at for at, state in enumerate(states)}
    codes = np.array([BLANK if text is None else position[fold(text)] for text in texts], np.intp)
    return Column(name, tuple(states), codes[places])


def _spelt(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _unfit(name: str, why: str, *remedies: Remedy) -> ReadingError:
    return ReadingError(f"the column {quote(name)} {why}", Remedy("list it under {}", "ignore"), *remedies)
