"""The columns that `learn` refuses, since a network would make something else of them than they are."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import ReadingError, Remedy
from tensorsdp.learning.cells import DistinctCells
from tensorsdp.model.cells import looks_like_a_code, other_notations
from tensorsdp.model.gaps import codes_among, is_error_mark
from tensorsdp.model.notation import PLAIN
from tensorsdp.text import quote

FEW = 10
"""So many different numbers get a state each, and so many categories are all kept."""

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?:[0-5]\d"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})(?!\d)",
    re.I,
)
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_ID_NAME = re.compile(r"(^|[^A-Za-z])(id|ID|Id)$|[a-z](ID|Id)$|^(id|ID)[^A-Za-z]|^Unnamed: \d+$|^row.?names$")
_UNITS_OF_ONE_LETTER = "mgslLhdytxAVWCFKNJUΩ"
_WITH_UNIT = re.compile(r"[-+−]?([$€£¥]?) ?[-+−]?\d[\d.,]* ?([^\d\s.,][^\d]{0,10}[23²³]?)?")
_NUMBERED = re.compile(r"\d+[A-Za-z]")  # Such as 136A.
_DASHES = ("-", "--", "---", "–", "—")
_TOO_UNLIKELY = 1e-4  # That so many measurements would all be different.
_LEAST_MATCHED = 10  # Fewer rows may well match the target by chance.

_IGNORE = Remedy("list it under {}", "ignore")


class Unfit(ReadingError):
    """The column holds ids, dates or the like, so it is to be ignored."""


def unfit(name: str, why: str, *remedies: Remedy) -> Unfit:
    return Unfit(f"the column {quote(name)} {why}", _IGNORE, *remedies)


def all_in_one(refusals: Mapping[str, ReadingError]) -> ReadingError:
    """A table often has an id, a name and a date. One error names all such columns, so that one retry is enough."""
    to_ignore = [name for name, error in refusals.items() if isinstance(error, Unfit)]
    others = [name for name in refusals if name not in to_ignore]
    first, *alike = to_ignore or others
    cause, *remedies = refusals[first].args
    if alike:
        cause += f" (also refused: {', '.join(map(quote, alike))})"
    if to_ignore and others:
        cause += f" (then {len(others):,} more will need another remedy)"
    return ReadingError(cause, *remedies)


def check_not_dates(cells: DistinctCells, also_as_text: bool) -> None:
    def is_date(cell: object) -> bool:
        return isinstance(cell, _TIMES) or (
            also_as_text and isinstance(cell, str) and bool(_DATE.match(cell.strip()))
        )

    texts = list(cells.texts.values())
    if texts and len(texts) == np.count_nonzero(~cells.is_gap) and all(map(is_date, texts)):
        why = f"looks like dates or times, such as {quote(str(texts[0]))}"
        raise unfit(cells.name, why, Remedy("declare its {} if they are categories", "states"))


def check_no_marks(cells: DistinctCells) -> None:
    """What a program writes in place of a value is never a state. A dash is such a mark only beside numbers."""
    texts = {at: cell.strip() for at, cell in cells.texts.items() if isinstance(cell, str)}
    for at, cell in texts.items():
        if is_error_mark(cell) or (cell in _DASHES and not np.isnan(cells.numbers).all()):
            raise ReadingError(
                f"{cells.where(at)}: {quote(cell)} stands in place of a value",
                Remedy("correct that cell"),
                Remedy("pass {} if it is a gap", "missing", cell),
            )


def check_no_codes(cells: DistinctCells, elsewhere: Collection[float]) -> None:
    """A code of other columns is one here too if it lies far below the rest, as -200 does among temperatures."""
    numbers, counts = cells.finite_numbers()
    codes = codes_among(numbers, counts)
    if not codes and len(numbers) > 1 and numbers[0] in elsewhere and numbers[0] < 2 * min(numbers[1], 0):
        codes = [float(numbers[0])]
    if codes:
        others = np.setdiff1d(numbers, codes)
        is_code = np.isin(cells.numbers, codes)
        first = cells.places[np.argmax(is_code[cells.places])]
        raise ReadingError(
            f"{cells.where(first)}: {looks_like_a_code(codes, cells.name, others[0], others[-1])}"
        )


def check_one_kind(cells: DistinctCells, needs_numbers: bool) -> None:
    """For a column with texts. Those such as 0, 1 and 2+ are categories, but a text among measurements is a mistake."""
    _check_not_numbers_in_disguise(cells)
    numbers = cells.finite_numbers()[0]
    texts = cells.texts
    are_labels = all(_NUMBERED.fullmatch(str(cell)) for cell in texts.values()) and not (numbers % 1).any()
    if are_labels and not needs_numbers and len(numbers) > max(FEW, cells.counts[~cells.is_gap].sum() / 2):
        why = (
            f"looks like an id: it has many different whole numbers, and {quote(next(iter(texts.values())))}"
        )
        raise unfit(cells.name, why, Remedy("correct that cell if it is a measurement"))
    odd = next((at for at, cell in texts.items() if not isinstance(cell, str | bool)), None)
    is_typed = any(not isinstance(cells.values[at], str) for at in np.flatnonzero(~np.isnan(cells.numbers)))
    # Many different texts with digits are codes, as of diagnoses: 250.01, V45 and E88.
    with_digits = sum(any(map(str.isdigit, str(cell))) for cell in texts.values())
    are_codes = with_digits > FEW or (len(texts) > FEW and len(texts) > len(numbers))
    has_measurements = (is_typed or len(numbers) > FEW or (numbers % 1).any()) and not are_codes
    if needs_numbers or has_measurements or odd is not None:
        at = next(iter(texts)) if odd is None else odd
        beside = f"numbers such as {numbers[0]:g}" if len(numbers) else "other cells"
        raise ReadingError(
            f"the column {quote(cells.name)} is of mixed types: it has {beside}, but {quote(texts[at])} in row "
            f"{np.argmax(cells.places == at) + 1}",
            Remedy("correct that cell"),
            Remedy("name it with {} if it stands for a gap", "missing"),
            Remedy("declare the column's {}", "states"),
            _IGNORE,
        )


def _check_not_numbers_in_disguise(cells: DistinctCells) -> None:
    """Numbers with a decimal comma, with grouped digits or with a unit would be learned as unrelated categories."""
    texts = [(at, cell.strip()) for at, cell in cells.texts.items() if isinstance(cell, str)][:1000]
    bare = [(at, cell) for at, cell in texts if re.fullmatch(r"[-+−<>≤≥= ]*\d[\d.,'’\s]*%?", cell)]
    notations = [
        (at, cell, found) for at, cell in bare if (found := other_notations(cell.removesuffix("%"), PLAIN))
    ]
    if len(notations) > len(texts) / 2:
        at, cell, found = notations[0]
        raise ReadingError(
            f"{cells.where(at)}: {quote(cell)} is {' or '.join(found)}",
            Remedy("pass the option that fits, here or to read_readings"),
            Remedy("declare the column's {} if they are categories", "states"),
        )
    units = Counter("".join(match.groups("")) for _, cell in texts if (match := _WITH_UNIT.fullmatch(cell)))
    for unit, count in units.most_common(1):
        is_a_label = len(unit) == 1 and unit.isalpha() and unit not in _UNITS_OF_ONE_LETTER  # As in 11b.
        if unit and not is_a_label and count > max(FEW, len(texts) / 2):
            at, cell = next(each for each in texts if unit.strip() in each[1] or each is texts[-1])
            raise ReadingError(
                f"{cells.where(at)}: {quote(cell)} is a number with the unit {quote(unit.strip())}",
                Remedy("take the unit out of the cells"),
                Remedy("declare the column's {} if they are categories", "states"),
                _IGNORE,
            )


def check_no_id(name: str, numbers: Floats, rows: int) -> None:
    """For the distinct whole numbers of a column, which has them in so many rows."""
    if len(numbers) <= FEW:
        return
    days = numbers % 100
    months = numbers // 100 % 100
    if (
        (numbers > 19e6) & (numbers < 21e6) & (days >= 1) & (days <= 31) & (months >= 1) & (months <= 12)
    ).all():
        raise unfit(name, f"looks like dates, such as {numbers[0]:.0f}")
    if _ID_NAME.search(name) or (len(numbers) == rows and _chance_of_no_repeat(numbers) < _TOO_UNLIKELY):
        raise unfit(
            name, "looks like an id", Remedy("give its edges under {} if it is a measurement", "bins")
        )


def _chance_of_no_repeat(numbers: Floats) -> float:
    """That so many draws from the whole numbers of their range would all differ, as in the birthday problem."""
    span = numbers[-1] - numbers[0] + 1
    return math.exp(np.log1p(-np.arange(len(numbers)) / span).sum())


def check_no_copy(name: str, cells: Ints, target: str, labels: Ints) -> None:
    """Refuse a column that says just what the target does. Each has a code for each row, below 0 for a gap.

    Those of numbers rise with the numbers.
    """
    has_both = (cells >= 0) & (labels >= 0)
    cells = cells[has_both]
    labels = labels[has_both]
    count = np.count_nonzero(np.bincount(labels))
    if len(labels) < _LEAST_MATCHED or count < 2 or np.count_nonzero(np.bincount(cells)) != count:
        return
    cell_of = np.full(labels.max() + 1, -1)
    cell_of[labels] = cells
    if (cell_of[labels] != cells).any():
        return
    # Where hardly a value is repeated, any two columns match one to one. They must then be in the same order, too.
    steps = np.diff(cell_of[cell_of >= 0])
    if len(labels) >= 2 * count or (steps > 0).all() or (steps < 0).all():
        raise unfit(name, f"matches the target {quote(target)} one to one, so it would give the answer away")
