"""Selecting the one reading that `why`, `next` or `plot` reports on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorsdp import (
    Query,
    ReadingError,
    TooLargeError,
    files,
)
from tensorsdp.cli.batches import Advance, map_batches
from tensorsdp.cli.inputs import Errors, Input
from tensorsdp.cli.terminal import say, show
from tensorsdp.files import Batch
from tensorsdp.text import as_read, counted, printable


@dataclass(frozen=True)
class SelectedRow:
    cells: dict[str, str | None]
    """Each evidence column's state, or None."""
    place: str
    """Its row and the columns passed through; empty for `--reading`."""
    numbers: dict[str, float]
    readings: Any
    """The row as it was read, with its numbers."""

    def __str__(self) -> str:
        read = ", ".join(
            f"{name}={as_read(state, self.numbers[name]) if name in self.numbers else state}"
            for name, state in self.cells.items()
            if state is not None
        )
        return printable(f"{self.place or 'Reading'}: {read or 'nothing observed'}")

    def impossible(self) -> ReadingError:
        return ReadingError(f"{self}: this is impossible under the network (Pr(s) = 0)")

    @contextmanager
    def if_possible(self) -> Iterator[None]:
        """Wrap the calls on this reading, so that a refusal of it as impossible shows the reading."""
        try:
            yield
        except ReadingError as error:
            if "impossible" not in str(error):
                raise
            raise self.impossible() from None


def select_row(query: Query, source: Input) -> SelectedRow:
    """The reading of `--reading` or `--row`. With neither, it is the first row that has the lowest SDP."""
    if source.path is not None and source.row is None:
        return _most_fragile(query, source)
    # Only this row's cells are read, and a report on it cannot pass over a bad one.
    wanted = source.row or 1
    source = replace(source, errors=Errors.raise_)
    with map_batches(query, source, lambda batch, _: batch, bar=False) as batches:
        for batch in batches:
            if wanted <= (rows := batch.offset + len(batch)):
                break
    with source.located():
        if wanted > rows:
            raise ReadingError(f"it has {counted(rows, 'row')}, so there is no --row {wanted}")
        return _row_of(source, batch, wanted - 1 - batch.offset)


def _most_fragile(query: Query, source: Input) -> SelectedRow:
    def scored(batch: Batch, advance: Advance) -> tuple[Batch, Any]:
        result = query.evaluate(batch.readings, errors=source.errors.value, progress=advance)
        # An impossible row is the last resort, and an invalid one is never taken.
        return batch, np.select([result.ok, result.status == "impossible"], [result.sdp_lower, 2], np.inf)

    selected = None
    lowest = np.inf
    rows = 0
    invalid = 0
    try:
        with map_batches(query, source, scored) as results:
            for batch, sdp in results:
                rows = rows + len(sdp)
                invalid = invalid + int(np.isinf(sdp).sum())
                if sdp.min(initial=np.inf) < lowest:
                    selected = _row_of(source, batch, int(sdp.argmin()))
                    lowest = sdp.min()
    except TooLargeError as error:
        raise TooLargeError(
            f"give --row N: the row with the lowest SDP cannot be found, since {error.text(as_flags=True)}"
        ) from None
    if selected is None:
        with source.located():
            raise ReadingError("all its rows have bad cells" if rows else "it has no rows")
    if invalid:
        say(f"{counted(invalid, 'row')} with a bad cell: left out")
    if rows > 1 and lowest < 2:
        show(f"Of {rows:,} rows, this has the lowest SDP; --row N chooses another.")
    return selected


def _row_of(source: Input, batch: Batch, at: int) -> SelectedRow:
    (cells,) = batch.states(at, at + 1)
    as_given = batch.numbers(at), batch.part(at, at + 1).readings
    if source.path is None:
        return SelectedRow(cells, "", *as_given)
    texts = zip(batch.kept.column_names, files.as_texts(batch.kept.slice(at, 1)), strict=True)
    others = ", ".join(f"{name}={text}" for name, (text,) in texts if text)
    return SelectedRow(cells, f"Row {batch.offset + at + 1}" + (f" ({others})" if others else ""), *as_given)
