"""Exact draws of some variables, for many rows at once."""

import graphlib
import hashlib
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.drawing import Keys, Line, Posteriors, Recipe, cumulative, mixed
from tensorsdp.contraction.elimination import eliminate_rows
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.extended import EXTENDED_BYTES
from tensorsdp.contraction.graph import Factor
from tensorsdp.contraction.tensors import Scope, marginal
from tensorsdp.methods.sampling.coverage import Coverage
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
        self._spec, self._pattern, network = spec, pattern, spec.network
        self._sensors = {sensor.health: sensor for sensor in spec.sensors}
        self._stream = {name: at for at, name in enumerate((*network.variables, *self._sensors))}
        # A leaf has no axis, unless it has likelihoods. It is then eliminated first, which changes no other table.
        soft = set(itertools.compress(pattern.soft, pattern.read[len(pattern.observed) :]))
        order = [*(name for name in pattern.soft if name in soft.difference(coverage.order)), *coverage.order]
        self._graph = graph = build_graph(spec, pattern, order)
        number = {name: v for v, name in enumerate(graph.names)}
        self._factors = graph.factors[1:]
        if len(decided := graph.factors[0].scope[1:]) == 1:
            # A last likelihood, on the decision's variable, lets a row be drawn for as if some classes were known.
            self._factors += (Factor(decided, np.ones((1, graph.sizes[decided[0]])), soft=len(pattern.soft)),)
        self.takes_classes = len(decided) == 1
        present = {v for factor in self._factors for v in factor.scope}
        self._order = [number[name] for name in order if number[name] in present]
        self._order[:0] = present.difference(self._order)  # A leaf that the decision is about.
        self._own: dict[int, tuple[Scope, slice]] = {}
        self.recipe = self._recipe(names, wanted)
        self._entries = max((where.stop for _, where in self._own.values()), default=0)
        self.row_bytes = 8 * self._entries + EXTENDED_BYTES * coverage.largest + 16 * coverage.work
        self.nbytes = graph.nbytes + self.recipe.shared.nbytes + 600 * len(self.recipe.lines)

    def posteriors(self, evidence: Evidence, extended: Any, given: Bools | None) -> Posteriors:
        """The forward pass, for possible rows. `extended` marks those whose Pr(s) is too small for float64.

        `given` is `(rows, classes)`: the classes that each row's draws are confined to, if it `takes_classes`.
        """
        tables, keys, classes = (
            np.empty((evidence.rows, self._entries)),
            self._keys(evidence),
            self._spec.rule.classes,
        )
        if self.takes_classes:
            allowed = (
                np.ones((evidence.rows, classes.size), bool) if given is None else given[:, classes.ravel()]
            )
            evidence = Evidence(evidence.codes, (*evidence.logs, np.where(allowed, 0, -np.inf)))
        for is_extended in np.unique(extended).tolist() if self._own else ():
            self._fill(tables, np.flatnonzero(extended == is_extended), evidence, is_extended)
        return Posteriors(evidence.codes, keys, tables)

    def _fill(self, tables: Floats, rows: Any, evidence: Evidence, extended: bool) -> None:
        def note(v: int, scope: Scope, table: Any) -> None:
            if v in self._own:
                given, where = self._own[v]
                tables[rows, where] = cumulative(marginal(table, scope, (*given, v)))

        some = evidence.take(rows)
        eliminate_rows(
            ((each.scope, each.gather(some, extended)) for each in self._factors), self._order, note
        )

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

    def _recipe(self, names: Sequence[str], wanted: Collection[str]) -> Recipe:
        (observed, soft, *_), network = self._pattern, self._spec.network
        column = {name: at for at, name in enumerate(observed)}
        eliminated, givens = self._eliminated(), {}
        todo, wanted = list(wanted), set(wanted)
        while todo:
            if (name := todo.pop()) not in givens:
                givens[name] = eliminated[name][1] if name in eliminated else self._parents(name, column)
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
        shared: list[Floats] = []
        ends = [0, 0]  # Of the shared tables, and of each row's own.
        drawn = {name: given for name, given in givens.items() if given is not None}
        for name in filter(drawn.__contains__, graphlib.TopologicalSorter(drawn).static_order()):
            sensor, given, per_row = self._sensors.get(name), drawn[name], name in eliminated
            states = sensor.mechanisms if sensor else len(network.states(name))
            sizes = [len(network.states(each)) for each in given]
            strides = [(states - 1) * math.prod(sizes[at + 1 :]) for at in range(len(sizes))]
            start, ends[per_row] = ends[per_row], ends[per_row] + (states - 1) * math.prod(sizes)
            if per_row:
                v, _, scope = eliminated[name]
                self._own[v] = scope, slice(start, ends[True])
            else:
                table = np.moveaxis(sensor.table(), 1, -1) if sensor else network.table(name)
                shared.append(cumulative(table[None])[0])
            line = Line(place[name], column.get(name, -1), states, stream=self._stream[name], start=start)
            if sensor:  # The health of an unread sensor stays unknown, even where its reading is drawn.
                line = line._replace(
                    only_with=column[sensor.name], otherwise=-(sensor.name in self._spec.hidden)
                )
            pairs = tuple(zip(map(place.__getitem__, given), strides, strict=True))
            lines.append(line._replace(per_row=per_row, given=pairs))
        return Recipe.of(lines, shared)

    def _parents(self, name: str, column: dict[str, int]) -> tuple[str, ...] | None:
        """What a variable that is not eliminated is drawn from; None for one that every row reads."""
        if name in self._sensors:
            return (self._sensors[name].name, *self._spec.network.parents(self._sensors[name].name))
        known = name in column and self._pattern.read[column[name]] == Read.ALWAYS
        return None if known else self._spec.network.parents(name)

    def _eliminated(self) -> dict[str, tuple[int, tuple[str, ...], Scope]]:
        """For each variable that is eliminated: its number, and the others of its table, by name and number."""
        turn, names, found = {v: at for at, v in enumerate(self._order)}, self._graph.names, {}
        buckets: list[set[int]] = [set() for _ in range(len(turn) + 1)]
        for factor in self._factors:
            buckets[min(map(turn.__getitem__, factor.scope), default=-1)].update(factor.scope)
        for v, bucket in zip(self._order, buckets, strict=False):
            rest = tuple(sorted(bucket - {v}))
            found[names[v]] = v, tuple(names[u] for u in rest), rest
            buckets[min(map(turn.__getitem__, rest), default=-1)].update(rest)
        return found
