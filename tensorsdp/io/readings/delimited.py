"""CSV and TSV readings, as tables of text: no cell is taken for a number, a date or a null."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorsdp.errors import ReadingError, ReadingWarning, warn
from tensorsdp.io.readings.blocks import never
from tensorsdp.io.readings.case_files import with_single_blanks, without_comments
from tensorsdp.io.readings.delimited_rows import parse_feed, parse_file
from tensorsdp.io.readings.feed import BrokenLine
from tensorsdp.io.readings.heading import (
    BLANKS,
    TITLE_ROWS,
    Heading,
    check_heading,
    find_heading,
    is_repeat,
    merit,
    whole_header,
)
from tensorsdp.io.readings.schema import Schema
from tensorsdp.text import quote

_EMPTY_ROWS_AT_ONCE = 2**16


def read_delimited(
    blocks: Iterator[bytes],
    schema: Schema,
    paused: Callable[[], bool] = never,
    may_be_cut: Callable[[], bool] | None = None,
) -> Iterator[Any]:
    """The rows as one or more tables, all with the same columns. `paused` is as for `line_blocks`.

    A feed gives `may_be_cut`, as for `parse_feed`. A `BrokenLine` may then stand between the tables.
    """
    first = next(blocks, b"")
    heading = find_heading(first, schema)
    # On a live feed, a title may come alone, and pass for the header until a row follows.
    while paused() and first.count(b"\n") <= TITLE_ROWS and not _has_a_row(first, heading, schema):
        first += next(blocks, b"")
        heading = find_heading(first, schema)
    heading = whole_header(first, check_heading(heading, schema), schema)
    blocks = chain([first[heading.size :]], blocks)
    if heading.comments:
        blocks = map(with_single_blanks if heading.delimiter == BLANKS else without_comments, blocks)
    tables = parse_file(blocks, heading) if may_be_cut is None else parse_feed(blocks, heading, may_be_cut)
    return _name_columns(_without_padding(_without_repeats(tables, heading), paused), heading.names)


def _has_a_row(start: bytes, heading: Heading | None, schema: Schema) -> bool:
    if heading is None or not merit(heading, schema)[0]:
        return False
    return len(start[heading.size :].strip().splitlines()) >= schema.header_rows


def _without_repeats(tables: Iterator[Any], heading: Heading) -> Iterator[Any]:
    """Drop the rows that repeat the header, as where exports were joined, or a logger started again."""
    # Such a row is first looked for by one cell. A byte-order mark or a blank may stand before that.
    keys = {
        max(enumerate(row[: len(heading.names)]), key=lambda each: len(each[1])) for row in heading.repeats
    }
    for table in tables:
        if not isinstance(table, BrokenLine) and len(table):
            likely = {row for at, key in keys for row in _rows_with(table[at], key)}
            rows = [
                row for row in likely if is_repeat((each[row].as_py() for each in table.columns), heading)
            ]
            if heading.has_title:  # That of the next export may name another month.
                rows += [row - 1 for row in rows if row and _is_like_a_title(table, row - 1)]
            if rows:
                table = table.filter(~np.isin(np.arange(len(table)), rows))
        yield table


def _is_like_a_title(table: Any, row: int) -> bool:
    first, *others = (each[row].as_py().strip() for each in table.columns)
    return bool(others) and not any(others) and " " in first


def _rows_with(column: Any, key: str) -> list[int]:
    """The rows whose cell is this text. A search through all the column's bytes is quick, and mostly finds none."""
    data = [chunk.buffers()[2] for chunk in column.chunks]
    if not any(each is not None and key.encode() in each.to_pybytes() for each in data):
        return []
    bare = pc.utf8_trim(column, '\ufeff" \t')
    return np.flatnonzero(pc.equal(bare, key).to_numpy()).tolist()


def _without_padding(tables: Iterator[Any], paused: Callable[[], bool]) -> Iterator[Any]:
    """Drop the empty rows that spreadsheets leave below the data. Those between rows are readings.

    So are those before a live feed's pause, which cannot wait for the next row.
    """
    held = 0
    fields = pa.schema([])
    for table in tables:
        is_broken = isinstance(table, BrokenLine)
        filled = 1 if is_broken else len(table) if paused() else _last_filled(table)
        while filled and held:
            count = min(held, _EMPTY_ROWS_AT_ONCE)
            yield pa.table([pa.repeat("", count)] * len(fields), schema=fields)
            held -= count
        if not is_broken:
            held = held + len(table) - filled
            fields = table.schema
            table = table.slice(0, filled)
        yield table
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
        if isinstance(table, BrokenLine):
            rows += 1
            yield table
            continue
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
