"""The file of `--score`."""

import os
from typing import Any

from tensorsdp.errors import QueryError
from tensorsdp.io.small_tables import read_columns, read_small_table
from tensorsdp.model.names import loosely
from tensorsdp.model.network import Network
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.text import fold, quote, unknown

_BY_STATE = ("variable", "state", "points")
_WEIGHTS = ("variable", "points")


def read_points(path: str | os.PathLike[str], network: Network, notation: Notation = PLAIN) -> dict[str, Any]:
    """The `points` of `score`, from a CSV file of `variable,state,points`, or of `variable,points` for weights."""
    table = read_small_table(path, _BY_STATE, notation, headless=_BY_STATE)
    for column in table.names:
        if fold(column) not in _BY_STATE:
            raise QueryError(
                f"{path}: its column {quote(column)} would not be used, though it may bear on the points. "
                "Its columns must be variable, state and points; or variable and points, for weights"
            )
    has_states = "state" in map(fold, table.names) and any(line.cells[-1] for line in table.lines)
    points: dict[str, Any] = {}
    name = ""
    for line in read_columns(path, _BY_STATE if has_states else _WEIGHTS, notation):
        name = loosely(line.cells[0], network.variables) or name  # People write it once, above its states.
        if name not in network:
            raise QueryError(f"{line.place}: {unknown(name, 'a variable of the network', network.variables)}")
        value = line.number(len(line.cells) - 1, f"the points of {quote(name)}")
        state = has_states and line.cells[1]
        own = points.setdefault(name, {} if state else value)
        if isinstance(own, dict) != bool(state) or (own.setdefault(state, value) if state else own) != value:
            raise QueryError(f"{line.place}: {quote(name)} has other points above; keep one line")
    return points
