"""`tensorsdp run`."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
import typer

from tensorsdp import QueryError
from tensorsdp.cli.batches import evaluate_batches
from tensorsdp.cli.cluster import Scheduler, Workers, run_on_cluster
from tensorsdp.cli.episodes import EpisodeFile, EpisodesPath, MinRows
from tensorsdp.cli.flags import QueryFlags, ReadingPairs
from tensorsdp.cli.inputs import Errors, Input, OnErrors, ReadingsPath
from tensorsdp.cli.keeping import Keeper, locked
from tensorsdp.cli.outputs import (
    BINARY,
    OutputFormat,
    OutputPath,
    allows_bar,
    choose_format,
    refuse_overwriting,
    write,
)
from tensorsdp.cli.terminal import say
from tensorsdp.cli.tracking import (
    Lasts,
    Posteriors,
    StatePath,
    Step,
    TimeColumn,
    TimeFormat,
    TimeZone,
    Tracking,
    UnitColumn,
)
from tensorsdp.files import Replacement, Summary
from tensorsdp.questions import spelling

_LULL, _LULL_FOR_A_FILE = 0.002, 0.05
"""The seconds of quiet after which the rows of a pipe are answered."""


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
    step: Step = None,
    time_format: TimeFormat = None,
    time_zone: TimeZone = None,
    state: StatePath = None,
    posteriors: Posteriors = None,
    episodes: EpisodesPath = None,
    min_rows: MinRows = 1,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Compute the same-decision probability of each reading.

    The output has a row for each: its number, the columns that were not evidence, then the results.
    """
    source = Input(flags, readings, reading, errors, keep_readings)
    tracking = Tracking(lasts, time, unit, step, time_format, time_zone, state)
    if workers is not None or scheduler is not None:
        if tracking.asked or posteriors or episodes:
            raise QueryError(
                "--workers and --scheduler cannot go with --lasts, --time, --unit or --state, since each row waits "
                "for the one before. Units share out among --threads"
            )
        run_on_cluster(flags, source, output, format, workers, scheduler)
        return
    chosen_format = choose_format(output, format)
    refuse_overwriting(output, *flags.files, readings)
    is_feed = _is_a_feed(readings)
    if episodes is not None:
        refuse_overwriting(episodes, *flags.files, readings)
        if os.path.realpath(episodes) in map(os.path.realpath, filter(None, (output, state))):
            raise QueryError(
                f"{episodes} is also the output or the state; give the episodes a file of their own"
            )
    if state is not None:
        refuse_overwriting(state, *flags.files, readings)
        if output is not None and os.path.realpath(output) == os.path.realpath(state):
            raise QueryError(f"{state} is both the output and the state; give each a file of its own")
        if is_feed and os.path.exists(state) and _holds_answers(output):
            raise QueryError(
                f"{output} may hold this feed's earlier answers, which the state will not give again. Give -o a new "
                "name, delete that file, or append with --format jsonl >> FILE"
            )
    summary = Summary()
    bar = allows_bar(output, chosen_format)
    is_text = chosen_format not in BINARY
    with ExitStack() as stack:
        if state is not None:
            stack.enter_context(locked(state))
        query, tracker = tracking.compile(flags)
        if tracker is None and (posteriors or episodes):
            raise typer.BadParameter("--posteriors and --episodes need --lasts, or a dynamic network")
        wanted = spelling.name_list(posteriors or (), query.network.variables, "--posteriors")
        log = None if episodes is None else stack.enter_context(EpisodeFile(episodes, min_rows, is_feed))
        if flags.threads is not None:
            pa.set_cpu_count(min(flags.threads, pa.cpu_count()))
        target = None if output is None or output == "-" else stack.enter_context(Replacement(output))
        is_read_at_once = is_text and (target is None or target.temporary == target.path)
        source = replace(
            source,
            lull=_LULL if is_read_at_once else _LULL_FOR_A_FILE,
            fixed_columns=chosen_format != "jsonl",
        )
        batches = evaluate_batches(query, source, summary, bar=bar, tracker=tracker, posteriors=wanted)
        results: Iterator[Any] = stack.enter_context(batches)
        results = results if log is None else log.noting(results)
        keeper = Keeper(summary, target, is_text, tracker, state)
        with keeper.keeping(), closing(keeper.passing(table for _, table in results)) as tables:
            write(tables, target, chosen_format, lambda: summary.live)
    summary.units = len(tracker.units) if tracker is not None and unit else None
    say(str(summary))


def _is_a_feed(readings: str | None) -> bool:
    """On Windows, a pipe says that it is seekable."""
    if readings != "-":
        return Path(readings or "").is_fifo()
    with suppress(OSError):  # It may have no descriptor.
        return not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    return False


def _holds_answers(output: str | None) -> bool:
    is_file = output is not None and os.path.isfile(output) and not output.startswith("/dev/")
    return is_file and os.path.getsize(str(output)) > 0
