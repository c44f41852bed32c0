"""The flags that say what may be observed, at what cost, and by which measure to choose."""

import os
from enum import StrEnum
from typing import Annotated, Any

import typer

from tensorsdp import Query, files
from tensorsdp.cli.flags import QueryFlags
from tensorsdp.questions import spelling


class Measure(StrEnum):
    information = "information"
    flip_probability = "flip_probability"
    value = "value"
    expected_sdp = "expected_sdp"


By = Annotated[
    Measure | None,
    typer.Option(
        help="The gain to choose by, for its cost. Default: value with utilities, or else information."
    ),
]
Costs = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A=1,B*=2,C+D=5",
        help="What may be observed, at what cost; or a CSV file of variable,cost. Default: all that is hidden, at 1.",
    ),
]


GroupsColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Give the summary a line for each value of this column.")
]


def cost_files(values: list[str] | None) -> list[str]:
    """Those values of `--costs` that are files."""
    return [value for value in values or () if "=" not in value or os.path.isfile(value)]


def read_costs(query: Query, values: list[str] | None, flags: QueryFlags) -> dict[Any, float] | None:
    """The candidates, in the order given. A later cost replaces an earlier one, as in `F*=2,F1=1`."""
    costs: dict[Any, float] | None = flags.question.costs
    if values is None:
        return costs
    costs = {}
    for value in filter(None, values):
        if cost_files([value]) and (os.path.exists(value) or value.lower().endswith((".csv", ".tsv"))):
            costs |= files.read_costs(value, query, flags.notation)
            continue
        form = "VARIABLE=NUMBER, or a file"
        for names, text in spelling.pairs([value], "--costs", form):
            costs |= dict.fromkeys(
                spelling.tests(names, query.hidden), spelling.number(text, "--costs", form)
            )
    return costs


def spelt(test: Any) -> str | None:
    """A variable, or a panel as `--costs` takes it."""
    return "+".join(test) if isinstance(test, tuple) else test
