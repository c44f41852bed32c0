"""What all rows of one kind share: the recipe for their draws, and the program that decides on each draw."""

import copy
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp import tuning
from tensorsdp.backends.choice import choose_backend
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.drawing import mixed
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.contraction.extended import SAFE
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.methods.columns import Columns, take
from tensorsdp.methods.programs import BackendChoice
from tensorsdp.methods.protocols import Draws, Inferred, Plan, Request
from tensorsdp.methods.same_decision import ASK_LESS, Scoring
from tensorsdp.methods.sampling.coverage import Coverage, cover
from tensorsdp.methods.sampling.drawer import Drawer
from tensorsdp.methods.sampling.stopping import Count
from tensorsdp.model.graphs import EvidencePattern, Read
from tensorsdp.model.spec import QuerySpec

_DRAWING = "drawing from this network"

Tally = Callable[[Draws], NDArray[Any]]
"""From some draws to the sums of each of their rows: `(rows, entries)`."""


def kinds_of_rows(request: Request, evidence: Evidence) -> Iterator[tuple[Ints, EvidencePattern]]:
    """Groups of rows that can share a `Sampler`, each with the pattern to make it for."""
    spec = request.spec
    general = request.pattern.widest()
    if whole_network(request) is not None:
        yield np.arange(evidence.rows), general
        return
    leaves = set(spec.hidden).difference(*map(spec.network.parents, spec.network.variables))
    free = evidence.columns_of(leaves)
    for rows in grouped(np.arange(evidence.rows), evidence.without(free[:, None]).patterns()):
        read = np.where(free, Read.SOMETIMES, Read.ALWAYS * (evidence.codes[:, rows[0]] >= 0))
        yield rows, general._replace(read=tuple(map(Read, read.tolist())))


def whole_network(request: Request) -> Coverage | None:
    """The coverage that serves any row, if inference in the whole network is cheap."""
    network = request.spec.network
    whole = request.cache.get("whole network", lambda: cover(network, network.variables))
    return whole if whole.work <= tuning.CHEAP_NETWORK else None


def open_states(spec: QuerySpec, evidence: Evidence, names: Sequence[str]) -> Ints:
    """`(names, rows)`: the states of some variables of H, or 1 where a row does not leave one open."""
    sizes = {sensor.health: sensor.mechanisms for sensor in spec.sensors}
    states = np.array([sizes.get(name) or len(spec.network.states(name)) for name in names], np.int32)
    return np.where(are_open(spec, evidence, names), states[:, None], np.int32(1))


def are_open(spec: QuerySpec, evidence: Evidence, names: Sequence[str]) -> Bools:
    """`(names, rows)`. A variable is open until it is read; a sensor's health, from its reading to its inspection."""
    is_open = evidence.read_all(spec.as_read(tuple(names))) < 0
    sensor_of = {sensor.health: sensor.name for sensor in spec.sensors}
    healths = [at for at, name in enumerate(names) if name in sensor_of]
    is_open[healths] &= evidence.read_all([sensor_of[names[at]] for at in healths]) >= 0
    return is_open


class Sampler:
    """Making one plans the work, or refuses it. `also` are variables of H to draw even if they cannot move Q."""

    def __init__(self, request: Request, also: Sequence[str] = ()) -> None:
        spec = request.spec
        own = request.pattern
        self._spec = spec
        coverage = whole_network(request)
        self.serves_any_row = coverage is not None
        if coverage is None:
            may_read = itertools.compress(own.observed + own.soft, own.read)
            known = {name for name, how in zip(own.observed, own.read, strict=False) if how == Read.ALWAYS}
            coverage = cover(spec.network, {*spec.rule.variables, *spec.hidden, *may_read}, known)
        self.forward = coverage.work
        """The operations that a row takes before its first draw."""
        spec.options.check_limits(_DRAWING, ASK_LESS, operations=self.forward, memory=8 * coverage.work)

        self.pattern = pattern_of_a_draw(request)
        """That of a draw."""
        self.left_open: tuple[str, ...] = ()
        scoring = Scoring().needs(request._replace(pattern=self.pattern)).graph
        used = {key.column for each in scoring.factors for key in each.keys}
        hidden = set(spec.all_hidden)
        self.relevant = [
            name for at, name in enumerate(self.pattern.observed) if at in used and name in hidden
        ]
        """The variables of H that can move Q."""
        self.cells_pattern = _with_relevant(own, self.pattern, set(self.relevant))
        """That of a draw in which only those are known. Such a reading has the true Pr(h, s)."""
        wanted = {*self.relevant, *(name for name in also if name in self.pattern.observed)}
        self._drawer = Drawer(spec, own, coverage, self.pattern.observed, wanted)
        self.memory = self._drawer.forward.memory(Arithmetic.PLAIN)
        spec.options.check_limits(_DRAWING, ASK_LESS, memory=self.memory)

        # The cost of a draw limits their number, so it must not depend on the columns or on earlier calls.
        self.drawing = tuning.DRAWN_VARIABLE * len(coverage.variables)
        self.each: float = self.drawing + (2 * coverage.work if self.serves_any_row else 0)
        self.takes_classes = self._drawer.takes_classes
        self.row_bytes = 8 * self._drawer.forward.entries + 64 * (
            spec.rule.class_count + len(self.pattern.read)
        )
        self.nbytes = self._drawer.nbytes
        self._backend = BackendChoice(request, self._drawer.forward.program)
        self._draw_bytes = 12 * len(self._drawer.recipe.lines) + 200

    def serving(self, request: Request) -> "Sampler":
        """The same sampler, with the back end that a later request's effort repays."""
        sampler = copy.copy(self)
        sampler._backend = BackendChoice(request, self._drawer.forward.program)
        return sampler

    def leaving_open(self, request: Request, names: tuple[str, ...]) -> "Sampler":
        """The same sampler, but these variables of H stay in each draw as its row has them."""
        sampler = copy.copy(self)
        sampler.left_open = names
        sampler.pattern = pattern_of_a_draw(request, names)
        return sampler

    def open_states(self, evidence: Evidence) -> Ints:
        """As the function, for the variables of H that can move Q."""
        return open_states(self._spec, evidence, self.relevant)

    def open_cells(self, evidence: Evidence) -> Floats:
        with np.errstate(over="ignore"):
            return self.open_states(evidence).prod(axis=0, dtype=float)

    def counter(
        self,
        of: Inferred,
        scorer: Plan | None,
        tally: Tally,
        workers: Workers,
        entries: int,
        given: Bools | None = None,
    ) -> Count:
        """The `Count` for some rows, and a tally of so many entries. It reports its progress in draws.

        `given` is as for `Drawer.posteriors`. The log_evidence of the rows must then include those classes.
        With no `scorer`, the draws are not decided on.
        """
        recipe = self._drawer.recipe
        columns = len(self.pattern.read)
        if (is_deep := of.log_evidence < np.log(SAFE)).any():
            memory = self._drawer.forward.memory(Arithmetic.EXTENDED)
            self._spec.options.check_limits(f"{_DRAWING} for so unlikely a reading", ASK_LESS, memory=memory)
        posteriors = self._drawer.posteriors(of.evidence, is_deep, given, self._backend(), workers)
        left_open = [self.pattern.observed.index(name) for name in self.left_open]
        as_read = of.evidence.read_all(self.left_open)
        room = workers.memory / (4 * workers.threads * self._draw_bytes)
        size = int(max(1, min(max(tuning.DRAW_BYTES / self._draw_bytes, 256), room)))

        def count(rows: Ints, starts: Ints, stops: Ints) -> Floats:
            ends = np.cumsum(stops - starts)
            work = workers.add_drawing(tuning.NUMPY_DRAW * len(recipe.lines) * float(ends[-1]))
            backend = choose_backend(self._spec.options, work)
            total = np.zeros((len(rows), entries))
            lock = threading.Lock()

            def count_some(first: int, workers: Workers) -> None:
                last = min(first + size, ends[-1])
                owners = np.arange(
                    np.searchsorted(ends, first, side="right"), np.searchsorted(ends, last) + 1
                )
                edges = np.append(first, np.minimum(ends[owners], last)) - first
                lengths = np.diff(edges)
                drawn_for = np.repeat(rows[owners], lengths)
                serials = np.arange(first, last) + np.repeat(stops[owners] - ends[owners], lengths)
                codes = backend.draw(recipe, posteriors, drawn_for, serials)[:columns]
                codes[left_open] = np.repeat(as_read[:, rows[owners]], lengths, axis=1)
                drawn = of.evidence.drawn(drawn_for, self.pattern.observed, codes)
                if scorer is None:
                    scores: Columns = {"keys": mixed(~posteriors.keys[drawn_for] + mixed(serials))}
                else:
                    scores = _scores(drawn, scorer, workers)
                draws = Draws(drawn_for, edges[:-1][lengths > 0], drawn, scores)
                successes = tally(draws)
                workers.advance(len(serials))
                with lock:
                    total[owners[lengths > 0]] += successes

            for first in range(0, ends[-1], 1024 * size):
                firsts = range(first, min(first + 1024 * size, ends[-1]), size)
                workers.map(
                    count_some, firsts, 2 * (size * self._draw_bytes + (scorer.memory if scorer else 0))
                )
            return total

        return count


def _scores(draws: Evidence, scorer: Plan, workers: Workers) -> Columns:
    """A dear plan is run once for each distinct draw."""
    if scorer.operations_as_run() <= tuning.CHEAP_ROW or draws.logs:
        return scorer.run(draws, workers.scaled(0))
    distinct, places = draws.distinct()
    return take(scorer.run(distinct, workers.scaled(0)), places)


def _with_relevant(own: EvidencePattern, drawn: EvidencePattern, relevant: set[str]) -> EvidencePattern:
    """The pattern of a draw, but with the variables that cannot move Q as they are in the row itself."""
    in_row = dict(zip(own.observed, own.read, strict=False))
    pairs = zip(drawn.observed, drawn.read, strict=False)
    read = [how if name in relevant else in_row.get(name, Read.NEVER) for name, how in pairs]
    return drawn._replace(read=(*read, *own.read[len(own.observed) :]))


def pattern_of_a_draw(request: Request, left_open: Sequence[str] = ()) -> EvidencePattern:
    """That of a row together with a draw of h. The variables of H that had no column come first."""
    spec = request.spec
    observed, soft, read, _ = request.pattern
    how = dict(zip(observed, read, strict=False))
    hidden = set(spec.hidden).difference(left_open)
    how = dict.fromkeys(left_open, Read.NEVER) | how | dict.fromkeys(hidden, Read.ALWAYS)
    health = {
        sensor.health: Read.SOMETIMES if sensor.name in hidden else Read.ALWAYS
        for sensor in spec.sensors
        if sensor.name in observed and read[observed.index(sensor.name)]
    }
    columns = set(observed)
    names = (*(name for name in spec.hidden if name not in columns), *health, *observed)
    # Once a variable is known, its likelihoods cannot move Q.
    of_soft = [
        Read.NEVER if name in hidden else each for name, each in zip(soft, read[len(observed) :], strict=True)
    ]
    how |= health
    return EvidencePattern(names, soft, (*(how[name] for name in names), *of_soft))
