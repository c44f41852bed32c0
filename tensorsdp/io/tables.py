"""The limits on a batch of readings, and the memory that the cells of an Arrow table take."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAX_BATCH_BYTES = 2**26

CELL_BYTES = 16
"""About what a cell takes apart from its text: a number, or an offset and a code."""

# Turning rows into text makes several copies of them, so that is done in smaller slices than reading.
_SLICE_BYTES = 2**23

_VIEWS = (pa.string_view(), pa.binary_view())
_OFFSETS = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}


def batch_bytes_for(memory_limit: int) -> int:
    """The size of a batch. It is a small share of the limit, since a few copies of a batch exist at once."""
    return min(max(memory_limit // 32, 2**22), MAX_BATCH_BYTES)


def text_slices(table: Any, added_bytes: int = 0) -> Iterator[Any]:
    """A table in slices that are small enough to turn into text, if each row gains `added_bytes`.

    There is at least one slice. A dictionary-encoded cell counts with the full length of its value.
    """
    sizes = np.zeros(len(table), np.int64)
    even = added_bytes + CELL_BYTES * table.num_columns
    for column in (each for each in table.columns if not pa.types.is_primitive(each.type)):
        start = 0
        for chunk in filter(len, column.chunks):
            rows = sizes[start : start + len(chunk)]
            start = start + len(chunk)
            for leaf in _leaves(chunk):
                lengths = _lengths(leaf)
                # The items of lists are shared out evenly among the rows.
                rows += lengths if len(leaf) == len(rows) else (lengths + CELL_BYTES).sum() // len(rows)
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes + even) // _SLICE_BYTES)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(table)]):
        yield table[start:stop] if len(cuts) else table


def longest_text(cells: Any) -> int:
    """The bytes of the longest text in an array, or in its dictionary. The fields of a struct add up."""
    return sum(int(_lengths(getattr(leaf, "dictionary", leaf)).max(initial=0)) for leaf in _leaves(cells))


def _leaves(cells: Any) -> Iterator[Any]:
    """The flat arrays that an array is made of."""
    if isinstance(cells, pa.ExtensionArray):
        yield from _leaves(cells.storage)
    elif pa.types.is_struct(cells.type):
        for field in cells.flatten():
            yield from _leaves(field)
    elif pa.types.is_map(cells.type):
        yield from _leaves(cells.values[cells.offsets[0].as_py() : cells.offsets[-1].as_py()])
    elif pa.types.is_nested(cells.type):
        yield from _leaves(cells.flatten())
    else:
        yield cells


def _lengths(cells: Any) -> NDArray[Any]:
    """The bytes of text in each cell of a flat array."""
    kind = cells.type
    if not len(cells):
        return np.zeros(0, np.int64)
    if kind.id in _OFFSETS:
        ends = np.frombuffer(cells.buffers()[1], _OFFSETS[kind.id], cells.offset + len(cells) + 1)[
            cells.offset :
        ]
        return ends[1:] - ends[:-1]
    if kind in _VIEWS:
        return _lengths(cells.cast(pa.large_binary()))
    if pa.types.is_dictionary(kind):
        return pa.array(_lengths(cells.dictionary)).take(cells.indices).fill_null(0).to_numpy()
    return np.full(len(cells), kind.byte_width if pa.types.is_fixed_size_binary(kind) else 0)


def with_columns(table: Any, columns: Mapping[str, Any]) -> Any:
    """An Arrow table with more columns at its end. Appending them one by one would take quadratic time."""
    return pa.table([*table.columns, *columns.values()], names=[*table.column_names, *columns])
