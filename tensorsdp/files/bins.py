"""The file of `--bins`."""

import math
import os
from collections import defaultdict

from tensorsdp.errors import NetworkError, QueryError
from tensorsdp.io.small_tables import read_columns
from tensorsdp.model.names import loosely
from tensorsdp.model.network import Network
from tensorsdp.model.notation import PLAIN, Notation
from tensorsdp.model.states import matching_states
from tensorsdp.text import quote, unknown


def read_bins(path: str | os.PathLike[str], network: Network, notation: Notation = PLAIN) -> Network:
    """The network with the bins of a CSV file of `variable,state,low,high`. An empty end is unbounded."""
    bins: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
    name = ""
    for line in read_columns(path, ("variable", "state", "low", "high"), notation):
        name = loosely(line.cells[0], network.variables) or name  # People write it once, above its states.
        if name not in network:
            raise QueryError(f"{line.place}: {unknown(name, 'a variable of the network', network.variables)}")
        states = network.states(name)
        if len(found := matching_states(line.cells[1], states)) != 1 or found[0] < 0:
            raise QueryError(f"{line.place}: {unknown(line.cells[1], f'a state of {quote(name)}', states)}")
        ends = line.number(2, "low", -math.inf), line.number(3, "high", math.inf)
        if bins[name].setdefault(states[found[0]], ends) != ends:
            raise QueryError(
                f"{line.place}: the state {quote(states[found[0]])} of {quote(name)} has another bin above"
            )
    try:
        return network.with_bins(bins)
    except NetworkError as error:
        raise NetworkError(f"{path}: {error}") from None
