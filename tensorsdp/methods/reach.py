"""Telling cheaply which rows are too large for the exact and the certified method.

To try those on a row takes far longer than to sample it at a loose tolerance. So rows are first compared with a
lower bound on their cost. The bound holds where scenarios merge no more in a row than they do with nothing
read, which is so if no table has a zero and only leaves are read. Elsewhere every row is tried.

A row then costs an operation for each cell, unless a variable with two states cuts the network, or D does.
Even so, the largest piece that such a cut leaves has to be written out.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import FactorGraph
from tensorsdp.methods.exact_row.condensing import Condensed
from tensorsdp.methods.protocols import Request
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.network import ancestors
from tensorsdp.model.rules.base import Rule


class _Bounds(NamedTuple):
    """Logarithms of numbers of cells: of all of them, and of the largest piece that each cut leaves."""

    with_nothing_read: Floats
    less_for_each_column: Floats


def out_of_reach(request: Request, evidence: Evidence, limit: float) -> Bools:
    """Which rows would surely take the exact methods more operations than this."""
    key = "reach", request.pattern.observed, request.pattern.soft
    bounds = request.cache.get(key, lambda: _bounds(request))
    if bounds is None:
        return np.zeros(evidence.rows, bool)
    whole, *pieces = bounds.with_nothing_read[:, None] - bounds.less_for_each_column @ (evidence.codes >= 0)
    swept = whole + math.log(tuning.LEAST_CELL)
    cut = np.min(pieces, axis=0) + math.log(tuning.SORTED_VECTOR)
    return np.minimum(swept, cut) > math.log(limit)


def cost_alone(cells: Floats, rule: Rule) -> Floats:
    """About what the exact method takes to plan and sweep a row of so many cells by itself, in operations."""
    return cells.clip(max=1e100) * tuning.EXACT_CELL * rule.class_count + tuning.ROW_PLANNING


def _bounds(request: Request) -> _Bounds | None:
    spec = request.spec
    network = request.spec.network
    observed = request.pattern.observed
    inner = {parent for name in network.variables for parent in network.parents(name)}
    if request.pattern.soft or not inner.union(sensor.name for sensor in spec.sensors).isdisjoint(observed):
        return None
    if not all(
        network.table(name).all()
        for name in ancestors(network, [*spec.rule.variables, *spec.hidden, *observed])
    ):
        return None
    graph = request._replace(pattern=EvidencePattern.general(())).relevant_graph()
    if not tuning.WORTH_A_BOUND < graph.cells < 1e100:
        return None
    condensed = Condensed(graph, Evidence(np.zeros((0, 1), np.int32)), spec.options.working_memory)
    pieces = [graph.hidden, *_largest_pieces(graph)]
    logs = np.zeros((len(pieces), len(observed) + 1))
    column = {name: at for at, name in enumerate(observed)}
    for line, piece in zip(logs, pieces, strict=True):
        for v in piece:
            line[column.get(graph.names[v], -1)] += math.log(graph.sizes[v])
    return _Bounds(logs.sum(axis=1) - math.log(graph.cells / condensed.cells), logs[:, :-1])


def _largest_pieces(graph: FactorGraph) -> Iterator[list[int]]:
    """For each cut, the hidden variables that lie wholly within the piece that has the most cells."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    touches = np.zeros((len(graph.factors) - 1, len(graph.sizes)), bool)
    for line, factor in zip(touches, graph.factors[1:], strict=True):
        line[list(factor.scope)] = True
    own = [v for v in graph.hidden if touches[:, v].sum() == 1]
    homes = touches[:, own].argmax(axis=0)
    logs = np.log([graph.sizes[v] for v in own])
    touches[:, list(graph.hidden)] = False
    binary = ([v] for v in np.flatnonzero(touches.any(axis=0)).tolist() if graph.sizes[v] == 2)
    for cut in [list(graph.factors[0].scope), *binary]:
        links = csr_array(np.delete(touches, cut, axis=1).astype(np.int32))
        labels = connected_components(links @ links.T, directed=False)[1][homes]
        largest = np.bincount(labels, logs, minlength=1).argmax()
        yield [v for v, label in zip(own, labels, strict=True) if label == largest]
