"""`tensorsdp learn`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import tensorsdp
from tensorsdp import Network, QueryError, ReadingError
from tensorsdp.cli.flags import DecimalMark, Encoding, GapCodes, HeaderRows, Sheet, ThousandsMark, notation_of
from tensorsdp.cli.outputs import refuse_overwriting
from tensorsdp.cli.progress import progress_bar
from tensorsdp.cli.question import QuestionFile
from tensorsdp.cli.terminal import say
from tensorsdp.questions import spelling
from tensorsdp.text import aligned, counted

_SHOWN_STATES = 5
_LEAST_ASSESSED = 8  # With fewer rows, none can be held out.


def learn(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="Any file of readings; - for standard input.")
    ],
    output: Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="The .bif file to write.")],
    question: QuestionFile = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to be decided on.")] = None,
    states: Annotated[
        list[str] | None,
        typer.Option(
            metavar="Q*=0:1:2:3", help="A column's states, seen or not. Any other cell is an error."
        ),
    ] = None,
    edges: Annotated[
        list[str] | None,
        typer.Option("--bins", metavar="age=40:60", help="A column's edges, in place of chosen ones."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="A,B*", help="Columns to leave out, such as ids.")
    ] = None,
    missing: GapCodes = None,
    unanswered: Annotated[
        list[str] | None, typer.Option(metavar="A,B*", help="Columns in which a gap is an answer.")
    ] = None,
    decimal: DecimalMark = None,
    thousands: ThousandsMark = None,
    sheet: Sheet = None,
    header_rows: HeaderRows = 1,
    encoding: Encoding = "utf-8",
    seed: Annotated[
        int, typer.Option(metavar="N", help="The same table and seed give the same network.")
    ] = 0,
) -> None:
    """Learn a network from a table, in which any cell may be a gap."""
    refuse_overwriting(output, table, question.path)
    if Path(output.lower().removesuffix(".gz")).suffix not in (".bif", ""):
        raise QueryError(
            f"{output}: a learned network is written as BIF, so give -o a name that ends with .bif"
        )
    notation = notation_of(decimal, thousands)
    cells = tensorsdp.read_readings(
        table,
        encoding=encoding,
        sheet=sheet,
        decimal=notation.decimal,
        thousands=notation.thousands,
        missing=None if missing is None else spelling.gap_codes(missing, notation),
        header_rows=header_rows,
    )
    names = cells.column_names
    declared: dict[str, Any] = {
        "states": _states(states or (), names),
        "bins": {
            name: [spelling.number(each, "--bins", "COLUMN=EDGE:EDGE") for each in text.split(":")]
            for listed, text in spelling.pairs(edges or (), "--bins", "COLUMN=EDGE:EDGE")
            for name in spelling.name_list([listed], names, "--bins")
        },
        "ignore": spelling.name_list(ignore or (), names, "--ignore", [target or ""]),
        "missing": None if missing is None else spelling.gap_codes(missing, notation, names),
        "unanswered": spelling.name_list(unanswered or (), names, "--unanswered", [target or ""]),
        "seed": seed,
    }
    try:
        with progress_bar() as bar:
            progress = bar.expect(len(cells), 1) if bar else False
            network = tensorsdp.learn(cells, target, **declared, progress=progress)
    except ReadingError as error:
        raise ReadingError(f"{table}: {error.args[0]}", *error.args[1:]) from None
    tensorsdp.write_network(network, output)
    learned = [name for name in network.variables if network.column(name)]
    groups = counted(len(network.states("_group")), "group")
    say(f"{counted(len(cells), 'row')}, {counted(len(learned), 'column')}, {groups}")
    say(
        "\n".join(aligned([("column", "learned as"), *((name, _made_of(network, name)) for name in learned)]))
    )
    if target is not None and len(cells) >= _LEAST_ASSESSED:
        say(str(tensorsdp.held_out(cells, target, **declared)))


def _states(values: Iterable[str], columns: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, listed in spelling.lists_by_column(values, columns, "--states", "COLUMN=STATE:STATE"):
        found.setdefault(name, []).extend(listed)
    return found


def _made_of(network: Network, name: str) -> str:
    """What the network remembers of a column, with its first states, or the number of its bins."""
    column = network.column(name)
    states = network.states(name)
    assert column is not None
    kind, *rest = str(column).split("; ")
    if column.kind == "categories":
        more = f" and {len(states) - _SHOWN_STATES:,} more" if len(states) > _SHOWN_STATES else ""
        kind += f": {', '.join(states[:_SHOWN_STATES])}{more}"
    elif bins := network.bins(name):
        kind += f", in {counted(len(bins), 'bin')}"
    if (parents := network.parents(name)) and parents[0].startswith("_one_of_"):
        rest.append(f"one of a set of {len(network.states(parents[0]))} with a single 1")
    return "; ".join([kind, *rest])
