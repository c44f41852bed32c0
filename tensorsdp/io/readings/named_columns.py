"""The columns of a table in memory, where there is no network to match them to."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np

from tensorsdp.errors import ReadingError
from tensorsdp.io.readings.columns import as_column, made_by
from tensorsdp.io.readings.guards import refuse_repeats
from tensorsdp.text import quote


def named_columns(table: Any, ignore: Collection[str] = ()) -> tuple[dict[str, Any], int]:
    """Every column of a table, by the text of its name and as something that slices by position; and its rows.

    A column that is to be ignored may be repeated or malformed, and stands there as None.
    """
    column: Callable[[Any], Any]
    if isinstance(table, np.ndarray) and table.dtype.names:
        names = table.dtype.names
        column = table.__getitem__
    elif isinstance(table, Mapping) or (made_by("pandas", table) and hasattr(table, "columns")):
        names = tuple(table.keys())
        column = table.__getitem__
    elif made_by("polars", table) and hasattr(table, "get_column"):
        names = table.columns
        column = table.get_column
    elif hasattr(table, "__arrow_c_stream__"):
        import pyarrow as pa

        names = (whole := pa.table(table)).column_names
        column = whole.column
    elif isinstance(table, list | tuple) and all(
        isinstance(row, Mapping) or hasattr(row, "_asdict") for row in table
    ):
        rows = [row if isinstance(row, Mapping) else row._asdict() for row in table]
        names = tuple(dict.fromkeys(chain.from_iterable(rows)))
        column = partial(_cells_under, rows)
    else:
        raise ReadingError(
            "a table with named columns is needed: a pandas, polars or Arrow table, a dict of columns or a list of "
            f"dicts, not {quote(table) if isinstance(table, str | PathLike) else f'a {type(table).__name__}'}"
        )
    wanted = [name for name in names if str(name) not in ignore]
    refuse_repeats(list(map(str, wanted)))
    columns = {str(name): as_column(column(name)) for name in wanted}
    lengths = {
        -1 if each is None or getattr(each, "ndim", 1) != 1 else len(each) for each in columns.values()
    }
    if len(lengths) > 1 or -1 in lengths:
        raise ReadingError("each entry of a dict of columns must be a list of cells, and all of one length")
    return dict.fromkeys(map(str, names)) | columns, max(lengths, default=0)


def _cells_under(rows: list[Any], key: Any) -> list[Any]:
    return [row.get(key) for row in rows]
