"""Where the header of a table is, and what separates the cells of a text file."""

import csv
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from tensorsdp.errors import ReadingError, ReadingWarning, Remedy, warn
from tensorsdp.io.readings.case_files import is_comment, with_single_blanks
from tensorsdp.io.readings.guards import long_form
from tensorsdp.io.readings.header_rows import (
    LOOKED_AT,
    WIDEST,
    count_more_header,
    has_signature,
    more_header,
    signs,
)
from tensorsdp.io.readings.schema import MAX_COLUMNS, Schema, check_width
from tensorsdp.model.learned import OTHER
from tensorsdp.model.network import nodes_of
from tensorsdp.model.notation import number_in
from tensorsdp.text import fold

BLANKS = " "
"""The delimiter of a case file. It stands for any run of spaces and tabs."""
TITLE_ROWS = 100
_HEAD_BYTES = 2**20
_LOGGER_TITLE = "TOA5"  # The first of the eight cells that a Campbell logger writes above its header.


@dataclass(frozen=True)
class Heading:
    """A header row. `size` counts what lies up to the end of that row: bytes of a file, or rows of a sheet."""

    names: list[str]
    size: int
    delimiter: str = ""
    comments: bool = False
    """Whether a line that starts with // is a comment."""
    repeats: tuple[tuple[str, ...], ...] = ()
    """The rows of the header and above it, without empty cells at their ends. Joined exports have them again."""
    has_title: bool = False


def find_heading(block: bytes, schema: Schema) -> Heading | None:
    """The row near the top, and the delimiter, that name the most variables, or else the most columns."""
    lines = _first_lines(block)
    # The first of equals wins. In a file of one column, a comma must not divide a number.
    delimiters = ",;\t|" if "," not in (schema.notation.decimal, schema.notation.thousands) else ";\t|,"
    found = [row for each in delimiters if (row := _likeliest_row(_rows(lines, each), schema)[0])]
    if not found:
        return None
    spaced = _likeliest_row(_rows(lines, BLANKS), schema)[0]
    if schema.takes_any:  # No variable vouches for a row, so the rows below it must.
        found = [row for row in found if len(row.names) > 1 and _fits_the_rows(lines, row)] or found
        spaced = spaced if spaced and _fits_the_rows(lines, spaced) else None
    best = max(found, key=lambda row: merit(row, schema))
    is_case_file = spaced is not None and _is_case_file(lines, best, spaced, schema)
    winner = best_row(_rows(lines, BLANKS if is_case_file else best.delimiter), schema)
    has_comments = is_case_file or any(map(is_comment, block[: best.size].splitlines()[:-1]))
    return winner and replace(winner, comments=has_comments)


def whole_header(block: bytes, heading: Heading, schema: Schema) -> Heading:
    """From the row that `find_heading` gave: a heading that ends where the data begin."""
    lines = _first_lines(block)
    rows = list(islice(_rows(lines, heading.delimiter), TITLE_ROWS + LOOKED_AT))
    named = _with_row_names(lines, heading)
    if named.names != heading.names:
        return replace(named, repeats=(_trimmed(heading.names),))
    return with_all_rows(heading, rows, schema)


def with_all_rows(heading: Heading, rows: list[Heading], schema: Schema) -> Heading:
    """A heading that takes in all the `header_rows`, among a table's first rows. Any more of them are refused."""
    above = [row for row in rows if row.size < heading.size and any(row.names)]
    below = [row for row in rows if row.size > heading.size and row.names]
    extra = below[: schema.header_rows - 1]
    below = below[schema.header_rows - 1 :]
    gaps = _gap_texts(schema)
    is_a_reading_too = _is_whole_reading(heading.names, below, schema)
    below = list(
        takewhile(lambda row: row.names != heading.names, below[:LOOKED_AT])
    )  # Exports may be joined.
    texts = [["" if gaps and fold(cell) in gaps else cell for cell in row.names[:WIDEST]] for row in below]
    count = count_more_header(texts)
    if count and (
        has_signature(texts[count - 1], texts[count:]) or not _is_reading(texts[0], heading.names, schema)
    ):
        raise more_header(texts, count, schema.header_rows)
    repeats = [row.names for row in above]
    for number, row in enumerate(extra, 2):
        names, data = signs(row.names[:WIDEST], texts)
        if data > names and not has_signature(row.names, texts):
            warn(
                ReadingWarning,
                f"row {number} of the header looks like a reading, but is left out",
                Remedy("lower {} if it is one", "header_rows"),
            )
        else:
            repeats.append(row.names)
    # Where columns are numbered, as in a UAI network, a row of readings may well equal their names.
    is_numbered = all(number_in(name) is not None for name in heading.names if name)
    if not is_numbered and not is_a_reading_too:
        repeats.append(heading.names)
    size = extra[-1].size if extra else heading.size
    return replace(
        heading, size=size, repeats=tuple(filter(None, map(_trimmed, repeats))), has_title=bool(above)
    )


def is_repeat(cells: Iterable[str], heading: Heading) -> bool:
    """Whether a row is one of the header's again, or of the title's."""
    return _trimmed([cell.lstrip("\ufeff").strip().strip('"') for cell in cells]) in heading.repeats


def _trimmed(cells: list[str]) -> tuple[str, ...]:
    filled = [at for at, cell in enumerate(cells) if cell]
    return tuple(cell.strip('"') for cell in cells[: filled[-1] + 1]) if filled else ()


def _gap_texts(schema: Schema) -> set[str]:
    """The gap codes of any column that are no numbers."""
    named = [schema.missing.everywhere, *schema.missing.by_column.values()]
    named += [node.labels.column.missing for node in nodes_of(schema.network).values() if node.labels.column]
    return {code for codes in named for code in codes or () if isinstance(code, str)}


def _first_lines(block: bytes) -> list[bytes]:
    return block[: block.find(b"\n", _HEAD_BYTES) + 1 or None].splitlines(keepends=True)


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
    """The header among a table's first rows. A table in long form is refused."""
    best, seen = _likeliest_row(rows, schema)
    if best and seen and merit(best, schema)[0] == 1 and len(best.names) > 1:
        _check_not_long(best, [row for row in seen if len(row.names) == len(best.names)], schema)
    return best


def _likeliest_row(rows: Iterable[Heading], schema: Schema) -> tuple[Heading | None, list[Heading]]:
    """The header; and the rows that it was chosen among, unless a reading below it has settled the matter."""
    first_rows = islice(rows, TITLE_ROWS + 1)
    if schema.takes_any:
        return _row_of_names([row for row in first_rows if any(row.names)], schema.header_rows), []
    best = None
    seen = []
    for row in first_rows:
        # Cells can look like names: in a UAI network both are "0", "1" and so on.
        if best and _is_reading(row.names, best.names, schema):
            return best, []
        seen.append(row)
        if any(row.names) and (best is None or merit(row, schema) > merit(best, schema)):
            best = row
    return best, seen


def _row_of_names(rows: list[Heading], header_rows: int) -> Heading | None:
    """The header of a table with no network: the first full row; or, if that is data, one with empty cells above it."""
    rows = [*rows[:1], *takewhile(lambda row: row.names != rows[0].names, rows[1:])]  # Exports may be joined.
    at = _first_full_row(rows)
    if at is None:
        return None
    cells = [row.names[:WIDEST] for row in rows]

    def holds_data(place: int) -> bool:
        names, data = signs(cells[place], cells[max(place + 1, at + header_rows) :])
        return data > 0 and not names

    def is_title(place: int) -> bool:
        return not any(cells[place][1:]) or cells[place][0] == _LOGGER_TITLE

    # A title or a comment may have as many cells as the table, but is then followed by a full row of names.
    is_incomplete = not all(cells[at][1:]) or cells[at][0].startswith("# ")
    if is_incomplete and header_rows == 1 and count_more_header(cells[at + 1 :]) == 1 and all(cells[at + 1]):
        return rows[at + 1]
    while at > 0 and not is_title(at - 1):
        last = min(at + header_rows, len(rows)) - 1  # Of the header, if it started here.
        if not holds_data(last) and not has_signature(cells[at], cells[last + 1 :]):
            break
        at -= 1
    return rows[at]


def _first_full_row(rows: list[Heading]) -> int | None:
    """The place of the first that is as wide as most are, and has no empty cell but for the one above an index."""
    width = statistics.median_high([len(row.names) for row in rows] or [0])
    filled = statistics.median_high([sum(map(bool, row.names)) for row in rows] or [0])
    for at, (row, below) in enumerate(zip(rows, [*rows[1:], None], strict=False)):
        is_from_r = below is not None and len(row.names) == width - 1 > 1 and below.names[0].isdigit()
        is_full = sum(map(bool, row.names)) >= max(filled - 1, min(filled, 2))
        # A title may have more cells than the table has columns.
        is_title = row.names[0] == _LOGGER_TITLE or (
            below is not None
            and len(row.names) > len(below.names) == width
            and signs(below.names[:WIDEST], [each.names for each in rows[at + 2 :]])[1] == 0
            and len(rows) > at + 3
        )
        if (len(row.names) >= width or is_from_r) and is_full and not is_title:
            return at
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


def _fits_the_rows(lines: list[bytes], heading: Heading) -> bool:
    """Whether most rows below have as many cells, or one more, as for R's names of rows."""
    rows = islice(_rows(lines, heading.delimiter), 2 * TITLE_ROWS)
    widths = [len(row.names) for row in rows if row.size > heading.size and row.names]
    return not widths or 0 <= statistics.median_high(widths) - len(heading.names) <= 1


def _is_case_file(lines: list[bytes], best: Heading, spaced: Heading, schema: Schema) -> bool:
    """A title has blanks too. So they win only if nothing else names a variable, or on the header's own line."""
    named = merit(best, schema)[0]
    by_blanks = merit(spaced, schema)[0]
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
    lookups = [
        (schema.codes(variable), cell) for name, cell in pairs for variable in schema.variables(name)[:1]
    ]
    # Any text at all is one of the rare categories, so that says nothing.
    return any(
        codes[cell] >= 0 and (cell in codes.states or OTHER not in codes.states) for codes, cell in lookups
    )


def _is_whole_reading(names: list[str], below: list[Heading], schema: Schema) -> bool:
    """Whether each column's name is also one of its states, as where a ticked box gives its own label."""
    if schema.takes_any:
        filled = (
            (name, cell)
            for row in below
            for name, cell in zip(names[:WIDEST], row.names, strict=False)
            if cell
        )
        is_ticked = [name == cell for name, cell in filled]
        return bool(is_ticked) and sum(is_ticked) > len(is_ticked) / 2
    pairs = [(name, variable) for name in names[:WIDEST] for variable in schema.variables(name)[:1]]
    return bool(pairs) and all(name in schema.network.states(variable) for name, variable in pairs)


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
