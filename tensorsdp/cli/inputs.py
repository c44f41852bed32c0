"""The readings that a command takes: a file, standard input, or `--reading`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer

from tensorsdp import Query, ReadingError
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.cli.progress import progress_bar

ReadingsPath = Annotated[
    str | None,
    typer.Argument(
        metavar="READINGS", help="A CSV, TSV, JSON Lines, Parquet, .xlsx or case file; - for standard input."
    ),
]


RowNumber = Annotated[
    int | None, typer.Option("--row", metavar="N", min=1, help="Take only this row of READINGS, from 1.")
]


class Errors(StrEnum):
    raise_ = "raise"
    mark = "mark"


OnErrors = Annotated[Errors, typer.Option("--errors", help="Stop at a bad cell, or mark its row invalid.")]


@dataclass(frozen=True)
class Input:
    """Where a command's readings come from, and how to read them. Making one refuses a wrong call."""

    flags: QueryFlags
    path: str | None
    pairs: list[str] | None
    """The values of `--reading`."""
    errors: Errors = Errors.raise_
    keep_readings: bool = False
    row: int | None = None
    lull: float | None = None
    """As for `read_batches`."""
    fixed_columns: bool = True
    """False for JSON Lines output, which can take a key that comes late."""

    def __post_init__(self) -> None:
        if self.path is not None and self.pairs is not None:
            raise typer.BadParameter("give READINGS or --reading, not both")
        if self.path is None and self.pairs is None:
            raise typer.BadParameter("give a file of READINGS, - for standard input, or --reading A=x,B=y")
        if self.row is not None and self.path is None:
            raise typer.BadParameter("--row chooses a row of READINGS, not of --reading")

    @contextmanager
    def located(self) -> Iterator[None]:
        """Put the name of the input before the message of a `ReadingError`."""
        try:
            yield
        except ReadingError as error:
            name = {None: "--reading", "-": "standard input"}.get(self.path, self.path)
            raise ReadingError(f"{name}: {error.args[0]}", *error.args[1:]) from None


@contextmanager
def whole_cases(
    flags: QueryFlags, path: str, query: Query, errors: Errors, times: int = 1
) -> Iterator[tuple[Any, Any]]:
    """For calls that need all cases at once: their table, and a `progress` for going through it so many `times`."""
    with Input(flags, path, None).located(), progress_bar() as bar:
        table = flags.read_whole(path, query, errors.value)
        yield table, bar.expect(times * table.rows, 1) if bar else False
