"""A run from a Parquet dataset to a folder of results, as the client sees it."""

import math
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tensorsdp.errors import ReadingError, TooLargeError
from tensorsdp.files import Summary
from tensorsdp.integrations.cluster.connection import ClusterError, watching
from tensorsdp.integrations.cluster.dataset import MOST_ROWS, open_dataset
from tensorsdp.integrations.cluster.folder import OutputFolder
from tensorsdp.integrations.cluster.partition_writer import PartitionReport, PartitionWriter
from tensorsdp.integrations.pickled_query import PickledQuery
from tensorsdp.io.extras import require
from tensorsdp.io.tables import batch_bytes_for
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.query import Errors, Query, schema_of, spec_of
from tensorsdp.tuning import SECONDS

# A partition takes about five seconds: little to lose if a worker dies, and far more than Dask's own overhead.
_PARTITION_WORK = 5 / SECONDS


class ClusterRun:
    """A run from `readings` to `output`. The constructor makes every check that needs no cluster."""

    def __init__(
        self,
        query: Query,
        readings: str,
        output: str,
        *,
        errors: Errors = "raise",
        keep_readings: bool = False,
        other_inputs: Iterable[str] = (),
        notation: Notation = PLAIN,
    ) -> None:
        self._query = query
        self._errors = errors
        self._keep_readings = keep_readings
        self._notation = notation
        # An output inside the input folder is refused first, or its files would be taken for readings.
        OutputFolder(output, [readings, *other_inputs])
        self.dataset = open_dataset(readings, schema_of(query), keep_readings)
        self._folder = OutputFolder(output, [file.name for file in self.dataset.files])
        self._observed = spec_of(query).as_given(self.dataset.observed)
        operations = query.explain(observed=self._observed).operations
        # NaN means that no plan serves every row. Each row is then planned alone, and taken to be expensive.
        operations = spec_of(query).options.max_work if math.isnan(operations) else max(operations, 1)
        self.partitions = self.dataset.partitions(int(max(1, min(MOST_ROWS, _PARTITION_WORK / operations))))
        files = [(file.path, file.stamp, file.keys) for file in self.dataset.files]
        spans = [(each.offset, each.start, each.stop) for each in self.partitions]
        self._fingerprint = spec_of(query).digest(
            version("tensorsdp"), errors, keep_readings, notation, files, spans
        )
        self._parts: list[Path] = []

    @contextmanager
    def started(self) -> Iterator[int]:
        """Claim the output, and give the number of partitions that an earlier run finished."""
        with self._folder.staging(self._fingerprint, len(self.partitions), self.dataset.rows) as self._parts:
            try:
                yield sum(part.exists() for part in self._parts)
            except (ReadingError, TooLargeError):
                # Fixing either changes the input or the query, so the finished parts can never be reused.
                self._folder.discard()
                raise

    def run(self, client: Any, threads: int, advance: Callable[[int], None]) -> Summary:
        """Finish the output, and give its summary. `advance` gets each partition's rows."""
        distributed = require("distributed", "dask")
        dataset = self.dataset
        batch_bytes = batch_bytes_for(spec_of(self._query).options.memory_limit)
        writer = PartitionWriter(
            PickledQuery.of(self._query, threads),
            self._observed,
            dataset.kept,
            self._errors,
            self._keep_readings,
            self._notation,
            batch_bytes,
        )
        name = f"sdp-{uuid.uuid4().hex}"
        with watching():
            # Dask computes a task's result again if its worker dies, whereas scattered data would be lost.
            shared = client.submit(_itself, writer, key=f"query-{name}")
            keys = [(name, at) for at in range(len(self._parts))]
            futures = client.map(
                PartitionWriter.run, [shared] * len(keys), self.partitions, self._parts, key=keys
            )
            summaries = {}
            try:
                for future in distributed.as_completed(futures, loop=client.loop):
                    report: PartitionReport = future.result()
                    summaries[future.key] = report.summary
                    future.release()
                    advance(report.rows)
                    for warning in report.warnings:
                        warnings.warn(warning, stacklevel=2)
            except FileNotFoundError as error:
                dataset.check_unchanged()
                raise ClusterError(
                    f"a worker cannot find {error.filename}; it must see the same files at the same paths"
                ) from None
            finally:
                for future in futures:
                    future.release()
        dataset.check_unchanged()
        self._folder.publish()
        whole = Summary()
        for key in keys:
            whole.extend(summaries[key])
        return whole


def _itself(writer: PartitionWriter) -> PartitionWriter:
    return writer
