"""The one loop over the batches of a command's input."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

from tensorsdp.backends.forecast import Forecast
from tensorsdp.cli import parsing
from tensorsdp.cli.inputs import Input
from tensorsdp.cli.outcome import stop_if_signalled
from tensorsdp.cli.summary import Summary, progress_bar
from tensorsdp.io.readings import open_readings
from tensorsdp.io.readings.guards import FileGuard
from tensorsdp.query import Query, spec_of
from tensorsdp.tasks.result import Result

if TYPE_CHECKING:
    from tensorsdp.io.readings.sources import Batch
    from tensorsdp.tasks.tracking.tracker import Tracker

T = TypeVar("T")

Advance = Callable[[float], None]
"""Tells the progress bar and the forecast that so many more rows are done."""


def map_batches(
    query: Query,
    source: Input,
    work: Callable[["Batch", Advance], T],
    *,
    bar: bool = True,
    candidates: int = 0,
) -> "closing[Generator[T, None, None]]":
    """For a `with` block: what `work` gives for each batch. There is at least one batch.

    A `ReadingError` from the reader or from `work` gets the name of the input. The progress bar is cleared
    after the last batch. `candidates` is the number of columns that `work` adds beyond the usual results.
    """
    batches = _read(query, source, candidates)

    def results() -> Generator[T, None, None]:
        with closing(batches), source.located(), progress_bar(bar) as shown:
            forecast, rows = Forecast(spec_of(query), 0), 0
            for batch in batches:
                rows += batch.readings.rows
                forecast.rows = rows / (batch.share or 1)
                forecast.report = shown.expect(batch.readings.rows, batch.share) if shown else None
                yield work(batch, forecast)
                stop_if_signalled()

    return closing(results())


def evaluate_batches(
    query: Query, source: Input, summary: Summary, *, bar: bool = True, tracker: "Tracker | None" = None
) -> "closing[Generator[tuple[Result, Any], None, None]]":
    """For a `with` block: each batch's result and its table of output, which is counted in `summary`."""
    from tensorsdp.io.results.output import output_table, with_columns

    def evaluate(batch: "Batch", advance: Advance) -> tuple[Result, Any]:
        result = (query.evaluate if tracker is None else tracker.update)(
            batch.readings, errors=source.errors.value, progress=advance
        )
        health = result.health.to_dict() if hasattr(result, "health") else {}
        fields = with_columns(result.to_arrow(), {f"{name}_truthful": each for name, each in health.items()})
        table = output_table(batch.kept, fields, batch.offset)
        summary.add(result.observed, batch.kept.column_names, table)
        summary.live, summary.sheet = batch.live, batch.sheet
        return result, table

    return map_batches(
        query, source, evaluate, bar=bar, candidates=3 * len(spec_of(query).sensors) * bool(tracker)
    )


def _read(query: Query, source: Input, candidates: int) -> Generator["Batch", None, None]:
    import pyarrow as pa

    from tensorsdp.io.readings.sizes import batch_bytes_for
    from tensorsdp.io.readings.sources import Batch, read_batches
    from tensorsdp.io.results.output import RESULT_COLUMNS, passed_through

    pa.enable_signal_handlers(False)  # They would turn a signal during a read into an error of their own.
    schema, errors = source.schema(query), source.errors.value
    if source.path is not None:
        return read_batches(
            source.path,
            schema,
            errors=errors,
            encoding=source.flags.encoding,
            sheet=source.flags.sheet,
            live=source.live,
            fixed_columns=source.fixed_columns,
            keep_readings=source.keep_readings,
            batch_bytes=batch_bytes_for(spec_of(query).options.memory_limit),
            added_columns=RESULT_COLUMNS + candidates,
        )
    cells = parsing.reading(source.pairs or (), schema)
    # An argument may hold bytes that are not text, which Arrow would refuse.
    texts = {name: [cell.encode(errors="backslashreplace").decode()] for name, cell in cells.items()}
    with source.located():
        FileGuard(schema).check(pa.table(texts), may_be_last=False)
    kept = pa.table(texts).select(passed_through(list(cells), schema, source.keep_readings))
    return (batch for batch in [Batch(open_readings(cells, schema, errors), kept, 0, 1.0)])
