"""Where a command's tables go: a file that appears whole, a pipe, or a terminal."""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from tensorsdp import QueryError, files
from tensorsdp.cli.shown_rows import show_results

BINARY = {"parquet": "Parquet", "xlsx": "a workbook"}


class Format(StrEnum):
    csv = "csv"
    tsv = "tsv"
    jsonl = "jsonl"
    parquet = "parquet"
    xlsx = "xlsx"


OutputPath = Annotated[
    str | None,
    typer.Option(
        "-o", "--output", metavar="OUT", help="A .csv, .tsv, .jsonl, .parquet or .xlsx file to write."
    ),
]

OutputFormat = Annotated[
    Format | None, typer.Option("--format", help="The output's format, where no ending gives it.")
]


def choose_format(output: str | None, format: Format | None) -> str | None:
    """The format to write; None for a table in the terminal."""
    chosen = _named_format(output, format)
    if chosen in BINARY and is_terminal(output):
        raise typer.BadParameter(f"{BINARY[chosen]} is not for a terminal; give -o a file, or use a pipe")
    return chosen


def is_terminal(output: str | None) -> bool:
    """Whether the output leads to a terminal, by whatever path. None and "-" stand for standard output."""
    if output in (None, "-"):
        return sys.stdout.isatty()
    if not Path(output).is_char_device():
        return False
    with open(output, "wb") as device:
        return device.isatty()


def allows_bar(output: str | None, format: str | None) -> bool:
    """Whether a progress bar may be shown. It would garble rows that go to a terminal as they come."""
    return format is None or not is_terminal(output)


def _named_format(output: str | None, format: Format | None) -> str | None:

    if output in (None, "-"):
        return str(format) if format else None if sys.stdout.isatty() else "csv"
    if os.path.isdir(output):
        raise QueryError(f"{output} is a folder; -o takes the name of a file")
    ending = files.format_of(output)
    if format and ending and format != ending:
        raise typer.BadParameter(f"--format {format} contradicts the ending of the output, which is {ending}")
    if format or ending:
        return str(format or ending)
    if os.path.exists(output) and (not os.path.isfile(output) or output.startswith("/dev/")):
        return "csv"
    raise QueryError(
        f"{output}: its ending names no format; use .csv, .tsv, .jsonl, .parquet or .xlsx, or --format"
    )


def refuse_overwriting(output: str | None, *inputs: str | None) -> None:
    """Refuse an output that is one of the inputs, under any name. "-" stands for a standard stream."""
    written = _identity(output or "-", sys.stdout)
    for path in inputs:
        if written and path is not None and written == _identity(path, sys.stdin):
            name = "standard output" if output in (None, "-") else output
            raise QueryError(f"{name} is also an input; write the results to another file")


def _identity(path: str, stream: Any) -> tuple[int, int] | None:
    try:
        status = os.stat(stream.fileno() if path == "-" else path)
    except OSError:  # What cannot be found is reported by whoever opens it.
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def write(
    tables: Iterable[Any],
    output: str | files.Replacement | None,
    format: str | None,
    live: Callable[[], bool] = lambda: False,
) -> None:
    """Write one or more Arrow tables of the same columns. `live` says whether the input paused after the last."""

    if format is None:
        show_results(iter(tables), live)
    else:
        files.write_results(tables, sys.stdout.buffer if output is None or output == "-" else output, format)
    sys.stdout.flush()  # The summary on standard error must come after the rows.
