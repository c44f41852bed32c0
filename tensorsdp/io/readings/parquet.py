"""A Parquet file, or some of its rows, as Arrow tables of bounded size.

The size of a file says little about the memory that its rows take: pages are compressed, and a dictionary
stores a long text once for any number of rows. So each row group is decoded in steps, whose length comes
from the footer and the dictionaries, and short steps are joined again.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.schema import check_width
from tensorsdp.io.tables import CELL_BYTES, longest_text

_MAX_ROWS = 2**16

# Where the footer cannot rule out that a few rows hold most of the bytes, each row is taken to be this long.
_CAUTIOUS_ROW_BYTES = 2**13

# pyarrow cannot read text in these encodings as a dictionary.
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn pyarrow's complaints about a file's contents into a `ReadingError`."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ReadingError(f"it cannot be read as Parquet: {' '.join(str(error).split())}") from None


class ParquetReader:
    """An open Parquet file. Making one reads only the footer."""

    def __init__(self, file: IO[bytes]) -> None:
        with refusing_damage():
            footer = pq.ParquetFile(file)
            self._file = file
            self._metadata = footer.metadata
            check_width(self._metadata.num_columns)
            self.fields = footer.schema_arrow
            self.names: list[str] = self.fields.names
            self.group_rows = tuple(
                self._metadata.row_group(at).num_rows for at in range(footer.num_row_groups)
            )
            if sum(self.group_rows) != self._metadata.num_rows or min(self.group_rows, default=0) < 0:
                raise pa.ArrowInvalid("its row groups do not add up to its number of rows")
            self._leaves = list(footer.schema)

    def tables(
        self, batch_bytes: int, evidence: Collection[str] = (), start: int = 0, stop: int | None = None
    ) -> Iterator[Any]:
        """Rows `start` to `stop`, as one or more tables. The `evidence` may stay dictionary-encoded."""
        held: list[Any] = []
        rows = size = 0
        with refusing_damage():
            for step in self._steps(batch_bytes, set(evidence), start, stop):
                step.validate(full=True)  # The reader does not check that strings are UTF-8.
                added = step.get_total_buffer_size()
                if held and (size + added > batch_bytes or rows + len(step) > _MAX_ROWS):
                    yield pa.Table.from_batches(held)
                    held = []
                    rows = 0
                    size = 0
                held.append(step)
                rows = rows + len(step)
                size = size + added
            yield pa.Table.from_batches(held) if held else self.fields.empty_table()

    def _steps(self, batch_bytes: int, evidence: set[str], start: int, stop: int | None) -> Iterator[Any]:
        edges = [0, *accumulate(self.group_rows)]
        stop = edges[-1] if stop is None else stop
        groups = [at for at in range(len(edges) - 1) if max(edges[at], start) < min(edges[at + 1], stop)]
        texts = [at for at, leaf in enumerate(self._leaves) if leaf.physical_type == "BYTE_ARRAY"]
        deltas, large = self._survey(groups, texts, batch_bytes)
        # A dictionary is quicker to match with states, but it grows with each new text of its row group.
        coded = {at for at in texts if self._leaves[at].path in evidence} - deltas - large
        spelt = [self._leaves[at].path for at in texts if at not in coded]
        uneven = deltas or large or any(leaf.max_repetition_level for leaf in self._leaves)
        reader = self._open(coded)
        probe = self._open(set(texts) - deltas)
        for group in groups:
            # The first row comes with the whole dictionary of each column, and so with its longest text.
            first = next(probe.iter_batches(1, [group], spelt, use_threads=False), None) if spelt else None
            longest = sum(map(longest_text, first.columns)) if first else 0
            row_bytes = max(self._row_bytes(group, longest), _CAUTIOUS_ROW_BYTES if uneven else 1)
            size = max(1, min(int(batch_bytes / row_bytes), _MAX_ROWS))
            row = edges[group]
            for step in reader.iter_batches(size, [group], use_threads=False):
                if row + len(step) > start:
                    yield step[max(start - row, 0) : stop - row]
                row += len(step)
                if row >= stop:
                    return
            if row != edges[group + 1]:
                raise pa.ArrowInvalid(
                    f"row group {group + 1} does not have the rows that the footer gives it"
                )

    def _survey(self, groups: list[int], texts: list[int], batch_bytes: int) -> tuple[set[int], set[int]]:
        """Which columns of text are delta-encoded in some row group, and which are larger than a batch."""
        deltas = set()
        large = set()
        reader = self._open(set())
        for group in groups:
            # A damaged description of a column raises an error here, but would abort the process in `_chunks`.
            next(reader.iter_batches(1, [group], use_threads=False), None)
            for at, chunk in self._chunks(group, texts):
                if _DELTAS.intersection(chunk.encodings):
                    deltas.add(at)
                if chunk.total_uncompressed_size > batch_bytes:
                    large.add(at)
        return deltas, large

    def _row_bytes(self, group: int, longest: int) -> float:
        """An estimate for a decoded row, which errs on the high side: each text counts as the longest."""
        size = 1
        items = 0
        for at, chunk in self._chunks(group, range(len(self._leaves))):
            width = max(CELL_BYTES, self._leaves[at].length)
            size += max(chunk.total_uncompressed_size, chunk.num_values * width)
            items = max(items, chunk.num_values)
        return (size + items * longest) / self.group_rows[group]

    def _chunks(self, group: int, leaves: Collection[int]) -> list[tuple[int, Any]]:
        """What the footer says about these columns in one row group."""
        metadata = self._metadata.row_group(group)
        if metadata.num_columns != len(self._leaves):
            raise pa.ArrowInvalid(f"row group {group + 1} does not have the columns of the schema")
        return [(at, metadata.column(at)) for at in leaves]

    def _open(self, as_dictionaries: set[int]) -> Any:
        return pq.ParquetFile(
            self._file,
            metadata=self._metadata,
            read_dictionary=sorted(as_dictionaries),
            pre_buffer=False,
            buffer_size=2**16,
        )
