"""`learn`, and `held_out`, which tells how well it does."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from tensorsdp.backends.workers import Progress, reporting_to
from tensorsdp.errors import QueryError, ReadingWarning, warn
from tensorsdp.learning.columns import Column
from tensorsdp.learning.groups import best_mixture, folds_of
from tensorsdp.learning.lesson import GROUP, Lesson
from tensorsdp.learning.mixture import Mixture, fit
from tensorsdp.model.arguments import check_whole
from tensorsdp.model.cells import Labels
from tensorsdp.model.network import Network
from tensorsdp.model.nodes import Node
from tensorsdp.model.time import unused_name
from tensorsdp.text import printable

_OTHER_CLASS = (
    1e-9  # The probability of a group under a class that is not its own, so that nothing is impossible.
)
_ASSESSED_ROWS, _HELD_OUT_ROWS = 20_000, 2000


def learn(
    table: Any,
    target: str | None = None,
    *,
    states: Mapping[str, Iterable[Any]] | None = None,
    bins: Mapping[str, Iterable[float]] | None = None,
    ignore: Iterable[str] | None = None,
    missing: Any = None,
    unanswered: Iterable[str] | None = None,
    seed: int = 0,
    progress: Progress = False,
) -> Network:
    """A network with a variable for each column of a table, in which any cell may be a gap.

    Text, booleans, categories and a few whole numbers become states. Other numbers get bins. A column that is constant
    or empty is left out, with a warning. The network remembers what each column is, and holds new rows against that.
    Columns depend on each other through one more variable, `_group`.

    Args:
        target: the column to be decided on, which becomes the root. Numbers are cut where they tell most about it.
        states: `{column or glob: states}`, seen or not. Any other cell is an error.
        bins: `{column: edges}`, in place of the ones that would be chosen.
        ignore: columns to leave out, such as ids.
        missing: the numbers or texts that stand for a gap, or `{column or glob: those}`.
        unanswered: columns or globs in which a gap is an answer. It gets the state "unanswered".
        progress: True for a bar, or a function that is told of each advance, in rows.

    >>> network = learn({"ill": ["y", "y", "n", None], "fever": [39.1, 38.6, 36.8, 37.0]}, "ill", bins={"fever": [38]})
    >>> network.variables, network.states("fever")
    (('ill', '_group', 'fever'), ('[-inf, 38)', '[38, inf]'))
    >>> print(network.column("fever"))
    measurements from 36.8 to 39.1
    """
    seed = check_whole("seed", seed, 0)
    lesson = Lesson.of(
        table, target, ignore, states=states, bins=bins, missing=missing, unanswered=unanswered
    )
    if named := [name for name in lesson.left_out if name]:
        warn(ReadingWarning, printable(f"left out, as constant or empty: {', '.join(named)}"))
    if "" in lesson.left_out:
        warn(ReadingWarning, "a column has no name, so it is left out")
    return learn_from(lesson, seed, progress)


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
    states: Mapping[str, Iterable[Any]] | None = None,
    bins: Mapping[str, Iterable[float]] | None = None,
    ignore: Iterable[str] | None = None,
    missing: Any = None,
    unanswered: Iterable[str] | None = None,
    seed: int = 0,
) -> HeldOut:
    """Cross-validate `learn` with these arguments, on up to four folds. The bins are chosen anew for each."""
    random = np.random.default_rng(check_whole("seed", seed, 0))
    lesson = Lesson.of(
        table, target, ignore, states=states, bins=bins, missing=missing, unanswered=unanswered
    )
    if lesson.target is None:
        raise QueryError("held_out needs a target")
    labels = lesson.labels()
    hits = []
    losses = []
    for fitted, held in folds_of(lesson.rows, _ASSESSED_ROWS, _HELD_OUT_ROWS, random):
        rows = lesson.encoded(fitted)[1]
        held = held[labels[held] >= 0]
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


def learn_from(lesson: Lesson, seed: int, progress: Progress = False) -> Network:
    columns, rows = lesson.encoded()
    with reporting_to(progress, lesson.rows, "Learning") as report:
        random = np.random.default_rng(seed)
        mixture = best_mixture(rows, random, lambda share: report(share * lesson.rows) if report else None)
    return _network(mixture, lesson, columns)


def _network(mixture: Mixture, lesson: Lesson, columns: list[Column]) -> Network:
    """Each class's groups are states of the one variable `_group`."""
    weights = mixture.weights
    classes, states, _ = mixture.tables.shape
    groups = tuple(f"g{n + 1}" for n in range(weights.size))
    nodes: dict[str, Node] = {}
    group = Node(groups, (), weights.ravel() / weights.sum())
    if (target := lesson.binned_target()) is not None:
        prior = weights.sum(axis=1)
        is_own = np.eye(classes, dtype=bool)[:, :, None]
        given = np.where(is_own, weights / prior[:, None], _OTHER_CLASS / weights.size).reshape(classes, -1)
        nodes[target.name] = Node(target.states, (), prior / prior.sum()).labelled(target.labels)
        group = Node(groups, (target.name,), given / given.sum(axis=1, keepdims=True))
    nodes[GROUP] = group.labelled(Labels(table=lesson.remembered(columns)))
    tables = mixture.tables.transpose(0, 2, 1).reshape(len(groups), states)
    start = 0
    for part in lesson.parts(columns):
        size = len(part[0].states) if len(part) == 1 else len(part)
        table = tables[:, start : start + size]
        start = start + size
        if len(part) == 1:
            nodes[part[0].name] = Node(part[0].states, (GROUP,), table).labelled(part[0].labels)
            continue
        # The columns of a one-hot set follow from one more variable, which says where the 1 is.
        which = unused_name(f"_one_of_{part[0].name}", lesson.declared)
        nodes[which] = Node(tuple(each.name for each in part), (GROUP,), table)
        for column, is_set in zip(part, np.eye(size), strict=True):
            nodes[column.name] = Node(
                column.states, (which,), np.column_stack([1 - is_set, is_set])
            ).labelled(column.labels)
    return Network(nodes)
