"""CSV and TSV readings, as tables of text: no cell is taken for a number, a date or a null."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorsdp.errors import ReadingError, ReadingWarning, warn
from tensorsdp.io.readings.blocks import MAX_ROW_BYTES, in_memory, never
from tensorsdp.io.readings.case_files import with_single_blanks, without_comments
from tensorsdp.io.readings.heading import BLANKS, TITLE_ROWS, Heading, check_heading, find_heading, merit
from tensorsdp.io.readings.schema import Schema
from tensorsdp.text import quote

# pyarrow takes everything after an unclosed quote as one cell, with no error. So a row with this cell is added
# to each block. If it does not come back as the last row, the block ended inside a quote.
_LAST_CELL = "\x03end"

_EMPTY_LINE = re.compile(rb"(?:\n\r?\n|\r\r)[^\r\n]")
_EMPTY_ROWS_AT_ONCE = 2**16


def read_delimited(
    blocks: Iterator[bytes], schema: Schema, paused: Callable[[], bool] = never
) -> Iterator[Any]:
    """The rows as one or more tables, all with the same columns. `paused` is as for `line_blocks`."""
    first = next(blocks, b"")
    heading = find_heading(first, schema)
    # On a live feed, a title may come alone, and pass for the header until a row follows.
    while paused() and first.count(b"\n") <= TITLE_ROWS and not _has_a_row(first, heading, schema):
        first += next(blocks, b"")
        heading = find_heading(first, schema)
    heading = check_heading(heading, schema)
    blocks = chain([first[heading.size :]], blocks)
    if heading.comments:
        blocks = map(with_single_blanks if heading.delimiter == BLANKS else without_comments, blocks)
    return _name_columns(_without_padding(_parse_blocks(blocks, heading), paused), heading.names)


def _has_a_row(start: bytes, heading: Heading | None, schema: Schema) -> bool:
    return heading is not None and merit(heading, schema)[0] > 0 and bool(start[heading.size :].strip())


def _parse_blocks(blocks: Iterator[bytes], heading: Heading) -> Iterator[Any]:
    rest, rows, before = b"", 0, b"\n"
    for block in blocks:
        block = rest + block
        if len(heading.names) == 1 and not heading.comments and _EMPTY_LINE.search(before + block):
            warn(
                ReadingWarning,
                "the file has one column, so each empty line between its rows is a row with nothing read",
            )
        before = (before + block[-3:])[-3:]  # An empty line may be the last of its block.
        for end in _likely_ends(block):
            if (table := _parse(block[:end], heading, rows)) is not None:
                rest, rows = block[end:], rows + len(table)
                yield table
                break
        else:
            rest = block
        if len(rest) > MAX_ROW_BYTES:
            break
    if rest:
        # Closing the quote tells which row opened it.
        closed = _parse(rest + b'"\n', heading, rows, lenient=True)
        where = f"after row {rows}" if closed is None else f"row {rows + len(closed)}"
        raise ReadingError(f'{where}: a cell opens a quote (") that is never closed')


def _likely_ends(block: bytes) -> Iterator[int]:
    """Where the last whole row may end: with the block, or else where its quotes last pair up."""
    yield len(block)
    end, odd = len(block), block.count(b'"') % 2
    while odd and end:
        start = block.rfind(b"\n", 0, max(block.rfind(b'"', 0, end), 0)) + 1
        end, odd = start, (odd + block.count(b'"', start, end)) % 2
    if end < len(block):
        yield end


def _parse(block: bytes, heading: Heading, rows: int, *, lenient: bool = False) -> Any:
    """The rows of a block, or None if it ends inside a quoted cell."""
    width = len(heading.names)
    names = list(map(str, range(width)))
    last_row = (_LAST_CELL + heading.delimiter * (width - 1) + "\n").encode()
    spaces = 0
    misfits: list[Any] = []

    def note(row: Any) -> str:
        nonlocal spaces
        if row.actual_columns == 1 and not row.text.strip():
            spaces += 1
        elif not misfits:
            misfits.append((row.number - spaces, row))
        return "skip"

    def read(careful: bool) -> Any:
        return pyarrow.csv.read_csv(
            # pyarrow drops one byte-order mark from its input, which must not be a cell's first character.
            in_memory(codecs.BOM_UTF8, block, last_row),
            pyarrow.csv.ReadOptions(
                column_names=names,
                # Only a serial reader knows the numbers of its rows.
                use_threads=not careful and pa.cpu_count() > 1,
                # Where pyarrow cuts its input inside a quoted "\r\n", it loses the "\n". So it never cuts.
                block_size=len(codecs.BOM_UTF8) + len(block) + len(last_row),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=heading.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=width > 1 or heading.comments,
                invalid_row_handler=note if careful else None,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    try:
        table = read(careful=False)
    except pa.ArrowInvalid:
        table = read(careful=True)
    if misfits and _LAST_CELL not in misfits[0][1].text:
        number, row = misfits[0]
        if lenient:
            return pa.table({"": pa.nulls(number)})
        gap = "*" if heading.delimiter == BLANKS else "empty"
        message = (
            f"row {rows + number} has {row.actual_columns} cells, but the header has {width}: "
            f"{quote(row.text)}. Give each row a cell for each column, {gap} where nothing was read"
        )
        if heading.delimiter == "," and row.actual_columns > width and re.search(r"\d,\d", row.text):
            message += ". Numbers with commas need quotes or semicolons around them, and --decimal , or --thousands ,"
        raise ReadingError(message)
    if not len(table) or table[0][-1].as_py() != _LAST_CELL:
        return None
    return table.slice(0, len(table) - 1)


def _without_padding(tables: Iterator[Any], paused: Callable[[], bool]) -> Iterator[Any]:
    """Drop the empty rows that spreadsheets leave below the data. Those between rows are readings.

    So are those before a live feed's pause, which cannot wait for the next row.
    """
    held = 0
    for table in tables:
        filled = len(table) if paused() else _last_filled(table)
        while filled and held:
            count = min(held, _EMPTY_ROWS_AT_ONCE)
            yield pa.table([pa.repeat("", count)] * table.num_columns, schema=table.schema)
            held -= count
        held += len(table) - filled
        yield table.slice(0, filled)
    if held:
        warn(
            ReadingWarning,
            f"{held:,} empty {'row' if held == 1 else 'rows'} below the last reading: left out",
        )


def _last_filled(table: Any) -> int:
    """The number, from 1, of the last row that is not empty; 0 if all are."""
    if len(table) and any(column[-1].as_py().strip() for column in table.columns):
        return len(table)
    filled = np.flatnonzero(np.any([_filled(column) for column in table.columns], axis=0))
    return int(filled[-1]) + 1 if len(filled) else 0


def _filled(column: Any) -> Any:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()


def _name_columns(tables: Iterator[Any], names: list[str]) -> Iterator[Any]:
    """Name the columns. One with neither a name nor cells is a spreadsheet's padding."""
    first = next(tables)
    padding = dict.fromkeys(at for at, name in enumerate(names) if not name and not _filled(first[at]).any())
    kept = {at: name or unnamed(at, names) for at, name in enumerate(names) if at not in padding}
    rows = 0
    for table in chain([first], tables):
        for at in padding:
            for row in np.flatnonzero(_filled(table[at]))[:1]:
                raise ReadingError(
                    f"row {rows + row + 1}: column {at + 1} holds {quote(table[at][row].as_py())}, but has "
                    "no name and was empty above; name it in the header"
                )
        rows += len(table)
        yield table.select(list(kept)).rename_columns(list(kept.values()))


def unnamed(at: int, names: list[str]) -> str:
    """A name for a column that has none."""
    name = f"column_{at + 1}"
    while name in names:
        name = f"unnamed_{name}"
    return name
