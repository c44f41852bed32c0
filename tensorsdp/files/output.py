"""Tables of output: joining results to their input, and writing them."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tensorsdp.io.files import naming, replacing
from tensorsdp.io.readings.sources import ENDINGS
from tensorsdp.io.results.sinks import write_tables
from tensorsdp.io.tables import text_slices, with_columns
from tensorsdp.io.texts import as_text, plain
from tensorsdp.model.arguments import check_choice
from tensorsdp.tasks.result import Result
from tensorsdp.text import printable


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
    """A result as an Arrow table. A tracker's gets a column `<sensor>_truthful` for each sensor."""
    health = result.health.to_dict() if hasattr(result, "health") else {}
    return with_columns(result.to_arrow(), {f"{name}_truthful": each for name, each in health.items()})


def format_of(path: str | os.PathLike[str]) -> str | None:
    """The format that a file's ending names: "csv", "tsv", "jsonl", "parquet" or "xlsx"."""
    return ENDINGS.get(PurePath(path).suffix.lower())


def write_results(
    tables: Iterable[Any], target: str | os.PathLike[str] | IO[bytes], format: str | None = None
) -> None:
    """Write one or more Arrow tables of the same columns, each as it comes, to a path or a binary file.

    A file at a path appears whole or not at all. Text is written so that no spreadsheet runs it, and no terminal
    obeys it.
    """
    if isinstance(target, str | os.PathLike):
        format = format or format_of(target)
    check_choice("format", format, dict.fromkeys(ENDINGS.values()))
    with ExitStack() as stack:
        if isinstance(target, str | os.PathLike):
            stack.enter_context(naming(target))
            target = stack.enter_context(stack.enter_context(replacing(target)).open("wb"))
        file: Any = _Terminal(target) if target.isatty() else target
        write_tables(tables, file, str(format))


def as_texts(table: Any) -> list[list[str]]:
    """Each column of an Arrow table, as the texts that a CSV file would hold. A null is empty."""
    pairs = zip(table.schema, table.columns, strict=True)
    return [as_text(plain(field, column)).fill_null("").to_pylist() for field, column in pairs]


def first_rows(tables: Iterator[Any], most: int) -> tuple[Any, int]:
    """The rows to show of some tables, which are fewer than `most` if they are very long; and how many were read."""
    shown, rows = None, 0
    for table in tables:
        rows += len(table)
        shown = next(text_slices((table if shown is None else pa.concat_tables([shown, table]))[:most]))
        if len(shown) < rows:
            break
    return shown, rows


class _Terminal:
    """A terminal that takes whole lines of UTF-8 text, and spells out the control characters in them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.flush = file, file.flush

    def write(self, data: Any) -> None:
        for line in bytes(data).decode().split("\n")[:-1]:
            text = "\t".join(map(printable, line.split("\t"))) + "\n"
            self._file.write(text.encode(sys.stdout.encoding, "backslashreplace"))
