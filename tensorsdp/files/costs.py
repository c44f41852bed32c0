"""The file of `--costs`."""

import os
from typing import Any

from tensorsdp.errors import QueryError
from tensorsdp.io.small_tables import read_columns
from tensorsdp.model.names import loosely
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.query import Query, spec_of
from tensorsdp.tasks.observing.candidates import check_costs
from tensorsdp.text import quote


def read_costs(path: str | os.PathLike[str], query: Query, notation: Notation = PLAIN) -> dict[Any, float]:
    """`{variable of H: cost}`, from a CSV file of `variable,cost`. A panel is written as `A+B`."""
    costs: dict[Any, float] = {}
    for line in read_columns(path, ("variable", "cost"), notation):
        name: Any = loosely(line.cells[0], query.hidden)
        if name not in query.hidden and "+" in name:
            name = tuple(loosely(each.strip(), query.hidden) for each in name.split("+"))
        cost = line.number(1, f"the cost of {quote(line.cells[0])}")
        try:
            check_costs(spec_of(query), {name: cost})
        except QueryError as error:
            raise QueryError(f"{line.place}: {error}") from None
        if costs.setdefault(name, cost) != cost:
            raise QueryError(f"{line.place}: {quote(name)} has another cost above; keep one")
    return costs
