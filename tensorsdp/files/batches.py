"""A file or pipe of readings, as a stream of batches of bounded size."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tensorsdp.backends.forecast import Forecast
from tensorsdp.errors import ReadingError
from tensorsdp.files.output import output_table
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.readings import Readings, Schema, open_readings
from tensorsdp.io.readings.decimal_points import PointGuard
from tensorsdp.io.readings.guards import check_columns, refuse_repeats
from tensorsdp.io.readings.jsonl import as_objects
from tensorsdp.io.readings.origin import Origin, is_pipe, mark_file
from tensorsdp.io.readings.sources import Piece, open_pieces
from tensorsdp.io.readings.whole import read_table
from tensorsdp.io.surprises import Surprises
from tensorsdp.io.tables import CELL_BYTES, batch_bytes_for, with_columns
from tensorsdp.model.arguments import check_whole
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.time import unused_name
from tensorsdp.query import Errors, Query, schema_of, spec_of
from tensorsdp.text import quote, unknown

if TYPE_CHECKING:
    from tensorsdp.tasks.tracking.tracker import Tracker

BATCH_ROWS = 2**17
_RESULT_COLUMNS = 14  # About how many the results add to a row.
_OTHER_KEYS = "other_keys"


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of an input."""

    readings: Readings
    """To pass to any call of the query or tracker that they were read for."""
    kept: Any
    """An Arrow table of the columns to pass through."""
    offset: int
    """The number of rows before these."""
    share: float | None
    """How much of the input has been read, where its size is known."""
    live: bool
    """Whether the input is a feed that paused after these rows."""
    sheet: str | None
    """The workbook's sheet that they are from."""
    _more_keys: bool
    _strict: bool
    _spec: QuerySpec = field(repr=False)
    _forecast: Forecast = field(repr=False)

    def __len__(self) -> int:
        return self.readings.rows

    @property
    def observed(self) -> tuple[str, ...]:
        """The variables that are evidence."""
        return self._spec.as_given(self.readings.observed)

    @property
    def is_feed(self) -> bool:
        """Whether the input is a pipe, which cannot be read again."""
        return self.readings.origin.is_feed

    def part(self, start: int, stop: int) -> "Batch":
        """Some of its rows."""
        readings = self.readings.part(start, stop)
        return replace(self, readings=readings, kept=self.kept[start:stop], offset=readings.offset)

    def states(self, start: int = 0, stop: int | None = None) -> Iterator[dict[str, str | None]]:
        """Some rows, each as `{variable: state or None}`. The other rows' cells are not looked at."""
        stop = len(self) if stop is None else stop
        # It is for the call on these rows to judge the cells that a learned network never saw.
        reader = EvidenceReader(
            self._spec, self.readings.part(start, stop), self._strict, tests=self.readings.observed
        )
        return reader.states(slice(0, stop - start))

    def numbers(self, row: int) -> dict[str, float]:
        """Those that one row gives for variables with bins, as they were read."""
        return EvidenceReader(self._spec, self.readings, self._strict).numbers_read(row)

    def progress(self, report: Callable[[float], None] | None = None) -> Callable[[float], None]:
        """A `progress` for the call on this batch, which warns early if the whole input will take very long."""
        self._forecast.rows = (self.offset + len(self)) / (self.share or 1)
        self._forecast.report = report
        return self._forecast

    def output(self, results: Any) -> Any:
        """An Arrow table of the rows' numbers, the kept columns, and then an Arrow table of results."""
        return output_table(self.kept, results, self.offset)


def read_batches(
    source: str | os.PathLike[str] | Mapping[str, str],
    query: "Query | Tracker",
    *,
    errors: Errors = "raise",
    notation: Notation = PLAIN,
    encoding: str = "utf-8",
    sheet: str | None = None,
    header_rows: int = 1,
    keep_readings: bool = False,
    added_columns: int = 0,
    lull: float | None = None,
    fixed_columns: bool = True,
) -> Generator[Batch, None, None]:
    """Read a file of any size, in batches that fit the query's `memory_limit`. There is at least one.

    Args:
        source: a path; "-" for standard input; or one row that was typed, as `{variable: text}`.
        header_rows: how many rows the header has. The first names the columns.
        keep_readings: whether the evidence columns are passed through too.
        added_columns: how many columns you will compute beyond those of `evaluate`. They make batches shorter.
        lull: the seconds of quiet after which a pipe's rows make a batch. With None, they wait for a full one.
        fixed_columns: whether every batch must keep the same columns, as any output but JSON Lines needs.
    """
    spec = spec_of(query)
    schema = _schema_for(query, notation, header_rows)
    if isinstance(source, Mapping):
        yield from as_batches([_typed_row(source, schema)], spec, schema, errors, keep_readings)
        return
    path = os.fsdecode(source)
    size = batch_bytes_for(spec.options.memory_limit)
    tracked = not isinstance(query, Query)
    origin = Origin(is_feed=is_pipe(path))
    if not isinstance(query, Query) and not origin.is_feed:
        from tensorsdp.tasks.tracking.tracker import files_taken

        if (earlier := files_taken(query)) is not None:
            origin = Origin(file=mark_file(path, earlier))
    with open_pieces(
        path, schema, encoding, sheet, keep_readings, size, lull, tracked, errors == "raise"
    ) as pieces:
        batches = as_batches(pieces, spec, schema, errors, keep_readings, added_columns, origin=origin)
        yield from _with_fixed_columns(batches) if fixed_columns else batches


def read_whole(
    path: str | os.PathLike[str],
    query: "Query | Tracker",
    *,
    errors: Errors = "raise",
    notation: Notation = PLAIN,
    encoding: str = "utf-8",
    sheet: str | None = None,
    header_rows: int = 1,
) -> Readings:
    """As `read_batches`, but all the rows at once, for a call such as `calibrate`."""
    schema = _schema_for(query, notation, header_rows)
    return open_readings(
        read_table(os.fsdecode(path), schema, encoding, sheet, errors == "raise"), schema, errors
    )


def _schema_for(query: "Query | Tracker", notation: Notation, header_rows: int) -> Schema:
    return replace(
        schema_of(query), notation=notation, header_rows=check_whole("header_rows", header_rows, 1)
    )


def _typed_row(given: Mapping[str, str], schema: Schema) -> Piece:
    """Nobody types a column that is not wanted, so each name must be known. Any may be left out, though."""
    cells: dict[str, str] = {}
    for name, text in given.items():
        variable = name if name in (*schema.stamps, schema.groups) else schema.variable(name)
        if variable is None:
            raise ReadingError(unknown(name, "a variable", schema.network.variables))
        if variable in cells:
            raise ReadingError(f"it gives {quote(variable)} twice")
        cells[variable] = text
    # An argument of a command may hold bytes that are not text, which Arrow would refuse.
    table = pa.table(
        {name: [text.encode(errors="backslashreplace").decode()] for name, text in cells.items()}
    )
    PointGuard(schema).check(table)
    return Piece([cells], table, 1.0, more_keys=True)


def as_batches(
    pieces: Iterable[Piece],
    spec: QuerySpec,
    schema: Schema,
    errors: str,
    keep_readings: bool,
    added_columns: int = 0,
    offset: int = 0,
    origin: Origin = Origin(),  # noqa: B008
) -> Iterator[Batch]:
    """Cut pieces into batches, the first of which has `offset` rows before it.

    A batch is short enough for its cells and its results to fit. The readers have already bounded the text in them.
    """
    is_first = True
    forecast = Forecast(spec, 0)
    batch_bytes = batch_bytes_for(spec.options.memory_limit)
    surprises = Surprises()
    first_row = offset
    for readings, table, share, paused, more_keys, sheet, broken in pieces:
        if broken and errors == "raise":
            raise ReadingError(broken)
        refuse_repeats(table.column_names)
        header = schema.header(tuple(table.column_names))
        if header.names_a_variable:
            check_columns(schema, header, needs_sensors=not more_keys)
        kept = table.select(schema.passed_through(table.column_names, keep_readings))
        rows = len(readings)
        columns = 1 + table.num_columns + len(schema.observed or ()) + _RESULT_COLUMNS + added_columns
        count = -(-rows // max(1, min(BATCH_ROWS, batch_bytes // (CELL_BYTES * columns))))
        size = -(-rows // count) if rows else 1  # Equal batches, so that the last is not a handful of rows.
        for at in range(0, rows or is_first, size):
            span = slice(at, at + size)
            # The JSON objects of one batch may lack all the variables that the rest of the file has.
            opened = open_readings(
                readings[span],
                schema,
                errors,
                allow_no_evidence=header.names_a_variable,
                offset=offset + at,
                guarded=False,
            )
            opened.origin = origin._replace(is_broken=bool(broken))
            opened.surprises = surprises
            opened.expected_rows = (offset + rows - first_row) / (share or 1)
            yield Batch(
                opened,
                kept[span],
                offset + at,
                share,
                paused,
                sheet,
                more_keys,
                errors == "raise",
                spec,
                forecast,
            )
        offset = offset + rows
        is_first = False


def _with_fixed_columns(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The first batch sets the columns. A monitor must not stop for a new JSON key, so it gets a column for those."""
    first = next(batches)
    fields = first.kept.schema
    gathers = first.live and first._more_keys
    for batch in chain([first], batches):
        late = (
            []
            if batch.kept.schema.equals(fields)
            else [field.name for field in batch.kept.schema if field not in fields]
        )
        if gathers:
            name = unused_name(_OTHER_KEYS, fields.names)
            kept = with_columns(batch.kept.drop_columns(late), {name: as_objects(batch.kept.select(late))})
            batch = replace(batch, kept=kept)
        elif late:
            raise ReadingError(
                f"after row {batch.offset}, the key {quote(late[0])} is new or has a new type, but the output's "
                "columns are set. Write JSON Lines; or read from a file, whose keys are all known beforehand"
            )
        yield batch
