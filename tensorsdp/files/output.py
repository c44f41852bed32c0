"""Tables of output: joining results to their input, and writing them."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa

from tensorsdp.io.files import Replacement, naming
from tensorsdp.io.readings.sources import ENDINGS
from tensorsdp.io.results.appending import Appender, is_regular
from tensorsdp.io.results.sinks import write_tables
from tensorsdp.io.tables import text_slices
from tensorsdp.io.texts import as_text, plain
from tensorsdp.model.arguments import check_choice
from tensorsdp.tasks.result import Result, rule_of
from tensorsdp.text import printable

_TEXTS = ("csv", "tsv", "jsonl")


def output_table(kept: Any, results: Any, offset: int = 0) -> Any:
    """Join two Arrow tables of the same rows, which have `offset` rows before them in the input.

    >>> output_table(pa.table({"id": ["007"], "sdp": ["old"]}), pa.table({"sdp": [0.5]}), 10).to_pylist()
    [{'row': 11, 'id': '007', 'input_sdp': 'old', 'sdp': 0.5}]
    """
    ours = {"row", *results.column_names}
    taken = ours | set(kept.column_names)
    fields = [pa.field("row", pa.int64())]
    for field in kept.schema:
        name = field.name
        if name in ours:
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
        fields.append(field.with_name(name))
    numbers = pa.array(np.arange(offset + 1, offset + len(results) + 1, dtype=np.int64))
    columns = [numbers, *kept.columns, *results.columns]
    return pa.Table.from_arrays(columns, schema=pa.schema([*fields, *results.schema]))


def results_table(result: Result) -> Any:
    """A result as an Arrow table; but without a tracker's unit and time, which a batch passes through."""
    table = result.to_arrow()
    stamps = min(table.column_names.index(name) for name in ("probability", rule_of(result).field))
    return table.select(range(stamps, table.num_columns))


def format_of(path: str | os.PathLike[str]) -> str | None:
    """The format that a file's ending names: "csv", "tsv", "jsonl", "parquet" or "xlsx"."""
    return ENDINGS.get(PurePath(path).suffix.lower())


def write_results(
    tables: Iterable[Any], target: str | os.PathLike[str] | Replacement | IO[bytes], format: str | None = None
) -> None:
    """Write one or more Arrow tables of the same columns, each as it comes, to a path or a binary file.

    A file at a path appears whole or not at all. Text is written so that no spreadsheet runs it, and no terminal
    obeys it. Text that is added to an open file starts on a new line, and does not repeat that file's header.
    """
    if isinstance(target, str | os.PathLike):
        check_choice("format", format := format or format_of(target), dict.fromkeys(ENDINGS.values()))
        with Replacement(target) as replacement:
            write_results(tables, replacement, format)
    elif isinstance(target, Replacement):
        format = format or format_of(target.path)
        if format in _TEXTS and target.temporary != target.path:
            with naming(target.path):
                write_tables(tables, cast(IO[bytes], _Reopened(target)), str(format))
            return
        with naming(target.path), target.temporary.open("wb") as file:
            try:
                write_results(tables, file, format)
            except KeyboardInterrupt:
                file.raw.close()  # Otherwise closing would wait for a pipe that nobody reads.
                raise
    else:
        check_choice("format", format, dict.fromkeys(ENDINGS.values()))
        sink: Any = _Terminal(target) if target.isatty() else target
        if format in _TEXTS and is_regular(target):
            sink = Appender(target, has_header=format != "jsonl")
        write_tables(tables, sink, str(format))


def as_texts(table: Any) -> list[list[str]]:
    """Each column of an Arrow table, as the texts that a CSV file would hold. A null is empty."""
    pairs = zip(table.schema, table.columns, strict=True)
    return [as_text(plain(field, column)).fill_null("").to_pylist() for field, column in pairs]


def first_rows(tables: Iterator[Any], most: int) -> tuple[Any, int]:
    """The rows to show of some tables, which are fewer than `most` if they are very long; and how many were read."""
    shown = None
    rows = 0
    for table in tables:
        rows += len(table)
        shown = next(text_slices((table if shown is None else pa.concat_tables([shown, table]))[:most]))
        if len(shown) < rows:
            break
    return shown, rows


class _Reopened:
    """Text for a replacement that may be committed while it grows, as the output of a feed is."""

    def __init__(self, target: Replacement) -> None:
        self._target = target

    def write(self, data: Any) -> None:
        with self._target.appending() as file:
            Appender(file, has_header=False).write(data)

    def flush(self) -> None:
        """Nothing is held back."""


class _Terminal:
    """A terminal that takes whole lines of UTF-8 text, and spells out the control characters in them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.flush = file.flush

    def write(self, data: Any) -> None:
        for line in bytes(data).decode().split("\n")[:-1]:
            text = "\t".join(map(printable, line.split("\t"))) + "\n"
            self._file.write(text.encode(sys.stdout.encoding, "backslashreplace"))
