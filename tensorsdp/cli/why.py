"""`tensorsdp why`."""

from typing import Annotated

import typer

from tensorsdp.cli.flags import QueryFlags, ReadingPairs, without_flags
from tensorsdp.cli.inputs import Errors, Input, OnErrors, ReadingsPath, RowNumber
from tensorsdp.cli.reasons import Level
from tensorsdp.cli.selected_row import select_row
from tensorsdp.cli.terminal import show
from tensorsdp.questions import spelling


@without_flags("variance", "device")
def why(
    flags: QueryFlags,
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
    row: RowNumber = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="The lines in each table.")] = 5,
    level: Level = "0.95",
    errors: OnErrors = Errors.raise_,
) -> None:
    """Show what one decision rests on: its reasons, the hidden variables, sensor health, the threshold and the tables.

    Of READINGS, it takes the row with the lowest SDP, unless --row chooses another.
    """
    source = Input(flags, readings, reading, errors, row=row)
    query = flags.compile()
    selected = select_row(query, source)
    with selected.if_possible():
        # The tables of a mixture are draws, which nobody could change.
        report = query.why(
            selected.readings,
            top=top,
            level=spelling.levels(level, "--level"),
            table_entries=flags.doubt_tables is None,
        )
    show(f"{selected}\n{report.text(as_flags=True)}")
