"""Gap codes: the cells that stand for "no value". Users name them, and some are too usual to be taken for readings."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import QueryError
from tensorsdp.model.arguments import is_number, matching_names
from tensorsdp.model.notation import number_in
from tensorsdp.text import fold, quote

GapCodes = tuple[str | float, ...] | None
"""The gap codes of one column. None says nothing, whereas an empty tuple says that there are none."""

_OF_LOGGERS = (999, 999.25, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999)
_OF_RASTERS = (32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 1e20, 1e30)
_AS_FLOAT32 = [form(np.float32(each)) for each in _OF_RASTERS for form in (float, str)]
USUAL_MARKS = frozenset(map(float, (*_OF_LOGGERS, *_OF_RASTERS, *_AS_FLOAT32)))
"""What loggers, forms and rasters write where they have no number, with either sign."""
VAST = 9.9e36
"""Any finite number this large is such a mark too: netCDF's 9.97e36, or the largest float, however it was rounded."""

SURVEY_CODES = frozenset(
    float(code)
    for digits in range(1, 10)
    for code in ("7" * digits, *("9" * (digits - 1) + last for last in "789"))
)
"""7, 8 and 9; 77 and 97 to 99; 777 and 997 to 999; and so on."""
HIGHEST_NEGATIVE_CODE = -7
_HIGHEST_ANSWER, _LEAST_STEP = 5, 4

_ERROR_MARK = re.compile(r"\.|#(NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|CALC!)|=[A-Z(].*", re.I)


@dataclass(frozen=True)
class Missing:
    """The keyword `missing`, once it is checked."""

    everywhere: GapCodes = None
    by_column: Mapping[str, tuple[str | float, ...]] = field(default_factory=dict)

    def of(self, column: str) -> GapCodes:
        return self.by_column.get(column, self.everywhere)


def check_missing(missing: Any, columns: Collection[str]) -> Missing:
    """From one gap code, a list of them, or `{column or glob: either}`.

    A column gets the codes of every key that matches it, unless one of those says that it has none.

    >>> check_missing({"*": -999, "Q*": [7, 9], "age": []}, ["Q1", "age"]).by_column
    {'Q1': (-999.0, 7.0, 9.0), 'age': ()}
    """
    if not isinstance(missing, Mapping):
        return Missing(None if missing is None else _check_codes(missing))
    by_column: dict[str, tuple[str | float, ...]] = {}
    for key, given in missing.items():
        codes = _check_codes(given)
        for column in matching_names("missing", key, columns):
            has_none = not codes or by_column.get(column) == ()
            by_column[column] = () if has_none else joined(by_column.get(column), codes) or ()
    return Missing(None, by_column)


def _check_codes(given: Any) -> tuple[str | float, ...]:
    is_list = (
        isinstance(given, Iterable) and not isinstance(given, str | bytes) and not hasattr(given, "keys")
    )
    codes: list[str | float] = []
    for code in given if is_list else [given]:
        if not isinstance(code, str) and not is_number(code):
            raise QueryError(
                f"missing: {quote(code)} is no gap code; give numbers or texts, as in missing=[-999], "
                'or give them by column, as in missing={"Q*": [7, 9]}'
            )
        number = number_in(str(code))
        codes.append(fold(code) if number is None else number)
    return tuple(codes)


def joined(first: GapCodes, second: GapCodes) -> GapCodes:
    """The codes of both."""
    if first is None and second is None:
        return None
    return tuple(dict.fromkeys((*(first or ()), *(second or ()))))


def is_error_mark(text: str) -> bool:
    """Whether a text is what a program writes in place of a value: Stata's dot, or a spreadsheet's error or formula."""
    return _ERROR_MARK.fullmatch(text.strip()) is not None


def is_usual_mark(number: float) -> bool:
    return abs(number) in USUAL_MARKS or VAST <= abs(number) <= sys.float_info.max


def is_code(number: float, low: float, high: float) -> bool:
    """Whether a number looks like a gap code, beside others that run from `low` to `high`.

    >>> is_code(9, 1, 5), is_code(8, 1, 5), is_code(99, 0, 40), is_code(99, 18, 90), is_code(-999, -5, 30)
    (True, False, True, False, True)
    """
    if number < 0:
        return is_usual_mark(number) and number < 2 * min(low, 0)
    if number in (7, 8, 9):
        return low >= 0 and high <= _HIGHEST_ANSWER and number >= high + _LEAST_STEP
    return (number in SURVEY_CODES or is_usual_mark(number)) and number > 2 * high


def is_negative_code(negatives: Mapping[float, int]) -> bool:
    """From how often each negative number occurs: whether there is just one, which is whole, low and repeated."""
    if len(negatives) != 1:
        return False
    ((number, count),) = negatives.items()
    return number <= HIGHEST_NEGATIVE_CODE and number.is_integer() and count > 1


def codes_among(numbers: Floats, counts: Ints) -> list[float]:
    """Those of a column's distinct, finite and rising numbers that look like gap codes. `counts` are their rows."""
    values: list[float] = numbers.tolist()
    start, stop = 0, len(values)  # The others lie between these.
    while stop - start > 1 and values[start] < 0:
        is_only_negative = values[start + 1] >= 0 and is_negative_code({values[start]: counts[start]})
        if not is_only_negative and not is_code(values[start], values[start + 1], values[-1]):
            break
        start += 1
    # Codes come in runs, such as 97, 98 and 99, so each is held against the values below its whole run.
    for at in reversed(range(start + 1, len(values))):
        if values[at] not in SURVEY_CODES and not is_usual_mark(values[at]):
            break
        is_second_of_two = values[at] <= 9 and len(values) - start == 2  # As in a trial of the doses 1 and 8.
        if values[at] > 0 and not is_second_of_two and is_code(values[at], values[start], values[at - 1]):
            stop = at
    return values[:start] + values[stop:]
