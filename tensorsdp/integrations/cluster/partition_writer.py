"""What a worker does with one partition. It is safe to repeat, since Dask may run it twice, even at once."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from tensorsdp.errors import ReadingError, RowWarning, TensorSDPWarning
from tensorsdp.files import Summary
from tensorsdp.files.batches import as_batches
from tensorsdp.files.output import output_table
from tensorsdp.integrations.cluster.dataset import Partition, reading
from tensorsdp.integrations.pickled_query import PickledQuery
from tensorsdp.io.extras import require
from tensorsdp.io.files import naming, replacing
from tensorsdp.io.readings.parquet import ParquetReader
from tensorsdp.io.readings.sources import Piece
from tensorsdp.io.results.sinks import write_tables
from tensorsdp.io.tables import with_columns
from tensorsdp.model.notation import Notation
from tensorsdp.query import Errors, schema_of, spec_of


class PartitionReport(NamedTuple):
    """What a worker sends back for a finished partition."""

    rows: int
    summary: Summary
    warnings: list[Warning]


@dataclass(frozen=True)
class PartitionWriter:
    """Evaluates partitions and writes their results. One is made for a run, and sent to each worker."""

    pickled: PickledQuery
    observed: tuple[str, ...]
    kept: Any
    errors: Errors
    keep_readings: bool
    notation: Notation
    batch_bytes: int

    def run(self, partition: Partition, part: Path) -> PartitionReport:
        """Write a partition's results to `part`, unless they are there."""
        rows = partition.stop - partition.start
        if (summary := self._recount(part, rows)) is not None:
            return PartitionReport(rows, summary, [])
        summary = Summary()
        with (
            _recorded() as caught,
            closing(self._outputs(partition, summary)) as tables,
            naming(part),
            replacing(part) as path,
            open(path, "wb") as file,
        ):
            write_tables(tables, file, "parquet")
        # A RowWarning is dropped, since the summary counts those rows by their numbers in the whole input.
        ours = [each.message for each in caught if isinstance(each.message, TensorSDPWarning)]
        return PartitionReport(rows, summary, [each for each in ours if not isinstance(each, RowWarning)])

    def _outputs(self, partition: Partition, summary: Summary) -> Any:
        query = self.pickled.open()
        done = 0
        with reading(partition.name), open(partition.path, "rb") as file:
            reader = ParquetReader(file)
            evidence = set(reader.names).difference(self.kept.names)
            tables = reader.tables(self.batch_bytes, evidence, partition.start, partition.stop)
            pieces = (Piece(table, table) for table in (_with_keys(each, partition) for each in tables))
            for batch in as_batches(
                pieces,
                spec_of(query),
                replace(schema_of(query), notation=self.notation),
                self.errors,
                self.keep_readings,
                offset=partition.start,
            ):
                results = query.evaluate(batch.readings, errors=self.errors).to_arrow()
                kept = batch.kept.select(self.kept.names).cast(self.kept)
                output = output_table(kept, results, partition.offset + done)
                summary.add(self.observed, self.kept.names, output)
                done += len(output)
                yield output
            if done != partition.stop - partition.start:
                raise ReadingError("it has fewer rows than its footer had when the run began")

    def _recount(self, part: Path, rows: int) -> Summary | None:
        """The summary of a finished part; None if it is missing or damaged."""
        summary = Summary()
        try:
            with open(part, "rb") as file:
                for table in ParquetReader(file).tables(self.batch_bytes):
                    summary.add(self.observed, self.kept.names, table)
                    rows -= len(table)
        except (OSError, ReadingError):
            return None
        return None if rows else summary


def _with_keys(table: Any, partition: Partition) -> Any:
    keys = {
        key: pa.repeat(pa.scalar(value, pa.string()), len(table)) for key, value in partition.keys.items()
    }
    return with_columns(table, keys)


@contextmanager
def _recorded() -> Iterator[list[warnings.WarningMessage]]:
    """Record the warnings of a block. That is not thread-safe, so a worker with several threads logs them."""
    if require("distributed", "dask").get_worker().state.nthreads > 1:
        yield []
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TensorSDPWarning)
        yield caught
