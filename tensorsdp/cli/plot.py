"""`tensorsdp plot`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from tensorsdp import Query, QueryError
from tensorsdp import plot as pictures
from tensorsdp.cli.batches import evaluate_batches
from tensorsdp.cli.flags import QueryFlags, ReadingPairs, without_flags
from tensorsdp.cli.inputs import Errors, Input, ReadingsPath, RowNumber
from tensorsdp.cli.outputs import is_terminal, refuse_overwriting
from tensorsdp.cli.selected_row import SelectedRow, select_row
from tensorsdp.cli.terminal import say
from tensorsdp.cli.tracking import Lasts, Step, TimeColumn, TimeFormat, TimeZone, Tracking, UnitColumn
from tensorsdp.files import Summary
from tensorsdp.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@without_flags("variance")
def plot(
    flags: QueryFlags,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="OUT", help="A .png, .svg or .pdf file to write.")
    ],
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
    row: RowNumber = None,
    below: Annotated[
        float | None,
        typer.Option(
            metavar="SDP", help="A row with a lower SDP is fragile. Default: --min-sdp, or else 0.9."
        ),
    ] = None,
    errors: Annotated[
        Errors, typer.Option(help="Stop at a bad cell of READINGS, or leave its row out.")
    ] = Errors.raise_,
    lasts: Lasts = None,
    time: TimeColumn = None,
    unit: UnitColumn = None,
    step: Step = None,
    time_format: TimeFormat = None,
    time_zone: TimeZone = None,
    only: Annotated[
        str | None, typer.Option(metavar="UNIT", help="The unit to draw. Default: the first.")
    ] = None,
) -> None:
    """Draw a picture of one reading, or of a file of them.

    One reading (--reading or --row) gets the spread of its probability over the hidden variables' states, and the
    SDP against the threshold; or, with no threshold, each action's chance of being chosen.
    READINGS gets each row's SDP against its probability. With --lasts or a dynamic network, it gets
    one unit's probability, SDP and sensor health against time.
    """
    of_one = readings is None or row is not None
    source = Input(flags, readings, reading, Errors.raise_ if of_one else errors, row=row)
    refuse_overwriting(output, *flags.files, readings)
    if os.path.isdir(output):
        raise QueryError(f"{output} is a folder; -o takes the name of a file")
    if is_terminal(output):
        raise typer.BadParameter("a picture is not for a terminal; give -o a file")
    with pictures.picture(output) as figure:
        query, tracker = Tracking(lasts, time, unit, step, time_format, time_zone).compile(flags)
        if (tracker is not None and of_one) or (only is not None and not unit):
            raise typer.BadParameter("a picture over time takes all of READINGS, and --only needs --unit")
        if of_one:
            _draw_reading(figure, query, select_row(query, source), flags.threshold is not None)
            return
        with evaluate_batches(query, source, summary := Summary(), tracker=tracker) as batches:
            results = (result for result, _ in batches)
            if tracker is None:
                pictures.fragile_rows(results, below=below, ax=figure.subplots())
            else:
                _enlarge(figure, 1.5, 1.25)
                pictures.timeline(results, only, ax=figure.subplots())
        say(str(summary))
        if tracker is not None and unit:
            drawn = tracker.units[0] if only is None else only
            pictures.set_title(figure, f"{unit} {drawn}")
            say(f"drawn: {drawn}, of {counted(len(tracker.units), 'unit')}; --only UNIT chooses another")


def _draw_reading(figure: "Figure", query: Query, selected: SelectedRow, has_threshold: bool) -> None:
    with selected.if_possible():
        if has_threshold:
            _enlarge(figure, 1.75, 1.1)
            left, right = figure.subplots(1, 2)
            pictures.distribution(query, selected.readings, ax=left)
            pictures.sdp_curve(query, selected.readings, ax=right)
        else:
            pictures.actions(query, selected.readings, ax=figure.subplots())
    pictures.set_title(figure, str(selected))


def _enlarge(figure: "Figure", across: float, up: float) -> None:
    figure.set_size_inches(figure.get_size_inches() * (across, up))
