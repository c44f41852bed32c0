"""Networks from pgmpy and pyAgrum, neither of which is imported here."""

from typing import Any

import numpy as np

from tensorsdp.errors import NetworkError
from tensorsdp.model.cells import Labels
from tensorsdp.model.network import Network
from tensorsdp.model.nodes import Node
from tensorsdp.text import listing, quote

_DISCRETIZED = 0  # pyagrum.VarType_DISCRETIZED


def from_pgmpy(model: Any) -> Network:
    """From a pgmpy `DiscreteBayesianNetwork` with a `TabularCPD` for each node. Names become strings."""
    kinds = _kinds(model)
    if not kinds & {"DiscreteBayesianNetwork", "BayesianNetwork"}:
        raise NetworkError(f"from_pgmpy takes a DiscreteBayesianNetwork, not a {type(model).__name__}")
    cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
    for node in model.nodes():
        if node not in cpds or "TabularCPD" not in _kinds(cpds[node]):
            raise NetworkError(f"variable {quote(node)}: it has no TabularCPD")
    tables = {}
    for node in model.nodes():
        cpd = cpds[node]
        parents = cpd.variables[1:]
        if set(parents) != set(model.predecessors(node)):
            raise NetworkError(
                f"variable {quote(node)}: its table is given {listing(parents)}, "
                f"but its parents in the graph are {listing(model.predecessors(node))}"
            )
        # Under pgmpy's torch back end the values are a tensor, on any device.
        values = cpd.values if isinstance(cpd.values, np.ndarray) else np.array(cpd.values.tolist())
        table = np.moveaxis(values, 0, -1)
        for axis, parent in enumerate(parents):
            table = table.take(_state_order(cpd, parent, cpds[parent].state_names[parent]), axis)
        if str(node) in tables:
            raise NetworkError(f"two variables have the name {quote(str(node))} once names are strings")
        tables[str(node)] = (list(map(str, cpd.state_names[node])), list(map(str, parents)), table)
    return Network(tables)


def from_pyagrum(bn: Any) -> Network:
    """From a pyAgrum `BayesNet`. The states are its variables' labels."""
    if not _kinds(bn) & {"BayesNet", "IBayesNet"}:
        raise NetworkError(f"from_pyagrum takes a BayesNet, not a {type(bn).__name__}")
    tables = {}
    bins = {}
    for node in sorted(bn.nodes()):
        variable = bn.variable(node)
        cpt = bn.cpt(node)
        parents = [cpt.variable(at) for at in range(1, cpt.nbrDim())]
        # Aggregators and noisy-ORs store no table, and their own `toarray` returns stray memory.
        stored = type(cpt)()
        for each in (variable, *reversed(parents)):  # The first variable is the array's last axis.
            stored.add(each)
        stored.fillWith(cpt)
        table = stored.toarray().copy()
        entry = Node(variable.labels(), tuple(parent.name() for parent in parents), table)
        tables[variable.name()] = entry.labelled(Labels(title=variable.description()))
        if variable.varType() == _DISCRETIZED:  # An "empirical" one takes numbers beyond its ticks too.
            low, *inner, high = variable.ticks()
            bins[variable.name()] = (
                (-np.inf, *inner, np.inf) if variable.isEmpirical() else (low, *inner, high)
            )
    return Network(tables).with_bins(bins)


def _kinds(thing: object) -> set[str]:
    return {kind.__name__ for kind in type(thing).__mro__}


def _state_order(cpd: Any, parent: Any, states: list[Any]) -> list[int]:
    """Where `cpd` has each of a parent's states: every pgmpy table keeps a list of its own."""
    listed = list(cpd.state_names[parent])
    if len(listed) != len(states) or set(listed) != set(states):
        raise NetworkError(
            f"variable {quote(cpd.variable)}: its table gives {quote(parent)} the states {listing(listed)}, "
            f"but that variable has {listing(states)}"
        )
    return [listed.index(state) for state in states]
