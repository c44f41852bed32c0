"""`learn`, and `held_out`, which tells how well it does."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logsumexp

from tensorsdp.backends.workers import Progress, reporting_to
from tensorsdp.contraction.arrays import Ints
from tensorsdp.errors import QueryError, ReadingError
from tensorsdp.io.readings.in_memory import named_columns
from tensorsdp.learning.columns import Column, read_column
from tensorsdp.learning.edges import choose_edges
from tensorsdp.learning.groups import best_mixture, folds_of
from tensorsdp.learning.mixture import Mixture, Rows, fit
from tensorsdp.model.arguments import check_names, check_whole, is_number
from tensorsdp.model.bins import Bins, Interval, check_bins
from tensorsdp.model.cells import CellMeanings, GapCodes, Labels, check_missing
from tensorsdp.model.network import Network
from tensorsdp.model.nodes import Node
from tensorsdp.model.states import INVALID
from tensorsdp.text import listing, quote, unknown

GROUP = "_group"
MOST_COLUMNS = 1000

_OTHER_CLASS = (
    1e-9  # The probability of a group under a class that is not its own, so that nothing is impossible.
)
_ASSESSED_ROWS, _HELD_OUT_ROWS = 20_000, 2000


def learn(
    table: Any,
    target: str | None = None,
    *,
    bins: Mapping[str, Iterable[float]] | None = None,
    ignore: Iterable[str] | None = None,
    missing: Any = None,
    seed: int = 0,
    progress: Progress = False,
) -> Network:
    """A network with a variable for each column of a table, in which any cell may be a gap.

    Text, booleans, categories and up to 10 different whole numbers become states. Other numbers get bins. A column
    that is constant or empty is left out. Columns depend on each other through one more variable, `_group`.

    Args:
        target: the column to be decided on, which becomes the root. Numbers are cut where they tell most about it.
        bins: `{column: edges}`, in place of the ones that would be chosen.
        ignore: columns to leave out, such as ids.
        missing: the numbers or texts that stand for a gap.
        progress: True for a bar, or a function that is told of each advance, in rows.

    >>> network = learn({"ill": ["y", "y", "n", None], "fever": [39.1, 38.6, 36.8, 37.0]}, "ill", bins={"fever": [38]})
    >>> network.variables, network.states("fever")
    (('ill', '_group', 'fever'), ('[-inf, 38)', '[38, inf]'))
    """
    return learn_from(Lesson.of(table, target, bins, ignore, missing), check_whole("seed", seed, 0), progress)


@dataclass(frozen=True)
class HeldOut:
    """How well `learn` predicts the target on rows that it did not fit, beside naive Bayes on the same bins."""

    rows: int
    accuracy: float
    log_loss: float
    naive_accuracy: float
    naive_log_loss: float

    def __str__(self) -> str:
        return (
            f"on {self.rows:,} held-out rows: accuracy {self.accuracy:.1%}, log loss {self.log_loss:.3f}\n"
            f"naive Bayes on the same: accuracy {self.naive_accuracy:.1%}, log loss {self.naive_log_loss:.3f}"
        )


def held_out(
    table: Any,
    target: str,
    *,
    bins: Mapping[str, Iterable[float]] | None = None,
    ignore: Iterable[str] | None = None,
    missing: Any = None,
    seed: int = 0,
) -> HeldOut:
    """Cross-validate `learn` with these arguments, on up to four folds. The bins are chosen anew for each."""
    lesson, random = (
        Lesson.of(table, target, bins, ignore, missing),
        np.random.default_rng(check_whole("seed", seed, 0)),
    )
    if lesson.target is None:
        raise QueryError("held_out needs a target")
    labels, hits, losses = lesson.labels(), [], []
    for fitted, held in folds_of(lesson.rows, _ASSESSED_ROWS, _HELD_OUT_ROWS, random):
        rows, held = lesson.encoded(fitted)[1], held[labels[held] >= 0]
        mixtures = (
            best_mixture(rows.take(fitted), random, lambda share: None),
            fit(rows.take(fitted), 1, 1, random),
        )
        joint = np.array([each.log_joint(rows.take(held)) for each in mixtures])
        hits.append(joint.argmax(axis=2) == labels[held])
        losses.append(logsumexp(joint, axis=2) - joint[:, np.arange(len(held)), labels[held]])
    (accuracy, naive_accuracy), (loss, naive_loss) = (
        np.hstack(each).mean(axis=1).tolist() for each in (hits, losses)
    )
    return HeldOut(np.hstack(hits).shape[1], accuracy, loss, naive_accuracy, naive_loss)


@dataclass(frozen=True)
class Lesson:
    """A table, once its columns are checked."""

    rows: int
    target: Column | None
    columns: list[Column]
    """The others that vary."""
    edges: Mapping[str, Any]
    missing: GapCodes

    @staticmethod
    def of(table: Any, target: Any, bins: Any, ignore: Any, missing: Any, trusted: bool = False) -> "Lesson":
        """A `trusted` table is known to hold only features, so it may have ids, and none that varies."""
        cells, rows = named_columns(table)
        if bins is not None and not isinstance(bins, Mapping):
            raise QueryError(f"bins is {quote(bins)}, but must be {{column: edges}}")
        ignore, edges, gaps = check_names("ignore", ignore), bins or {}, check_missing(missing)
        if not rows or not cells:
            raise ReadingError("the table is empty, so there is nothing to learn from")
        for keyword, names in {
            "target": [] if target is None else [target],
            "ignore": ignore,
            "bins": edges,
        }.items():
            for name in names:
                if not isinstance(name, str) or name not in cells:
                    raise QueryError(f"{keyword}: {unknown(name, 'a column of the table', cells)}")
        if target in ignore:
            raise QueryError(f"{quote(target)} is the target, so it cannot be ignored")
        names = [name for name in cells if name not in ignore]
        if len(names) > MOST_COLUMNS:
            raise ReadingError(
                f"the table has {len(names):,} columns, past the limit of {MOST_COLUMNS:,}; list some under ignore"
            )
        for name in {GROUP, ""}.intersection(names):
            raise ReadingError(
                f"a column may not be called {quote(name)}; rename it, or list it under ignore"
            )
        columns = _read_columns({name: cells[name] for name in names}, gaps, edges, trusted)
        chosen = columns.pop(target, None)
        if chosen is not None and not chosen.varies and not trusted:
            how = f"only the value {quote(chosen.states[0])}" if chosen.states else "no two different values"
            raise ReadingError(f"the target {quote(target)} has {how}, so there is nothing to decide")
        varying = [each for each in columns.values() if each.varies]
        if not varying and not trusted:
            raise ReadingError(
                f"no {'other ' if chosen else ''}column has two different values, so there is nothing to learn"
            )
        return Lesson(rows, chosen, varying, edges, gaps)

    def labels(self) -> Ints:
        if self.target is None:
            return np.zeros(self.rows, np.intp)
        return np.asarray(self._as_states(self.target, None, slice(None))[0].codes)

    def encoded(self, fitted: Any = slice(None)) -> tuple[list[tuple[Column, Bins | None]], Rows]:
        """The columns as states, with the target first; and all the rows. Only the `fitted` ones choose the bins."""
        first = [] if self.target is None else [self._as_states(self.target, None, slice(None))]
        labels = self.labels()
        columns = [self._as_states(each, labels if first else None, fitted) for each in self.columns]
        codes = np.array([each.codes for each, _ in columns], np.int32).reshape(-1, self.rows).T
        sizes = np.array([len(each.states) for each, _ in columns], np.int32)
        return first + columns, Rows.of(codes, sizes, labels, len(first[0][0].states) if first else 1)

    def _as_states(self, column: Column, labels: Ints | None, fitted: Any) -> tuple[Column, Bins | None]:
        name, numbers = column.name, column.numbers
        if numbers is None:
            return column, None
        if name in self.edges:
            edges = _given_edges(name, self.edges[name], numbers)
        else:
            edges = [
                -math.inf,
                *choose_edges(numbers[fitted], None if labels is None else labels[fitted]),
                math.inf,
            ]
        states = tuple(str(Interval(low, high, True, high == edges[-1])) for low, high in pairwise(edges))
        bins = check_bins(edges, states, f"bins[{quote(name)}]")
        meanings = CellMeanings(states, Labels(bins), missing=self.missing)
        codes = meanings.codes(numbers)
        for row in np.flatnonzero(codes == INVALID)[:1]:
            raise ReadingError(
                f"row {row + 1}, column {quote(name)}: {meanings.complaint(float(numbers[row]), name)}"
            )
        return replace(column, states=states, codes=codes), bins


def _read_columns(
    cells: Mapping[str, Any], gaps: GapCodes, edges: Mapping[str, Any], trusted: bool
) -> dict[str, Column]:
    """A table often has an id, a name and a date. One error names all such columns, so that one retry is enough."""
    columns, refusals = {}, {}
    for name in cells:
        try:
            columns[name] = read_column(name, cells[name], gaps, name in edges, trusted)
        except ReadingError as error:
            refusals[name] = error
    if not refusals:
        return columns
    first, *others = refusals
    cause, *remedies = refusals[first].args
    raise ReadingError(f"{cause} (also refused: {listing(others)})" if others else cause, *remedies)


def _given_edges(name: str, given: Any, numbers: Any) -> list[float]:
    """Edges that span the column's numbers are all its edges. Otherwise the outer bins are added, and have no end."""
    edges = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else []
    if not edges or not all(map(is_number, edges)) or not (np.diff(edges) > 0).all():
        raise QueryError(f"bins[{quote(name)}] is {quote(given)}, but must be a list of rising edges")
    edges, low, high = list(map(float, edges)), np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if len(edges) > 2 and edges[0] <= low and high <= edges[-1]:
        return edges
    return sorted({-math.inf, *edges, math.inf})


def learn_from(lesson: Lesson, seed: int, progress: Progress = False) -> Network:
    columns, rows = lesson.encoded()
    with reporting_to(progress, lesson.rows, "Learning") as report:
        random = np.random.default_rng(seed)
        mixture = best_mixture(rows, random, lambda share: report(share * lesson.rows) if report else None)
    return _network(mixture, columns, lesson.target is not None)


def _network(mixture: Mixture, columns: list[tuple[Column, Bins | None]], has_target: bool) -> Network:
    """Each class's groups are states of the one variable `_group`."""
    weights, (classes, states, _) = mixture.weights, mixture.tables.shape
    groups, prior = tuple(f"g{n + 1}" for n in range(weights.size)), weights.sum(axis=1)
    nodes: dict[str, Any] = {GROUP: Node(groups, (), weights.ravel() / weights.sum())}
    if has_target:
        (target, bins), *columns = columns
        given = np.where(
            np.eye(classes, dtype=bool)[:, :, None], weights / prior[:, None], _OTHER_CLASS / weights.size
        )
        given = given.reshape(classes, -1)
        nodes = {
            target.name: Node(target.states, (), prior / prior.sum()).labelled(Labels(bins)),
            GROUP: Node(groups, (target.name,), given / given.sum(axis=1, keepdims=True)),
        }
    tables, start = mixture.tables.transpose(0, 2, 1).reshape(len(groups), states), 0
    for column, bins in columns:
        table, start = tables[:, start : start + len(column.states)], start + len(column.states)
        nodes[column.name] = Node(column.states, (GROUP,), table).labelled(Labels(bins))
    return Network(nodes)
