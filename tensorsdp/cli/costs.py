"""The flags that say what may be observed, at what cost, and by which measure to choose."""

import os
import re
from enum import StrEnum
from typing import Annotated

import typer

from tensorsdp.cli import parsing
from tensorsdp.errors import QueryError, quote
from tensorsdp.io.small_tables import read_columns
from tensorsdp.model.names import loosely
from tensorsdp.model.notation import Notation
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.offer import check_costs


class Measure(StrEnum):
    information = "information"
    flip_probability = "flip_probability"
    value = "value"
    expected_sdp = "expected_sdp"


Costs = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A=1,B*=2",
        help="What may be observed, at what cost; or a CSV file of variable,cost. Default: all that is hidden, at 1.",
    ),
]


def cost_files(values: list[str] | None) -> list[str]:
    """Those values of `--costs` that are files."""
    return [value for value in values or () if "=" not in value or os.path.isfile(value)]


def read_costs(spec: QuerySpec, values: list[str], notation: Notation) -> dict[str, float]:
    """The candidates, in the order given. A later cost replaces an earlier one, as in `F*=2,F1=1`."""
    costs: dict[str, float] = {}
    for value in filter(None, values):
        is_file = cost_files([value]) and (os.path.exists(value) or value.lower().endswith((".csv", ".tsv")))
        costs |= _from_file(spec, value, notation) if is_file else _from_pairs(spec, value)
    return check_costs(spec, costs)


def _from_pairs(spec: QuerySpec, value: str) -> dict[str, float]:
    costs: dict[str, float] = {}
    for names, text, rest in re.findall(r"(.+?)=([^,=]*)(?:,|\Z)|(.+)", value, re.DOTALL):
        try:
            cost = float(text)
        except ValueError:
            raise typer.BadParameter(
                f"{quote(rest or f'{names}={text}')} is not of the form VARIABLE=NUMBER, and is no file",
                param_hint="--costs",
            ) from None
        costs |= dict.fromkeys(parsing.name_list([names], spec.all_hidden, "--costs"), cost)
    return costs


def _from_file(spec: QuerySpec, path: str, notation: Notation) -> dict[str, float]:
    costs: dict[str, float] = {}
    for line in read_columns(path, ("variable", "cost"), notation):
        name, cost = (
            loosely(line.cells[0], spec.all_hidden),
            line.number(1, f"the cost of {quote(line.cells[0])}"),
        )
        try:
            check_costs(spec, {name: cost})
        except QueryError as error:
            raise QueryError(f"{line.place}: {error}") from None
        if costs.setdefault(name, cost) != cost:
            raise QueryError(f"{line.place}: {quote(name)} has another cost above; keep one")
    return costs
