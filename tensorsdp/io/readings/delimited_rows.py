"""The rows of a CSV or TSV file below its header, as tables of text."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.csv

from tensorsdp.errors import ReadingError, ReadingWarning, warn
from tensorsdp.io.readings.blocks import ENCODING_HINT, MAX_ROW_BYTES, count_lines, in_memory, is_text
from tensorsdp.io.readings.feed import BrokenLine
from tensorsdp.io.readings.heading import BLANKS, Heading, is_repeat
from tensorsdp.text import quote

# pyarrow takes everything after an unclosed quote as one cell, with no error. So a row with this cell is added
# to each block. If it does not come back as the last row, the block ended inside a quote.
_LAST_CELL = "\x03end"

_EMPTY_LINE = re.compile(rb"(?:\n\r?\n|\r\r)[^\r\n]")


def parse_file(blocks: Iterator[bytes], heading: Heading) -> Iterator[Any]:
    rest = b""
    rows = 0
    before = b"\n"
    for block in blocks:
        block = rest + block
        _warn_of_empty_lines(before + block, heading)
        before = (before + block[-3:])[-3:]  # An empty line may be the last of its block.
        for end in _likely_ends(block):
            if (table := _parse(block[:end], heading, rows)) is not None:
                rest = block[end:]
                rows = rows + len(table)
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
    end = len(block)
    odd = block.count(b'"') % 2
    while odd and end:
        start = block.rfind(b"\n", 0, max(block.rfind(b'"', 0, end), 0)) + 1
        odd = (odd + block.count(b'"', start, end)) % 2
        end = start
    if end < len(block):
        yield end


def parse_feed(blocks: Iterator[bytes], heading: Heading, may_be_cut: Callable[[], bool]) -> Iterator[Any]:
    """As `parse_file`, but a line that is no row is a `BrokenLine`; and an unended last one, if it `may_be_cut`."""
    rest = b""
    rows = 0
    for block in blocks:
        block = rest + block
        rest = b""
        cut = b""
        if not block.endswith((b"\n", b"\r")) and block:
            whole, end, last = block.rpartition(b"\n")
            block, cut = (whole + end, last) if may_be_cut() else (block + b"\n", b"")
        _warn_of_empty_lines(block, heading)
        table = None
        with suppress(ReadingError):
            table = _parse(block, heading, rows) if is_text(block) else None
        # A line that was cut off inside its quotes would swallow the next, so such rows are looked at more closely.
        if table is not None and (b'"' not in block or len(table) == count_lines(block)):
            parts = [table]
        else:
            parts, rest = _line_by_line(block.splitlines(keepends=True), heading, rows)
        rows += sum(1 if isinstance(part, BrokenLine) else len(part) for part in parts)
        yield from parts
        if cut:
            shown = quote((rest + cut).decode(errors="replace"))
            yield BrokenLine(f"row {rows + 1}, {shown}, has no line end, so it may be cut off")
            return
    if rest:
        yield _unclosed(rows)


def _line_by_line(lines: list[bytes], heading: Heading, rows: int) -> tuple[list[Any], bytes]:
    """Tables of the sound lines, with a `BrokenLine` for each other one; and the last lines, if a quote is open."""
    parts: list[Any] = []
    start = 0
    while True:
        end, is_open = _sound_rows(lines, start, heading)
        parts.append(table := _parse(b"".join(lines[start:end]), heading, rows))
        rows += len(table)
        if end == len(lines) or (
            is_open and not any(_is_row(line, heading) for line in lines[end + 1 : end + 2])
        ):
            return parts, b"".join(lines[end:])
        try:
            if not is_text(lines[end]):
                raise ReadingError(f"row {rows + 1}: {quote(lines[end])} is not text; {ENCODING_HINT}")
            table = _parse(lines[end], heading, rows)
            parts.append(_unclosed(rows) if table is None else table)
        except ReadingError as error:
            parts.append(BrokenLine(str(error)))
        start = end + 1
        rows = rows + (1 if isinstance(parts[-1], BrokenLine) else len(parts[-1]))


def _sound_rows(lines: list[bytes], start: int, heading: Heading) -> tuple[int, bool]:
    """Where the well-formed rows from `start` on end; and whether the next opens a quote that no line closes."""
    ran_out = False

    def texts() -> Iterator[str]:
        nonlocal ran_out
        yield from (lines[at].decode() for at in range(start, len(lines)))
        ran_out = True

    reader = csv.reader(texts(), delimiter=heading.delimiter, strict=True)
    end = start
    with suppress(csv.Error, UnicodeDecodeError):
        for cells in reader:
            if cells and len(cells) != len(heading.names):
                break
            end = start + reader.line_num
    return end, ran_out


def _is_row(line: bytes, heading: Heading) -> bool:
    return (
        len(heading.names) > 1
        and _sound_rows([line], 0, heading)[0] == 1
        and line.count(b'"') % 2 == 0
        and bool(line.strip())
    )


def _unclosed(rows: int) -> BrokenLine:
    return BrokenLine(f'row {rows + 1}: a cell opens a quote (") that is never closed')


def _warn_of_empty_lines(block: bytes, heading: Heading) -> None:
    if len(heading.names) == 1 and not heading.comments and _EMPTY_LINE.search(block):
        warn(
            ReadingWarning,
            "the file has one column, so each empty line between its rows is a row with nothing read",
        )


def _parse(block: bytes, heading: Heading, rows: int, *, lenient: bool = False) -> Any:
    """The rows of a block, or None if it ends inside a quoted cell."""
    width = len(heading.names)
    names = list(map(str, range(width)))
    last_row = (_LAST_CELL + heading.delimiter * (width - 1) + "\n").encode()
    skipped = 0
    misfits: list[Any] = []

    def note(row: Any) -> str:
        nonlocal skipped
        is_title = is_repeat(row.text.split(heading.delimiter), heading)
        if is_title or (row.actual_columns == 1 and not row.text.strip()):
            skipped += 1
        elif not misfits:
            misfits.append((row.number - skipped, row))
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
