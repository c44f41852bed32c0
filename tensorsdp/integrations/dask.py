"""Results for a Dask DataFrame of readings. It needs the `dask` extra."""

from typing import Any

from tensorsdp.errors import ReadingError
from tensorsdp.integrations.pickled_query import PickledQuery
from tensorsdp.io.extras import require
from tensorsdp.query import Errors, Query, schema_of

__all__ = ["evaluate"]


def evaluate(query: Query, readings: Any, *, errors: Errors = "raise") -> Any:
    """A lazy Dask DataFrame of the result fields, with the index and the partitions of `readings`.

    The columns are checked now, and the cells when it is computed. Each task uses one thread, unless the
    query sets `threads`.
    """
    frames, dask = require("dask.dataframe", "dask"), require("dask", "dask")
    pickled = PickledQuery.of(query)
    if not isinstance(readings, frames.DataFrame):
        kind = type(readings)
        raise ReadingError(
            f"readings must be a Dask DataFrame, not a {kind.__module__.partition('.')[0]} {kind.__name__}; "
            "for a table in memory, use query.evaluate"
        )
    meta = query.evaluate(readings._meta, errors=errors).to_pandas()
    # Dask then never loads the other columns. The ignored ones stay, or their names could pass for slips.
    schema = schema_of(query)
    evidence = [
        *schema.header(tuple(readings.columns)).columns,
        *readings.columns.intersection(schema.ignore),
    ]
    shared = dask.delayed(pickled, name=f"query-{pickled.token}", traverse=False)
    return (readings[evidence] if evidence else readings).map_partitions(_results, shared, errors, meta=meta)


def _results(readings: Any, pickled: PickledQuery, errors: Errors, partition_info: Any = None) -> Any:
    try:
        return pickled.open().evaluate(readings, errors=errors).to_pandas()
    except ReadingError as error:
        if not partition_info:
            raise
        raise ReadingError(f"partition {partition_info['number']}: {error}") from None
