"""`tensorsdp reasons`."""

from typing import Annotated, Any

import pyarrow as pa
import typer

from tensorsdp import files
from tensorsdp.cli.batches import Advance, map_batches
from tensorsdp.cli.flags import QueryFlags, ReadingPairs, without_flags
from tensorsdp.cli.inputs import Errors, Input, OnErrors, ReadingsPath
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
from tensorsdp.questions import spelling
from tensorsdp.text import counted

Level = Annotated[
    str,
    typer.Option(
        "--level", metavar="LEVEL", help="How surely the findings must give the decision; or yes=0.99,no=0.9."
    ),
]


@without_flags("variance", "device", "min_sdp")
def reasons(
    flags: QueryFlags,
    readings: ReadingsPath = None,
    reading: ReadingPairs = None,
    level: Level = "0.95",
    output: OutputPath = None,
    format: OutputFormat = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Show which few findings are enough for each decision, and which few changes would overturn it."""
    source = Input(flags, readings, reading, errors)
    chosen_format = choose_format(output, format)
    refuse_overwriting(output, *flags.files, readings)
    query = flags.compile()
    levels = spelling.levels(level, "--level")
    counts = files.RowCounts()

    def tabulate(batch: Batch, advance: Advance) -> Any:
        found = query.reasons(batch.readings, level=levels, errors=errors.value, progress=advance)
        counts.count(batch.observed, found.status)
        table = found.to_arrow()
        for name in ("findings", "reading", "overturn"):
            texts = pa.array([spelling.spelt(each or ()) for each in getattr(found, name)], pa.string())
            table = table.set_column(table.column_names.index(name), name, texts)
        return batch.output(table)

    bar = allows_bar(output, chosen_format)
    with map_batches(query, source, tabulate, bar=bar, added_columns=len(query.may_read)) as tables:
        if chosen_format is None:
            shown, rows = files.first_rows(tables, TERMINAL_ROWS)
            tables.close()
            show_rows(shown.drop_columns("findings"), rows)
        else:
            write(tables, output, chosen_format)
    say(
        counted(counts.rows, "row")
        + "".join(f", {count:,} {status}" for status, count in counts.not_ok.items())
    )
