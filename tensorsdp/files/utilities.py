"""The file of `--utilities`."""

import itertools
import math
import os

import numpy as np

from tensorsdp.errors import QueryError
from tensorsdp.io.small_tables import read_small_table
from tensorsdp.model.names import loosely
from tensorsdp.model.network import Network
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.model.rules.utilities import MOST_OUTCOMES, BestAction, best_action
from tensorsdp.model.states import matching_states
from tensorsdp.text import listing, quote, unknown


def read_utilities(path: str | os.PathLike[str], network: Network, notation: Notation = PLAIN) -> BestAction:
    """From a CSV file with a column for each variable, which holds its states, and a column for each action."""
    table = read_small_table(path, network.variables, notation)
    names = [loosely(name, network.variables) for name in table.names]
    first = table.lines[0]
    if len(set(names)) < len(names):
        raise QueryError(f"{path}: a column is repeated among {listing(table.names)}")
    # An action may be named as a variable is. Its cells are then numbers, which are not that variable's states.
    given = [
        at
        for at, (name, cell) in enumerate(zip(names, first.cells, strict=True))
        if name in network
        and (first.notation.number(cell) is None or matching_states(cell, network.states(name)))
    ]
    actions = [at for at in range(len(names)) if at not in given]
    states = [network.states(names[at]) for at in given]
    if not given or not actions or math.prod(map(len, states)) > MOST_OUTCOMES:
        raise QueryError(
            f"{path}: it needs a column of states for each variable, with at most {MOST_OUTCOMES:,} joint states, "
            f"and a column of utilities for each action; but has {listing(table.names)}"
        )
    found: dict[tuple[int, ...], list[float]] = {}
    for line in table.lines:
        codes = [matching_states(line.cells[at], each) for at, each in zip(given, states, strict=True)]
        for at, each, code in zip(given, states, codes, strict=True):
            if len(code) != 1 or code[0] < 0:
                raise QueryError(
                    f"{line.place}: {unknown(line.cells[at], f'a state of {quote(names[at])}', each)}"
                )
        row = [line.number(at, f"the utility of {quote(table.names[at])}") for at in actions]
        if not np.isfinite(row).all():
            raise QueryError(f"{line.place}: a utility is infinite, but must be a finite number")
        if found.setdefault(tuple(code[0] for code in codes), row) != row:
            raise QueryError(f"{line.place}: these states have other utilities above; keep one row")
    utilities = np.empty((len(actions), *map(len, states)))
    for outcome in itertools.product(*(range(len(each)) for each in states)):
        if outcome not in found:
            spelt = (
                f"{names[at]}={each[code]}" for at, each, code in zip(given, states, outcome, strict=True)
            )
            raise QueryError(f"{path}: it has no row for {listing(spelt)}; every state needs utilities")
        np.moveaxis(utilities, 0, -1)[outcome] = found[outcome]
    return best_action(
        [names[at] for at in given],
        {table.names[at]: each for at, each in zip(actions, utilities, strict=True)},
    )
