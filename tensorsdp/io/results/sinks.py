"""Writing a stream of Arrow tables as CSV, TSV, JSON Lines, Parquet or a workbook."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tensorsdp.io.results.workbook import write_workbook
from tensorsdp.io.tables import text_slices
from tensorsdp.io.texts import delimited_header, delimited_lines, for_parquet, json_lines, to_json


def write_tables(tables: Iterable[Any], file: IO[bytes], format: str) -> None:
    """Write one or more tables of the same columns, each as it comes. Nothing is written before the first."""
    tables = iter(tables)
    first = next(tables)
    tables = chain([first], tables)
    if format == "parquet":
        _write_parquet(map(for_parquet, tables), file)
        return
    if format == "xlsx":
        write_workbook(first.column_names, tables, file)
        return
    delimiter = {"csv": ",", "tsv": "\t", "jsonl": ""}[format]
    if delimiter:
        file.write(delimited_header(first.column_names, delimiter))
    keys = 0 if delimiter else sum(len(to_json(name).encode()) for name in first.column_names)
    for table in tables:
        for some in text_slices(table, keys):
            file.write(delimited_lines(some, delimiter) if delimiter else json_lines(some))
        file.flush()


def _write_parquet(tables: Iterable[Any], file: IO[bytes]) -> None:
    gate = _Gate(file)
    writer = None
    try:
        for table in tables:
            # Only text gets a dictionary: one for probabilities costs more than all the rest of the writing.
            texts = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
            writer = writer or pq.ParquetWriter(gate, table.schema, use_dictionary=texts)
            writer.write_table(table)
    except BaseException:
        gate.shut = True
        if writer:
            with suppress(pa.ArrowException, OSError):
                writer.close()
        raise
    if writer:
        writer.close()


class _Gate:
    """A file that ignores writes once it is shut.

    A Parquet writer adds its footer even after an error, which would make an unfinished file look complete.
    """

    closed = shut = False

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, data: bytes) -> int:
        return len(data) if self.shut else self._file.write(data)
