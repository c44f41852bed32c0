"""A file or pipe of readings, in any format, as a stream of pieces of bounded size."""

import gzip
import io
import os
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import PurePath
from typing import IO, Any, NamedTuple

import pyarrow as pa

from tensorsdp.errors import ReadingError, ReadingWarning, Remedy, warn
from tensorsdp.io.files import naming
from tensorsdp.io.readings.blocks import line_blocks
from tensorsdp.io.readings.decimal_points import PointGuard
from tensorsdp.io.readings.delimited import read_delimited, unnamed
from tensorsdp.io.readings.feed import BrokenLine, Feed
from tensorsdp.io.readings.guards import check_sensors_read, refuse_repeats
from tensorsdp.io.readings.jsonl import read_jsonl, survey
from tensorsdp.io.readings.parquet import ParquetReader
from tensorsdp.io.readings.schema import ABSENT, Schema
from tensorsdp.io.readings.totals import complaint_of_totals, label_of_totals
from tensorsdp.io.readings.workbook import read_workbook
from tensorsdp.io.tables import with_columns
from tensorsdp.text import quote

ENDINGS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
}

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Piece(NamedTuple):
    """Some rows as a reader gives them, before they are cut into batches."""

    readings: Any
    """Anything that `open_readings` takes and that can be sliced."""
    table: Any
    """An Arrow table of the same cells."""
    share: float | None = None
    live: bool = False
    more_keys: bool = False
    """Whether these are JSON objects from a pipe, so that later ones may bring new keys."""
    sheet: str | None = None
    broken: str | None = None
    """If it is one row that is no reading, such as a `BrokenLine` or a row of totals, what is wrong with that."""


@contextmanager
def open_pieces(
    path: str,
    schema: Schema,
    encoding: str,
    sheet: str | None,
    keep_readings: bool,
    batch_bytes: int,
    lull: float | None,
    tracked: bool = False,
    strict: bool = True,
) -> Iterator[Iterator[Piece]]:
    """The rows of any format, which is told by the file's first bytes.

    With a `lull`, a pipe is read as a `Feed`.
    The last line of a `tracked` feed must have its end, since a row that was cut off could not be taken back.
    Unless it is `strict`, a row of totals is a broken piece, and no error.
    """
    with naming("standard input" if path == "-" else path), ExitStack() as stack:
        raw = stack.enter_context(
            open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")
        )
        status = os.fstat(raw.fileno())
        # A file on standard input may have been read in part, and then cannot be read again from its start.
        size = status.st_size if stat.S_ISREG(status.st_mode) and raw.tell() == 0 else 0
        name = PurePath(path).name.lower()
        file: Any = stack.enter_context(gzip.GzipFile(fileobj=raw)) if name.endswith(".gz") else raw
        if lull is not None and file is raw and not stat.S_ISREG(status.st_mode):
            file = Feed(raw.fileno(), lull)
        ending = ENDINGS.get(PurePath(name.removesuffix(".gz")).suffix)
        try:
            start = file.read(4)
            if start == _OLD_WORKBOOK:
                raise ReadingError(
                    "it is an .xls workbook, or has a password; save the sheet as .xlsx or CSV"
                )
            if sheet is not None and start != _ZIP:
                raise ReadingError(f"it is no workbook, so it has no sheet {quote(sheet)}")
            if start in (_ZIP, b"PAR1") or ending == "parquet":
                if file is not raw or not size:  # Both are read from their end.
                    file = stack.enter_context(_spooled(_Resumed(start, file)))
                if start == _ZIP:
                    sheet, table, totals = read_workbook(file, schema, sheet)
                    yield _guarded([Piece(table, table, 1.0, sheet=sheet)], schema, strict, totals)
                else:
                    _check_one_header_row(schema, "Parquet")
                    yield _parquet(ParquetReader(file), schema, keep_readings, batch_bytes)
            else:

                def paused() -> bool:
                    return getattr(file, "paused", False)

                def may_be_cut() -> bool:
                    return tracked and getattr(file, "has_waited", False)

                pieces = _text(start, file, schema, encoding, ending, paused, None if size else may_be_cut)
                placed = (
                    each._replace(share=raw.tell() / size if size else None, live=paused()) for each in pieces
                )
                yield _guarded(placed, schema, strict, {})
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ReadingError(f"it is not a whole gzip file ({error})") from None


def _check_one_header_row(schema: Schema, format: str) -> None:
    if schema.header_rows > 1:
        raise ReadingError(
            f"it is {format}, which has no rows of header", Remedy("leave out {}", "header_rows")
        )


def _guarded(
    pieces: Iterable[Piece], schema: Schema, strict: bool, totals: dict[int, str]
) -> Iterator[Piece]:
    """`totals` are the rows of a workbook that are known to sum up others."""
    guard = PointGuard(schema)
    rows = 0
    ahead = iter(pieces)
    while (piece := next(ahead, None)) is not None:
        piece = _with_distinct_names(piece, schema)
        guard.check(piece.table)
        count = len(piece.table)
        label = (
            label_of_totals(piece.table, schema) if count and rows + count > 2 and not piece.live else None
        )
        if label is not None:  # Only the very last row can be one of totals, so see whether any follows.
            later = next((each for each in ahead if len(each.table) or each.live), None)
            if later is None:
                totals = {count - 1: label} | totals
            else:
                ahead = chain([later], ahead)
        for row in sorted(totals)[:1] if strict else ():
            raise ReadingError(complaint_of_totals(rows + row + 1, totals[row], not schema.takes_any))
        yield from _around_totals(piece, rows, totals)
        rows += count


def _around_totals(piece: Piece, rows_before: int, totals: dict[int, str]) -> Iterator[Piece]:
    start = 0
    for row in sorted(totals):
        yield piece._replace(readings=piece.readings[start:row], table=piece.table[start:row])
        line = BrokenLine(complaint_of_totals(rows_before + row + 1, totals[row]))
        yield _broken(line, piece)._replace(table=piece.table[row : row + 1])
        start = row + 1
    yield piece._replace(readings=piece.readings[start:], table=piece.table[start:]) if start else piece


def _with_distinct_names(piece: Piece, schema: Schema) -> Piece:
    """A repeated column that is ignored gets a name of its own, for the output. `learn` sees to its own."""
    names = piece.table.column_names
    if schema.takes_any or len(set(names)) == len(names):
        return piece
    refuse_repeats([name for name in names if not schema.ignores(name)])
    for at, name in enumerate(names):
        if name in names[:at]:
            names[at] = unnamed(at, names)
    table = piece.table.rename_columns(names)
    return piece._replace(readings=table, table=table)


class _Resumed(io.BytesIO):
    """A pipe, with the bytes that were read to tell its format put back."""

    def __init__(self, start: bytes, file: IO[bytes]) -> None:
        super().__init__(start)
        self._file = file

    def read(self, size: int | None = -1, /) -> bytes:
        start = super().read()
        # Nothing more may come for a long time, and a line that is whole must not wait for it.
        if start and getattr(self._file, "paused", False):
            return start
        return start + self._file.read(-1 if size is None else size)


@contextmanager
def _spooled(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """A temporary copy of a file, in which one can seek."""
    with (
        naming(f"the temporary copy of the readings in {tempfile.gettempdir()}"),
        tempfile.TemporaryFile() as copy,
    ):
        shutil.copyfileobj(file, copy)
        yield copy


def _text(
    start: bytes,
    file: IO[bytes],
    schema: Schema,
    encoding: str,
    ending: str | None,
    paused: Callable[[], bool],
    may_be_cut: Callable[[], bool] | None,
) -> Iterator[Piece]:
    """`may_be_cut` is None for a file, which can be read twice."""
    rewinds = may_be_cut is None
    blocks = line_blocks(_Resumed(start, file), encoding, paused, is_feed=not rewinds)
    first = next(blocks, b"")
    while paused() and not first.strip() and len(first) < 256:
        first += next(blocks, b"")
    blocks = chain([first], blocks)
    opening = b"".join(first[:256].split())
    if ending != "jsonl" and not opening.startswith((b'{"', b"{}", b"[{")):
        return _as_pieces(read_delimited(blocks, schema, paused, may_be_cut))
    _check_one_header_row(schema, "JSON Lines")
    kinds = None
    if rewinds:
        kinds = survey(blocks)
        file.seek(0)
        blocks = line_blocks(file, encoding)
    return _as_dicts(read_jsonl(blocks, kinds, paused()), schema, more_keys=not rewinds, live=paused())


def _as_pieces(tables: Iterator[Any]) -> Iterator[Piece]:
    piece = Piece(None, None)
    for table in tables:
        yield (piece := _broken(table, piece) if isinstance(table, BrokenLine) else Piece(table, table))


def _broken(line: BrokenLine, last: Piece) -> Piece:
    """A row with the columns of the last piece, and nothing in them."""
    table = pa.table([pa.nulls(1, field.type) for field in last.table.schema], schema=last.table.schema)
    return last._replace(readings=[dict.fromkeys(table.column_names)], table=table, broken=line.error)


def _as_dicts(pieces: Iterator[Any], schema: Schema, more_keys: bool, live: bool) -> Iterator[Piece]:
    """JSON objects are dicts: a key of `observed` that they lack is blank."""
    keys: dict[str, str | None] = {}
    piece = Piece(None, None)
    for each in pieces:
        if isinstance(each, BrokenLine):
            yield _broken(each, piece)
            continue
        readings, table = each
        header = schema.header(tuple(table.column_names))
        keys |= {key: schema.variable(key) if key in header.columns else None for key in table.column_names}
        absent = [
            name
            for name, column in zip(
                (*header.observed, *schema.stamps), (*header.columns, *header.stamps), strict=True
            )
            if column is ABSENT
        ]
        if absent and isinstance(readings, pa.Table):
            readings = with_columns(readings, dict.fromkeys(absent, pa.nulls(len(readings))))
        yield (piece := Piece(readings, table, more_keys=more_keys))
    if keys and not live:  # On a live feed, a sensor may just have been silent.
        check_sensors_read(schema, keys.values(), keys)
    wanted = schema.sensors if schema.observed is None else schema.observed
    for name in wanted:
        if name not in keys.values() and name not in schema.ignore:
            warn(ReadingWarning, f"no line has the key {quote(name)}")


def _parquet(reader: ParquetReader, schema: Schema, keep_readings: bool, batch_bytes: int) -> Iterator[Piece]:
    evidence = set(reader.names).difference(schema.passed_through(reader.names, keep_readings))
    rows = 0
    total = sum(reader.group_rows)
    for table in reader.tables(batch_bytes, evidence):
        rows += len(table)
        yield Piece(table, table, rows / total if total else 1.0)
