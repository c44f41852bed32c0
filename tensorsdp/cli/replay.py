"""`tensorsdp replay`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tensorsdp.cli.batches import Advance, map_batches
from tensorsdp.cli.costs import Costs, Measure, cost_files, read_costs
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.cli.inputs import Errors, Input, OnErrors
from tensorsdp.cli.outputs import (
    OutputFormat,
    OutputPath,
    allows_bar,
    choose_format,
    refuse_overwriting,
    write,
)
from tensorsdp.cli.shown_rows import TERMINAL_ROWS, first_rows, show_rows
from tensorsdp.cli.terminal import say
from tensorsdp.query import Query, spec_of
from tensorsdp.tasks.observing.replay import totals_of
from tensorsdp.tasks.observing.totals import Totals

if TYPE_CHECKING:
    from tensorsdp.io.readings.sources import Batch


def replay(
    flags: QueryFlags,
    cases: Annotated[
        str, typer.Argument(metavar="CASES", help="A file of past cases; - for standard input.")
    ],
    costs: Costs = None,
    by: Annotated[
        Measure | None,
        typer.Option(help="The gain to choose by. Default: value with utilities, or else information."),
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="COST", help="The most to spend on one case.")
    ] = None,
    output: OutputPath = None,
    format: OutputFormat = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Show what stopping at --min-sdp would have cost and missed on past cases.

    Each case starts with its tests covered. The best one for its cost is uncovered until the case is stable.
    """
    import pyarrow as pa

    from tensorsdp.io.results.output import output_table

    if flags.min_sdp is None:
        raise typer.BadParameter("replay needs --min-sdp, the SDP at which testing stops, such as 0.95")
    source, chosen_format = Input(flags, cases, None, errors), choose_format(output, format)
    refuse_overwriting(output, *flags.files, cases, *cost_files(costs))
    query = flags.compile()
    spec = spec_of(query)
    query = Query(replace(spec, one_level=False))  # That is judged by the whole file, and not by each batch.
    prices, totals = (
        None if costs is None else read_costs(spec, costs, flags.notation),
        Totals(spec.rule, Counter(), Counter()),
    )

    def tabulate(batch: "Batch", advance: Advance) -> Any:
        nonlocal totals
        found = query.replay(
            batch.readings, prices, by=by and by.value, budget=budget, errors=errors.value, progress=advance
        )
        totals += totals_of(found)
        table = found.to_arrow().set_column(0, "taken", pa.array(map(",".join, found.taken), pa.string()))
        return output_table(batch.kept, table, batch.offset)

    def checked(tables: Iterator[Any]) -> Iterator[Any]:
        """Each table is held back until the next is made, so that a refusal comes before the last."""
        last = next(tables)
        for table in tables:
            yield last
            last = table
        if spec.one_level:
            totals.check_some_test()
        yield last

    bar = allows_bar(output, chosen_format)
    with map_batches(query, source, tabulate, bar=bar, candidates=len(spec.hidden)) as batches:
        tables = checked(batches)
        if chosen_format is None:
            shown, rows = first_rows(tables, TERMINAL_ROWS)
            show_rows(shown, rows + sum(map(len, tables)))
        else:
            write(tables, output, chosen_format)
    say(str(totals))
