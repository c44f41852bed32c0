"""`tensorsdp run --workers N` and `--scheduler ADDRESS`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from tensorsdp.backends.forecast import Forecast
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.cli.inputs import Input
from tensorsdp.cli.outcome import stop_if_signalled
from tensorsdp.cli.outputs import Format
from tensorsdp.cli.summary import Summary, progress_bar
from tensorsdp.cli.terminal import counted, say
from tensorsdp.io.extras import require
from tensorsdp.query import spec_of

Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Run on N local Dask workers, from a Parquet file or folder to a folder OUT."
    ),
]

Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="As --workers, but on the Dask cluster of a scheduler you trust."),
]


def run_on_cluster(
    flags: QueryFlags,
    source: Input,
    output: str | None,
    format: Format | None,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Do the work of `run` on local workers, or on the cluster of a scheduler."""
    from tensorsdp.io.readings.sources import ENDINGS

    flag = "--scheduler" if workers is None else "--workers"
    if workers is not None and scheduler is not None:
        raise typer.BadParameter("give --workers or --scheduler, not both")
    if not source.path or source.path == "-":
        raise typer.BadParameter(f"{flag} needs READINGS to be a Parquet file or folder")
    if not output or output == "-":
        raise typer.BadParameter(f"{flag} needs -o OUT, the folder to write")
    named = [kind for ending, kind in ENDINGS.items() if output.lower().endswith(ending)]
    for kind in {*named, format or "parquet"} - {"parquet"}:
        raise typer.BadParameter(f"{flag} writes a folder of Parquet files, not {kind}")
    require("distributed", "dask")

    from tensorsdp.integrations.cluster.cluster_run import ClusterRun
    from tensorsdp.integrations.cluster.connection import local_client, remote_client

    query = flags.compile()
    run = ClusterRun(
        query,
        source.path,
        output,
        errors=source.errors.value,
        keep_readings=source.keep_readings,
        other_inputs=flags.files,
        notation=flags.notation,
    )
    threads = max(1, spec_of(query).options.cores() // workers) if workers else 1
    connection = local_client(workers) if workers else remote_client(scheduler or "")
    with connection as client, run.started() as finished:
        if finished:
            say(f"resuming: {finished:,} of {counted(len(run.partitions), 'partition')} were finished before")
        if not client.nthreads():
            say("waiting for a worker to join the scheduler")
        with progress_bar() as bar:
            show = Forecast(
                spec_of(query), run.dataset.rows, bar.expect(run.dataset.rows, 1.0) if bar else None
            )

            def advance(rows: int) -> None:
                stop_if_signalled()
                show(rows)

            summaries = run.run(client, Summary(), threads, advance)
    _joined(summaries).report()


def _joined(summaries: Iterable[Summary]) -> Summary:
    """The summary of consecutive partitions."""
    whole = Summary()
    for each in summaries:
        whole.rows += each.rows
        whole.evidence |= each.evidence
        whole.kept = each.kept
        whole.statuses += each.statuses
        whole.guarantees += each.guarantees
        whole.first_not_ok = whole.first_not_ok or each.first_not_ok
        whole.unread += each.unread
        whole.stable = None if each.stable is None else (whole.stable or 0) + each.stable
        whole.widest = max(whole.widest, each.widest)
    return whole
