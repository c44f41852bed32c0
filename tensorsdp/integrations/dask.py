"""Results for a Dask DataFrame of readings, or for a Parquet dataset on a cluster. It needs the `dask` extra."""

from collections.abc import Callable, Iterable
from typing import Any

from tensorsdp.backends.forecast import Forecast
from tensorsdp.errors import ReadingError
from tensorsdp.files import Summary
from tensorsdp.integrations.pickled_query import PickledQuery
from tensorsdp.io.extras import require
from tensorsdp.model.arguments import check_whole
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.query import Errors, Query, schema_of, spec_of
from tensorsdp.text import counted

__all__ = ["evaluate", "evaluate_parquet"]


def evaluate(query: Query, readings: Any, *, errors: Errors = "raise") -> Any:
    """A lazy Dask DataFrame of the result fields, with the index and the partitions of `readings`.

    The columns are checked now, and the cells when it is computed. Each task uses one thread, unless the
    query sets `threads`.
    """
    frames = require("dask.dataframe", "dask")
    dask = require("dask", "dask")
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


def evaluate_parquet(
    query: Query,
    readings: str,
    output: str,
    cluster: int | str,
    *,
    errors: Errors = "raise",
    keep_readings: bool = False,
    notation: Notation = PLAIN,
    other_inputs: Iterable[str] = (),
    progress: Callable[[int, int], None] = lambda rows, total: None,
    say: Callable[[str], None] = lambda message: None,
) -> Summary:
    """From a Parquet file or folder to a folder of results. A run that was cut short goes on where it stopped.

    Args:
        cluster: the number of local workers to start, or the address of a scheduler that you trust.
        other_inputs: files that must not be lost, should `output` hold them.
        progress: it is told each finished partition's rows, and the rows of the whole input.
        say: it is told when the run resumes, or waits for a worker.
    """
    require("distributed", "dask")
    from tensorsdp.integrations.cluster.cluster_run import ClusterRun
    from tensorsdp.integrations.cluster.connection import local_client, remote_client

    run = ClusterRun(
        query,
        readings,
        output,
        errors=errors,
        keep_readings=keep_readings,
        other_inputs=other_inputs,
        notation=notation,
    )
    if isinstance(cluster, str):
        connection = remote_client(cluster)
        threads = 1
    else:
        workers = check_whole("cluster", cluster, 1)
        connection = local_client(workers)
        threads = max(1, spec_of(query).options.cores() // workers)
    with connection as client, run.started() as finished:
        if finished:
            say(f"resuming: {finished:,} of {counted(len(run.partitions), 'partition')} were finished before")
        if not client.nthreads():
            say("waiting for a worker to join the scheduler")
        rows = run.dataset.rows
        return run.run(
            client, threads, Forecast(spec_of(query), rows, lambda done: progress(int(done), rows))
        )


def _results(readings: Any, pickled: PickledQuery, errors: Errors, partition_info: Any = None) -> Any:
    try:
        return pickled.open().evaluate(readings, errors=errors).to_pandas()
    except ReadingError as error:
        if not partition_info:
            raise
        raise ReadingError(f"partition {partition_info['number']}: {error}") from None
