"""`tensorsdp learn`."""

from typing import Annotated

import typer

import tensorsdp
from tensorsdp import ReadingError
from tensorsdp.cli import parsing
from tensorsdp.cli.flags import DecimalMark, Encoding, GapCodes, Sheet, ThousandsMark, notation_of
from tensorsdp.cli.outputs import refuse_overwriting
from tensorsdp.cli.progress import progress_bar
from tensorsdp.cli.question import QuestionPath
from tensorsdp.cli.terminal import say
from tensorsdp.text import counted, printable

_LEAST_ASSESSED = 8  # With fewer rows, none can be held out.


def learn(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="Any file of readings; - for standard input.")
    ],
    output: Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="The .bif file to write.")],
    question: QuestionPath = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to be decided on.")] = None,
    edges: Annotated[
        list[str] | None,
        typer.Option("--bins", metavar="age=40:60", help="A column's edges, in place of chosen ones."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="A,B*", help="Columns to leave out, such as ids.")
    ] = None,
    missing: GapCodes = None,
    decimal: DecimalMark = None,
    thousands: ThousandsMark = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    seed: Annotated[
        int, typer.Option(metavar="N", help="The same table and seed give the same network.")
    ] = 0,
) -> None:
    """Learn a network from a table, in which any cell may be a gap."""
    refuse_overwriting(output, table, question)
    notation = notation_of(decimal, thousands)
    gaps = None if missing is None else parsing.gap_codes(missing, notation)
    cells = tensorsdp.read_readings(
        table,
        encoding=encoding,
        sheet=sheet,
        decimal=notation.decimal,
        thousands=notation.thousands,
        missing=gaps,
    )
    left_out = parsing.name_list(ignore or (), cells.column_names, "--ignore", [target or ""])
    bins = {
        name: [parsing.number(each, "--bins", "COLUMN=EDGE:EDGE") for each in text.split(":")]
        for names, text in parsing.pairs(edges or (), "--bins", "COLUMN=EDGE:EDGE")
        for name in parsing.name_list([names], cells.column_names, "--bins")
    }
    try:
        with progress_bar() as bar:
            progress = bar.expect(len(cells), 1) if bar else False
            network = tensorsdp.learn(
                cells, target, bins=bins, ignore=left_out, missing=gaps, seed=seed, progress=progress
            )
    except ReadingError as error:
        raise ReadingError(f"{table}: {error.args[0]}", *error.args[1:]) from None
    tensorsdp.write_network(network, output)
    groups = counted(len(network.states("_group")), "group")
    say(f"{counted(len(cells), 'row')}, {counted(len(network.variables) - 1, 'column')}, {groups}")
    if unused := [name for name in cells.column_names if name not in network and name not in left_out]:
        say(printable(f"left out, as constant or empty: {', '.join(unused)}"))
    if target is not None and len(cells) >= _LEAST_ASSESSED:
        say(str(tensorsdp.held_out(cells, target, bins=bins, ignore=left_out, missing=gaps, seed=seed)))
