"""The one loop over the batches of a command's input."""

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from tensorsdp import Query, ReadingError, Result, files
from tensorsdp.cli.inputs import Input
from tensorsdp.cli.outcome import stop_if_signalled
from tensorsdp.cli.progress import progress_bar
from tensorsdp.files import Batch, Summary
from tensorsdp.questions import spelling

if TYPE_CHECKING:
    from tensorsdp import Tracker  # Importing it loads Numba.

T = TypeVar("T")

Advance = Callable[[float], None]
"""Tells the progress bar and the forecast that so many more rows are done."""


def map_batches(
    query: Query,
    source: Input,
    work: Callable[[Batch, Advance], T],
    *,
    bar: bool = True,
    added_columns: int = 0,
    tracker: "Tracker | None" = None,
) -> "closing[Generator[T, None, None]]":
    """For a `with` block: what `work` gives for each batch. There is at least one batch.

    A `ReadingError` from the reader or from `work` gets the name of the input. The progress bar is cleared
    after the last batch.
    """
    pa.enable_signal_handlers(False)  # They would turn a signal during a read into an error of their own.
    batches = files.read_batches(
        spelling.reading(source.pairs or (), query.network) if source.path is None else source.path,
        tracker or query,
        errors=source.errors.value,
        notation=source.flags.notation,
        encoding=source.flags.encoding,
        sheet=source.flags.sheet,
        header_rows=source.flags.header_rows,
        keep_readings=source.keep_readings,
        added_columns=added_columns,
        lull=source.lull,
        fixed_columns=source.fixed_columns,
    )

    def results() -> Generator[T, None, None]:
        with closing(batches), source.located(), progress_bar(bar) as shown:
            for batch in batches:
                advance = batch.progress(shown.expect(len(batch), batch.share) if shown else None)
                yield from _until_a_bad_row(work, batch, advance)
                stop_if_signalled()

    return closing(results())


def _until_a_bad_row(work: Callable[[Batch, Advance], T], batch: Batch, advance: Advance) -> Iterator[T]:
    """A feed cannot be read again, so the rows that came with a bad one are answered first. Halving finds them."""
    try:
        found = work(batch, advance)
    except ReadingError:
        if not batch.is_feed or len(batch) < 2:
            raise
    else:
        yield found
        return
    for start, stop in ((0, len(batch) // 2), (len(batch) // 2, len(batch))):
        yield from _until_a_bad_row(work, batch.part(start, stop), advance)


def evaluate_batches(
    query: Query,
    source: Input,
    summary: Summary,
    *,
    bar: bool = True,
    tracker: "Tracker | None" = None,
    posteriors: Sequence[str] = (),
) -> "closing[Generator[tuple[Result, Any], None, None]]":
    """For a `with` block: each batch's result and its table of output, which is counted in `summary`."""

    def evaluate(batch: Batch, advance: Advance) -> tuple[Result, Any]:
        call = query.evaluate if tracker is None else functools.partial(tracker.update, posteriors=posteriors)
        result = call(batch.readings, errors=source.errors.value, progress=advance)
        table = batch.output(files.results_table(result))
        summary.add(result.observed, batch.kept.column_names, table)
        summary.live = batch.live
        summary.sheet = batch.sheet
        summary.is_feed |= batch.live or (batch.is_feed and tracker is not None)
        return result, table

    health_columns = 0 if tracker is None else 8 * len(query.hidden)
    return map_batches(query, source, evaluate, bar=bar, added_columns=health_columns, tracker=tracker)
