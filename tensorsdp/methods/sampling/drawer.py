"""Exact draws of some variables, for many rows at once."""

import graphlib
import hashlib
import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from tensorsdp.backends.numpy.backend import Backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.drawing import Keys, Line, Posteriors, Recipe, cumulative, mixed
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import Factor
from tensorsdp.methods.sampling.coverage import Coverage
from tensorsdp.methods.sampling.forward import ForwardPass, neighbours
from tensorsdp.model.graphs import EvidencePattern, Read, build_graph
from tensorsdp.model.spec import QuerySpec


class Drawer:
    """Makes tables of draws for rows of a pattern.

    A table's first lines are the variables `names`, and then the pattern's columns of likelihoods. Those of
    them that are `wanted` are drawn where a row does not read them. The others keep the row's codes.
    """

    def __init__(
        self,
        spec: QuerySpec,
        pattern: EvidencePattern,
        coverage: Coverage,
        names: Sequence[str],
        wanted: Collection[str],
    ) -> None:
        self._spec = spec
        self._pattern = pattern
        network = spec.network
        self._sensors = {sensor.health: sensor for sensor in spec.sensors}
        self._stream = {name: at for at, name in enumerate((*network.variables, *self._sensors))}
        # A leaf has no axis, unless it has likelihoods. It is then eliminated first, which changes no other table.
        soft = set(itertools.compress(pattern.soft, pattern.read[len(pattern.observed) :]))
        order = [*(name for name in pattern.soft if name in soft.difference(coverage.order)), *coverage.order]
        graph = build_graph(spec, pattern, order)
        number = {name: v for v, name in enumerate(graph.names)}
        factors = graph.factors[1:]
        if len(decided := graph.factors[0].scope[1:]) == 1:
            # A last likelihood, on the decision's variable, lets a row be drawn for as if some classes were known.
            factors += (Factor(decided, np.ones((1, graph.sizes[decided[0]])), soft=len(pattern.soft)),)
        self.takes_classes = len(decided) == 1
        present = {v for factor in factors for v in factor.scope}
        turns = [number[name] for name in order if number[name] in present]
        turns[:0] = present.difference(turns)  # A leaf that the decision is about.
        eliminated = {
            graph.names[v]: tuple(graph.names[u] for u in rest)
            for v, rest in neighbours(factors, turns).items()
        }
        self.recipe, with_own_tables = self._recipe(names, wanted, eliminated)
        self.forward = ForwardPass(
            factors, graph.sizes, turns, dict.fromkeys(map(number.__getitem__, with_own_tables))
        )
        self.nbytes = self.forward.nbytes + self.recipe.shared.nbytes + 600 * len(self.recipe.lines)

    def posteriors(
        self, evidence: Evidence, extended: Bools, given: Bools | None, backend: Backend, workers: Workers
    ) -> Posteriors:
        """The forward pass, for possible rows. `extended` marks those whose Pr(s) is too small for float64.

        `given` is `(rows, classes)`: the classes that each row's draws are confined to, if it `takes_classes`.
        """
        keys = self._keys(evidence)
        classes = self._spec.rule.classes
        confined = evidence
        if self.takes_classes:
            allowed = (
                np.ones((evidence.rows, classes.size), bool) if given is None else given[:, classes.ravel()]
            )
            confined = evidence.with_likelihoods({"the classes": np.where(allowed, 0, -np.inf)})
        return Posteriors(evidence.codes, keys, self.forward.tables(confined, extended, backend, workers))

    def _keys(self, evidence: Evidence) -> Keys:
        """A hash of the seed and of each row's reading. It is a sum, so the order of the columns plays no part."""
        observed, soft, *_ = self._pattern
        digest = hashlib.sha256(str(self._spec.options.seed).encode()).digest()
        streams = mixed([self._stream[name] for name in (*observed, *soft)])
        terms = streams[:, None] + evidence.codes.astype(np.uint64)
        for line, logs in zip(terms[len(observed) :], evidence.logs, strict=True):
            line += mixed((logs + 0.0).view(np.uint64) ^ mixed(np.arange(logs.shape[1]))).sum(axis=1)
        total = np.where(evidence.codes >= 0, mixed(terms), np.uint64(0)).sum(axis=0, dtype=np.uint64)
        return mixed(total ^ np.uint64(int.from_bytes(digest[:8])))

    def _recipe(
        self, names: Sequence[str], wanted: Collection[str], eliminated: dict[str, tuple[str, ...]]
    ) -> tuple[Recipe, list[str]]:
        """Also the variables that are drawn from each row's own tables, in the order of those."""
        observed, soft, *_ = self._pattern
        network = self._spec.network
        column = {name: at for at, name in enumerate(observed)}
        givens: dict[str, tuple[str, ...] | None] = {}
        todo = list(wanted)
        wanted = set(wanted)
        while todo:
            if (name := todo.pop()) not in givens:
                givens[name] = eliminated[name] if name in eliminated else self._parents(name, column)
                todo += givens[name] or ()
        # A variable that is drawn only on the way to others gets an extra line, or it would pass for a reading.
        own = {name: at for at, name in enumerate(names)}
        extra = sorted(
            name for name in givens if name not in own or (givens[name] is not None and name not in wanted)
        )
        place = own | {name: at for at, name in enumerate(extra, len(names) + len(soft))}
        lines = [Line(len(names) + at, len(observed) + at) for at in range(len(soft))]
        lines += [Line(own[name], column.get(name, -1)) for name in extra if name in own]
        lines += [Line(place[name], column.get(name, -1)) for name in place if givens.get(name) is None]
        shared = list[Floats]()
        with_own_tables = []
        ends = [0, 0]  # Of the shared tables, and of each row's own.
        drawn = {name: given for name, given in givens.items() if given is not None}
        for name in filter(drawn.__contains__, graphlib.TopologicalSorter(drawn).static_order()):
            sensor = self._sensors.get(name)
            given = drawn[name]
            per_row = name in eliminated
            states = sensor.mechanisms if sensor else len(network.states(name))
            sizes = [len(network.states(each)) for each in given]
            strides = [(states - 1) * math.prod(sizes[at + 1 :]) for at in range(len(sizes))]
            start = ends[per_row]
            ends[per_row] = ends[per_row] + (states - 1) * math.prod(sizes)
            if per_row:
                with_own_tables.append(name)
            else:
                table = sensor.table().swapaxes(0, 1) if sensor else np.moveaxis(network.table(name), -1, 0)
                shared.append(cumulative(table[None].copy())[0])
            line = Line(place[name], column.get(name, -1), states, stream=self._stream[name], start=start)
            if sensor:  # The health of an unread sensor stays unknown, even where its reading is drawn.
                line = line._replace(
                    only_with=column[sensor.name], otherwise=-(sensor.name in self._spec.hidden)
                )
            pairs = tuple(zip(map(place.__getitem__, given), strides, strict=True))
            lines.append(line._replace(per_row=per_row, given=pairs))
        return Recipe.of(lines, shared), with_own_tables

    def _parents(self, name: str, column: dict[str, int]) -> tuple[str, ...] | None:
        """What a variable that is not eliminated is drawn from; None for one that every row reads."""
        if name in self._sensors:
            return (self._sensors[name].name, *self._spec.network.parents(self._sensors[name].name))
        known = name in column and self._pattern.read[column[name]] == Read.ALWAYS
        return None if known else self._spec.network.parents(name)
