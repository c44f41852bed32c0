"""`tensorsdp run`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Annotated, Any

import pyarrow as pa
import typer

from tensorsdp import QueryError
from tensorsdp.cli.batches import evaluate_batches
from tensorsdp.cli.cluster import Scheduler, Workers, run_on_cluster
from tensorsdp.cli.flags import QueryFlags, ReadingPairs
from tensorsdp.cli.inputs import Errors, Input, OnErrors, ReadingsPath
from tensorsdp.cli.outputs import (
    OutputFormat,
    OutputPath,
    allows_bar,
    choose_format,
    is_stream,
    refuse_overwriting,
    write,
)
from tensorsdp.cli.terminal import say
from tensorsdp.cli.tracking import Lasts, StateKeeper, StatePath, TimeColumn, Tracking, UnitColumn
from tensorsdp.files import Summary


def run(
    flags: QueryFlags,
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
    output: OutputPath = None,
    format: OutputFormat = None,
    keep_readings: Annotated[
        bool, typer.Option("--keep-readings", help="Copy the evidence columns to the output too.")
    ] = False,
    errors: OnErrors = Errors.raise_,
    lasts: Lasts = None,
    time: TimeColumn = None,
    unit: UnitColumn = None,
    state: StatePath = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Compute the same-decision probability of each reading.

    The output has a row for each: its number, the columns that were not evidence, then the results.
    """
    source = Input(flags, readings, reading, errors, keep_readings)
    tracking = Tracking(lasts, time, unit, state)
    if workers is not None or scheduler is not None:
        if tracking.asked:
            raise QueryError(
                "--workers and --scheduler cannot go with --lasts, --time, --unit or --state, since each row waits "
                "for the one before. Units share out among --threads"
            )
        run_on_cluster(flags, source, output, format, workers, scheduler)
        return
    chosen_format = choose_format(output, format)
    refuse_overwriting(output, *flags.files, readings)
    if state is not None:
        refuse_overwriting(state, *flags.files, readings)
        if output is not None and os.path.realpath(output) == os.path.realpath(state):
            raise QueryError(f"{state} is both the output and the state; give each a file of its own")
    source = replace(source, live=is_stream(output, chosen_format), fixed_columns=chosen_format != "jsonl")
    query, tracker = tracking.compile(flags)
    if flags.threads is not None:
        pa.set_cpu_count(min(flags.threads, pa.cpu_count()))
    summary, bar = Summary(), allows_bar(output, chosen_format)
    with evaluate_batches(query, source, summary, bar=bar, tracker=tracker) as results, ExitStack() as stack:
        tables: Iterator[Any] = (table for _, table in results)
        if tracker is not None and state is not None:
            stack.enter_context((keeper := StateKeeper(tracker, state, summary)).saving())
            tables = stack.enter_context(closing(keeper.passing(tables)))
        write(tables, output, chosen_format, lambda: summary.live)
    say(str(summary))
