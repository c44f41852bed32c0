"""Where the header of a table is, and what separates the cells of a text file."""

import csv
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.case_files import is_comment, with_single_blanks
from tensorsdp.io.readings.guards import long_form
from tensorsdp.io.readings.schema import MAX_COLUMNS, Schema, check_width
from tensorsdp.model.states import BLANK, INVALID

BLANKS = " "
"""The delimiter of a case file. It stands for any run of spaces and tabs."""
TITLE_ROWS = 100
_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class Heading:
    """A header row. `size` counts what lies up to the end of that row: bytes of a file, or rows of a sheet."""

    names: list[str]
    size: int
    delimiter: str = ""
    comments: bool = False
    """Whether a line that starts with // is a comment."""


def find_heading(block: bytes, schema: Schema) -> Heading | None:
    """The row near the top, and the delimiter, that name the most variables, or else the most columns."""
    lines = block[: block.find(b"\n", _HEAD_BYTES) + 1 or None].splitlines(keepends=True)
    # The first of equals wins. In a file of one column, a comma must not divide a number.
    delimiters = ",;\t|" if "," not in (schema.notation.decimal, schema.notation.thousands) else ";\t|,"
    found = [row for each in delimiters if (row := best_row(_rows(lines, each), schema))]
    if not found:
        return None
    best = max(found, key=lambda row: merit(row, schema))
    spaced = best_row(_rows(lines, BLANKS), schema)
    if spaced and _is_case_file(lines, best, spaced, schema):
        return _with_row_names(lines, replace(spaced, comments=True))
    above = block[: best.size].splitlines()[:-1]
    return _with_row_names(lines, replace(best, comments=any(map(is_comment, above))))


def _with_row_names(lines: list[bytes], heading: Heading) -> Heading:
    """R starts each row with its name in quotes, and gives that column no cell in the header.

    A decimal comma or a delimiter at the end of each row also makes one cell too many, but not with those quotes.
    """
    below = [line for line in b"".join(lines)[heading.size :].splitlines(keepends=True) if line.strip()]
    rows = [row.names for row in islice(_rows(below, heading.delimiter), TITLE_ROWS)]
    if {len(row) for row in rows} != {len(heading.names) + 1} or not below[0].startswith(b'"'):
        return heading
    is_from_r = len({row[0] for row in rows}) == len(rows) and any(row[-1] for row in rows)
    return replace(heading, names=["", *heading.names]) if is_from_r else heading


def best_row(rows: Iterable[Heading], schema: Schema) -> Heading | None:
    """The header among a table's first rows."""
    if schema.takes_any:
        return _first_full_row([row for row in islice(rows, TITLE_ROWS + 1) if any(row.names)])
    best, seen = None, []
    for row in islice(rows, TITLE_ROWS + 1):
        # Cells can look like names: in a UAI network both are "0", "1" and so on.
        if best and _is_reading(row.names, best.names, schema):
            return best
        seen.append(row)
        if any(row.names) and (best is None or merit(row, schema) > merit(best, schema)):
            best = row
    if best and merit(best, schema)[0] == 1 and len(best.names) > 1:
        _check_not_long(best, [row for row in seen if len(row.names) == len(best.names)], schema)
    return best


def _first_full_row(rows: list[Heading]) -> Heading | None:
    """The first that is as wide as most are, and has no empty cell but for the one above an index."""
    width = statistics.median_high([len(row.names) for row in rows] or [0])
    filled = statistics.median_high([sum(map(bool, row.names)) for row in rows] or [0])
    for row, below in zip(rows, [*rows[1:], None], strict=False):
        is_from_r = below is not None and len(row.names) == width - 1 > 1 and below.names[0].isdigit()
        if (len(row.names) >= width or is_from_r) and sum(map(bool, row.names)) >= max(
            filled - 1, min(filled, 2)
        ):
            return row
    return None


def _check_not_long(best: Heading, rows: list[Heading], schema: Schema) -> None:
    """In long form, every row names a variable in the same column, so any of them could pass for the header."""
    at = next(at for at, name in enumerate(best.names) if schema.variables(name))
    naming = [row for row in rows if schema.variables(row.names[at])]
    below_a_header = rows[0] is not naming[0] and all(rows[0].names)
    if below_a_header and any(row.names != best.names for row in naming):
        raise long_form(rows[0].names, at, best.names[at])


def merit(row: Heading, schema: Schema) -> tuple[int, int, int]:
    if (
        schema.takes_any
    ):  # Where a comma is the decimal mark, it divides the rows below the header, but not that.
        return len(row.names) > 1, -row.size, len(row.names)
    named = {variable for name in set(row.names) for variable in schema.variables(name)[:1]}
    return len(named), sum(map(bool, row.names)), -row.size


def _is_case_file(lines: list[bytes], best: Heading, spaced: Heading, schema: Schema) -> bool:
    """A title has blanks too. So they win only if nothing else names a variable, or on the header's own line."""
    named, by_blanks = merit(best, schema)[0], merit(spaced, schema)[0]
    if by_blanks > named:
        return not named or spaced.size == best.size
    if not by_blanks == named > 0 or spaced.size != best.size or best.delimiter != "\t":
        return False

    # Tabs may line columns up, and then two in a row do not stand for an empty cell.
    def widths(heading: Heading) -> set[int]:
        rows = islice(_rows(lines, heading.delimiter), 2 * TITLE_ROWS)
        return {len(row.names) for row in rows if row.size >= heading.size and any(row.names)}

    lined_up = "" in best.names or len(widths(best)) > 1
    return lined_up and sum(map(len, lines)) > best.size and widths(spaced) == {sum(map(bool, best.names))}


def _rows(lines: list[bytes], delimiter: str) -> Iterator[Heading]:
    tidied = (b"\n" if is_comment(line) else line for line in lines)
    texts = map(bytes.decode, map(with_single_blanks, tidied) if delimiter == BLANKS else tidied)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            # One column past the limit is enough for a refusal, so the others are not looked at.
            names = [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]
            yield Heading(names, sum(map(len, lines[: reader.line_num])), delimiter)
    except csv.Error:  # A cell that is too long for this parser cannot be in a header.
        return


def _is_reading(cells: list[str], names: list[str], schema: Schema) -> bool:
    pairs = zip(names, cells, strict=False)
    codes = {schema.codes(variable)[cell] for name, cell in pairs for variable in schema.variables(name)[:1]}
    return bool(codes - {BLANK, INVALID})


def check_heading(heading: Heading | None, schema: Schema) -> Heading:
    """A wrong header is the real cause of rows that do not fit it, so it is checked first."""
    if heading is None:
        raise ReadingError("it has no header; the first row of readings names the variables")
    check_width(len(heading.names))
    if (
        not schema.takes_any
        and schema.observed is None
        and not schema.header(tuple(heading.names)).names_a_variable
    ):
        raise ReadingError(schema.no_evidence(tuple(heading.names)))
    return heading
