"""`tensorsdp calibrate`."""

import shlex
from typing import Annotated

import typer

import tensorsdp
from tensorsdp import files
from tensorsdp.cli import parsing
from tensorsdp.cli.costs import By, Costs, cost_files, read_costs
from tensorsdp.cli.flags import QueryFlags, without_flags
from tensorsdp.cli.inputs import Errors, Input, OnErrors
from tensorsdp.cli.outputs import refuse_overwriting
from tensorsdp.cli.progress import progress_bar
from tensorsdp.cli.question import write_question
from tensorsdp.cli.terminal import say, show
from tensorsdp.text import printable


@without_flags("variance", "device", "min_sdp", "confidence")
def calibrate(
    flags: QueryFlags,
    context: typer.Context,
    cases: Annotated[
        str, typer.Argument(metavar="CASES", help="Real cases that the network was not learned from.")
    ],
    miss: Annotated[
        str,
        typer.Option(
            metavar="SHARE", help="The share of each full decision that may be missed: yes=0.02,no=0.05."
        ),
    ] = "0.05",
    sureness: Annotated[
        float, typer.Option("--confidence", metavar="LEVEL", help="The probability that every share holds.")
    ] = 0.9,
    costs: Costs = None,
    by: By = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o", "--output", metavar="OUT", help="A .toml file to write: this question, with the levels."
        ),
    ] = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Find the --min-sdp whose promise holds on real cases, even if the network is wrong."""
    if output is not None:
        if not output.lower().endswith(".toml"):
            raise tensorsdp.QueryError(f"{output}: a question file is TOML, so its name must end with .toml")
        refuse_overwriting(output, *flags.files, cases, *cost_files(costs))
    query = flags.compile()
    shares = parsing.levels(miss, "--miss")
    prices = read_costs(query, costs, flags.notation)
    with Input(flags, cases, None).located(), progress_bar() as bar:
        table = flags.read_whole(cases, query, errors.value)
        progress = bar.expect(table.rows, 1) if bar else False
        found = query.calibrate(
            table,
            prices,
            miss=shares,
            confidence=sureness,
            by=by and by.value,
            errors=errors.value,
            progress=progress,
        )
    say(str(found.replay.summary()))
    levels = levels_by_name(found)
    show(printable(f"--min-sdp {shlex.quote(parsing.spelt(levels))}"))
    if output is not None:
        with files.Replacement(output) as target:
            # To the other commands, --confidence is that of an interval.
            write_question(
                context, target, {"min-sdp": levels, "confidence": None, "output": None, "threads": None}
            )


def levels_by_name(found: tensorsdp.Calibration) -> dict[str, float]:
    return {
        ("yes" if key else "no") if isinstance(key, bool) else key: level
        for key, level in found.min_sdp.items()
    }
