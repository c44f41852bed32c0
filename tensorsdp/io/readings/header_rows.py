"""Telling the rows of a header from rows of data, by the cells below them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from tensorsdp.errors import ReadingError, Remedy
from tensorsdp.model.states import BLANK_MARKS
from tensorsdp.text import quote

Row = Sequence[str]
"""Its cells as texts, with no blanks around them. It may be shorter than others."""

LOOKED_AT = 100
"""So many rows under a header are enough to tell what its columns hold."""
WIDEST = 200
"""And so many columns are enough to tell what a row is."""
_MOST_HEADER_ROWS = 5
_ENOUGH_TO_REPEAT = 20  # In so many rows, a column of a few categories has shown nearly all of them twice.

# The marks of Qualtrics and SurveyMonkey.
_IMPORT_ID = '{"ImportId":'
_RESPONSES = ("Response", "Open-Ended Response")
_WORD = re.compile(r"[^\W\d_]{2}")
_STARTS_AS_NUMBER = re.compile(r"[-+−<>≤≥=$€£(\[. ]*\d")


def has_signature(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has a cell that only a survey's header has, and that the rows below do not have."""
    # A trial's outcome may be Response too. But SurveyMonkey's row has nothing under the respondent's id.
    responses = _RESPONSES if row and row[0] in ("", *_RESPONSES) else ()
    marks = ((at, cell) for at, cell in enumerate(row) if cell in responses or cell.startswith(_IMPORT_ID))
    return any(cell not in _column(below, at) for at, cell in marks)


def signs(row: Row, below: Sequence[Row]) -> tuple[int, int]:
    """How many of a row's cells are like names, and how many are like the data below them."""
    found = Counter(_sign(cell, _column(below, at)) for at, cell in enumerate(row))
    return found["name"], found["data"]


def _sign(cell: str, below: list[str]) -> Literal["name", "data", "neither"]:
    is_no_unit = cell == "-" and cell not in below  # As a row of units has it.
    if _is_blank(cell) and not is_no_unit:
        return "neither"
    if cell in below:
        return "data"
    column = [each for each in below if not _is_blank(each)]
    if len(column) < 2:
        return "neither"
    if sum(bool(_STARTS_AS_NUMBER.match(each)) for each in column) >= 0.9 * len(column):
        is_label = _WORD.search(cell) and not any(map(_WORD.search, column))  # Such as 1. Sleep, or 1/min.
        return "data" if _STARTS_AS_NUMBER.match(cell) and not is_label else "name"
    has_few_texts = len(column) >= _ENOUGH_TO_REPEAT and len(set(column)) <= len(column) / 4
    return "name" if has_few_texts else "neither"


def count_more_header(rows: Sequence[Row]) -> int:
    """How many of the first rows under a header are plainly more of it: questions, codes or units."""
    count = 0
    for at, row in enumerate(rows[: _MOST_HEADER_ROWS - 1]):
        below = rows[max(at + 1, min(_MOST_HEADER_ROWS - 1, len(rows) - 2)) :]
        if has_signature(row, below) or (at == count and _is_plainly_header(row, below, is_first=at == 0)):
            count = at + 1
    return count


def _is_plainly_header(row: Row, below: Sequence[Row], is_first: bool) -> bool:
    names, data = signs(row, below)
    # One odd cell is more likely a bad cell, unless the row also lacks what every other row starts with.
    lacks_first = bool(row) and not row[0] and all(_column(below, 0))
    return not data and names >= (2 if is_first and not lacks_first else 1)


def more_header(rows: Sequence[Row], count: int, known: int, in_memory: bool = False) -> ReadingError:
    """The error for the `count` first of some rows, under a header that is taken to have `known` rows."""
    cell = next((cell for row in rows[:count] for cell in reversed(row) if cell), "")
    which = "row 1 holds" if count == 1 else f"rows 1 to {count} hold"
    way = "read the file with read_readings and {}" if in_memory else "pass {}"
    return ReadingError(
        f"{which} more of the header, such as {quote(cell)}, and no readings",
        Remedy(way, "header_rows", known + count),
        Remedy("name such a cell with {} if it stands for a gap", "missing"),
        Remedy("move such a row down if it is a reading"),
    )


def _column(rows: Sequence[Row], at: int) -> list[str]:
    return [row[at] if at < len(row) else "" for row in rows]


def _is_blank(cell: str) -> bool:
    return cell in (".", "-", "<NA>", "NaT") or cell.lower() in BLANK_MARKS
