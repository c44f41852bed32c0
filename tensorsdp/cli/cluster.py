"""`tensorsdp run --workers N` and `--scheduler ADDRESS`."""

import functools
from typing import Annotated

import typer

from tensorsdp import files
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.cli.inputs import Input
from tensorsdp.cli.outcome import stop_if_signalled
from tensorsdp.cli.outputs import Format
from tensorsdp.cli.progress import progress_bar
from tensorsdp.cli.terminal import say
from tensorsdp.integrations.dask import evaluate_parquet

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

    flag = "--scheduler" if workers is None else "--workers"
    if workers is not None and scheduler is not None:
        raise typer.BadParameter("give --workers or --scheduler, not both")
    if not source.path or source.path == "-":
        raise typer.BadParameter(f"{flag} needs READINGS to be a Parquet file or folder")
    if not output or output == "-":
        raise typer.BadParameter(f"{flag} needs -o OUT, the folder to write")
    for kind in {files.format_of(output), format} - {"parquet", None}:
        raise typer.BadParameter(f"{flag} writes a folder of Parquet files, not {kind}")
    query = flags.compile()
    with progress_bar() as bar:
        report = functools.cache(lambda total: bar.expect(total, 1.0) if bar else lambda rows: None)

        def advance(rows: int, total: int) -> None:
            stop_if_signalled()
            report(total)(rows)

        summary = evaluate_parquet(
            query,
            source.path,
            output,
            workers or scheduler or "",
            errors=source.errors.value,
            keep_readings=source.keep_readings,
            notation=flags.notation,
            other_inputs=flags.files,
            progress=advance,
            say=say,
        )
    say(str(summary))
