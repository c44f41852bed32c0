"""`tensorsdp report`."""

import sys
from typing import Annotated

import typer

from tensorsdp.cli.batches import map_batches
from tensorsdp.cli.costs import By, Costs, cost_files, read_costs
from tensorsdp.cli.flags import QueryFlags, ReadingPairs, without_flags
from tensorsdp.cli.inputs import Errors, Input, OnErrors, ReadingsPath
from tensorsdp.cli.outputs import refuse_overwriting
from tensorsdp.cli.terminal import say
from tensorsdp.cli.tracking import Lasts, Step, TimeColumn, TimeFormat, TimeZone, Tracking, UnitColumn
from tensorsdp.questions import spelling
from tensorsdp.reporting import Report
from tensorsdp.text import counted


@without_flags("variance")
def report(
    flags: QueryFlags,
    output: Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="The .html file to write.")],
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
    cases: Annotated[
        str | None,
        typer.Option("--cases", metavar="FILE", help="Past cases to replay. Under a promise, they check it."),
    ] = None,
    costs: Costs = None,
    by: By = None,
    ids: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The columns that identify a row on the page. Default: none."),
    ] = None,
    errors: OnErrors = Errors.raise_,
    lasts: Lasts = None,
    time: TimeColumn = None,
    unit: UnitColumn = None,
    step: Step = None,
    time_format: TimeFormat = None,
    time_zone: TimeZone = None,
    start_from: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A state that `run` saved before this log. It is only read."),
    ] = None,
) -> None:
    """Write one page for someone who will not run anything: the decisions, the fragile rows, and their reasons."""
    if cases is not None and not flags.question.has_levels:
        raise typer.BadParameter("--cases needs --min-sdp, the SDP at which testing stops, such as 0.95")
    of_cases_alone = cases is not None and readings is None and reading is None
    source = Input(flags, cases if of_cases_alone else readings, reading, errors)
    inputs = [*flags.files, *filter(None, (readings, cases, start_from)), *cost_files(costs)]
    refuse_overwriting(output, *inputs)
    query, tracker = Tracking(lasts, time, unit, step, time_format, time_zone).compile(flags)
    if start_from is not None:
        if tracker is None:
            raise typer.BadParameter("--start-from needs --lasts, or a dynamic network")
        tracker.load(start_from)
    page = Report(
        tracker or query,
        output,
        costs=read_costs(query, costs, flags),
        by=by and by.value,
        ids=None if ids is None else spelling.name_list(ids, (), "--ids"),
        errors=errors.value,
        files=list(dict.fromkeys(inputs)),
    )
    if cases is not None:
        with Input(flags, cases, None).located():
            page.add_cases(flags.read_whole(cases, query, errors.value), bar=sys.stderr.isatty())
    if not of_cases_alone:
        with map_batches(query, source, page.add, tracker=tracker) as batches:
            for _ in batches:
                pass
    with source.located():
        page.write(bar=sys.stderr.isatty())
    others = "".join(f", {count:,} {status}" for status, count in page.not_ok.items())
    rows = "" if of_cases_alone else f"{counted(page.rows, 'row')}{others}; "
    verdict = f"the verdict on the promise: {page.verdict}; " if page.verdict else ""
    say(f"{rows}{verdict}the page is {output}")
