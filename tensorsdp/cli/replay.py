"""`tensorsdp replay`."""

from collections.abc import Iterator
from typing import Annotated, Any

import pyarrow.compute as pc
import typer

from tensorsdp import files
from tensorsdp.cli.batches import Advance, map_batches
from tensorsdp.cli.costs import By, Costs, GroupsColumn, cost_files, read_costs
from tensorsdp.cli.flags import QueryFlags, without_flags
from tensorsdp.cli.inputs import Errors, Input, OnErrors
from tensorsdp.cli.outputs import (
    OutputFormat,
    OutputPath,
    allows_bar,
    choose_format,
    refuse_overwriting,
    write,
)
from tensorsdp.cli.shown_rows import TERMINAL_ROWS, show_rows
from tensorsdp.cli.terminal import say
from tensorsdp.files import Batch


@without_flags("variance", "device")
def replay(
    flags: QueryFlags,
    cases: Annotated[
        str, typer.Argument(metavar="CASES", help="A file of past cases; - for standard input.")
    ],
    costs: Costs = None,
    by: By = None,
    budget: Annotated[
        float | None, typer.Option(metavar="COST", help="The most to spend on one case.")
    ] = None,
    groups: GroupsColumn = None,
    output: OutputPath = None,
    format: OutputFormat = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Show what stopping at --min-sdp would have cost and missed on past cases.

    Each case starts with its tests covered. The best one for its cost is uncovered until the case is stable.
    """

    if not flags.question.has_levels:
        raise typer.BadParameter("replay needs --min-sdp, the SDP at which testing stops, such as 0.95")
    source = Input(flags, cases, None, errors)
    chosen_format = choose_format(output, format)
    refuse_overwriting(output, *flags.files, cases, *cost_files(costs))
    query = flags.compile()
    prices = read_costs(query, costs, flags)
    totals = query.replay([], prices, by=by and by.value, budget=budget, partial=True).summary()

    def tabulate(batch: Batch, advance: Advance) -> Any:
        nonlocal totals
        found = query.replay(
            batch.readings,
            prices,
            by=by and by.value,
            budget=budget,
            groups=groups or None,
            partial=True,
            errors=errors.value,
            progress=advance,
        )
        totals += found.summary()
        table = found.to_arrow()
        table = table.set_column(0, "taken", pc.binary_join(table["taken"], ","))
        return batch.output(table)

    def checked(tables: Iterator[Any]) -> Iterator[Any]:
        """Each table is held back until the next is made, so that a refusal comes before the last."""
        last = next(tables)
        for table in tables:
            yield last
            last = table
        totals.check()
        yield last

    bar = allows_bar(output, chosen_format)
    with map_batches(query, source, tabulate, bar=bar, added_columns=len(query.hidden)) as batches:
        tables = checked(batches)
        if chosen_format is None:
            shown, rows = files.first_rows(tables, TERMINAL_ROWS)
            show_rows(shown, rows + sum(map(len, tables)))
        else:
            write(tables, output, chosen_format)
    say(str(totals))
