"""`tensorsdp calibrate`."""

import shlex
from enum import StrEnum
from typing import Annotated

import typer

from tensorsdp import QueryError
from tensorsdp.cli.costs import By, Costs, cost_files, read_costs
from tensorsdp.cli.flags import QueryFlags, without_flags
from tensorsdp.cli.inputs import Errors, OnErrors, whole_cases
from tensorsdp.cli.outputs import refuse_overwriting
from tensorsdp.cli.terminal import say, show
from tensorsdp.questions import spelling
from tensorsdp.text import level_to_type, name_of, printable


class Gaps(StrEnum):
    unavailable = "unavailable"
    drop = "drop"


NewCases = Annotated[
    str, typer.Argument(metavar="CASES", help="Real cases that the network was not learned from.")
]
Miss = Annotated[
    str,
    typer.Option(
        metavar="SHARE", help="The share of each full decision that may be missed: yes=0.02,no=0.05."
    ),
]
PromiseConfidence = Annotated[
    float,
    typer.Option(
        "--confidence",
        "--promise-confidence",
        metavar="LEVEL",
        help="The probability that every share holds.",
    ),
]
GapsMeaning = Annotated[
    Gaps | None, typer.Option(help="If cases lack tests: future ones will too; or only complete cases count.")
]
Known = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help="Columns that are known before any test, although they tell which were taken."
    ),
]


@without_flags("variance", "device", "min_sdp", "confidence")
def calibrate(
    flags: QueryFlags,
    cases: NewCases,
    miss: Miss = "0.05",
    sureness: PromiseConfidence = 0.9,
    costs: Costs = None,
    by: By = None,
    gaps: GapsMeaning = None,
    known: Known = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Make the promise hold within each value of this column."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o", "--output", metavar="OUT", help="A .toml file to write: the rule, with its promise."
        ),
    ] = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Make a stopping rule whose promise holds on real cases, even if the network is wrong."""
    if output is not None:
        if not output.lower().endswith(".toml"):
            raise QueryError(f"{output}: a question file is TOML, so its name must end with .toml")
        refuse_overwriting(output, *flags.files, cases, *cost_files(costs))
    query = flags.compile()
    shares = spelling.levels(miss, "--miss")
    prices = read_costs(query, costs, flags)
    with whole_cases(flags, cases, query, errors) as (table, progress):
        found = query.calibrate(
            table,
            prices,
            miss=shares,
            confidence=sureness,
            by=by and by.value,
            gaps=gaps and gaps.value,
            known=known and spelling.name_list(known, query.network.variables, "--known"),
            groups=groups or None,
            errors=errors.value,
            progress=progress,
        )
    if output is not None:
        flags.question.write(found.query, output, flags.network)
    say("\n".join([str(found.replay.summary()), *map(printable, found.notes)]))
    if output is None:
        say("The levels alone carry no promise. Keep the whole rule with -o FILE.toml.")
    if not groups:
        levels = {name_of(key): level_to_type(level) for key, level in found.min_sdp.items()}
        show(printable(f"--min-sdp {shlex.quote(spelling.spelt(levels))}"))
