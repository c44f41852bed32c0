"""The rule that asks a model."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys, mixed
from tensorsdp.contraction.evidence import Evidence, Verbatim
from tensorsdp.errors import QueryError, Remedy
from tensorsdp.model.arguments import check_names, is_number
from tensorsdp.model.network import Network, learned_table
from tensorsdp.model.notation import number_in
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import Decision, Rule, check_size
from tensorsdp.model.rules.own import OwnRule, ReadColumn
from tensorsdp.predictors.background import Background, column_names, with_left_out
from tensorsdp.text import listing, quote

_TRIED_ROWS = 4096  # Of each kind, to find the labels of a model that does not list them.
_TRIED_GAPS = 16
_MOST_LABELS = 1000
_model_locks: dict[int, Any] = {}


def _one_at_a_time() -> Any:
    """Each process has its own lock, since a fork may come while another thread is inside a model."""
    return _model_locks.setdefault(os.getpid(), threading.RLock())


@dataclass(frozen=True, eq=False)
class _Asked:
    """The user's model, with the cut-off on its probability if it has one."""

    model: Any
    threshold: float | None

    def labels(self, table: Any, rows: int) -> tuple[list[Any], NDArray[np.intp]]:
        """The distinct labels that it gives for a table, and each row's place among them."""
        if self.threshold is not None:
            return self.classes or [False, True], (self._second(table, rows) >= self.threshold).astype(
                np.intp
            )
        with _one_at_a_time():
            found = np.asarray(getattr(self.model, "predict", self.model)(table))
        if found.ndim == 2 and len(found) == rows and found.shape[1] > 1:
            raise _several_outputs(found.shape[1])
        if found.shape not in ((rows,), (rows, 1)):
            raise QueryError(
                f"the model was given {rows:,} rows, and must give a label for each, but gave the shape {found.shape}"
            )
        if found.dtype.kind == "O":
            cells = found.ravel().tolist()
            known = {label: at for at, label in enumerate(dict.fromkeys(cells))}
            labels = list(known)
            places = np.fromiter(map(known.__getitem__, cells), np.intp, rows)
        else:
            distinct, places = np.unique(found.ravel(), return_inverse=True)
            labels = distinct.tolist()
        for label in labels:
            if label is None or (isinstance(label, float | np.floating) and not float(label).is_integer()):
                raise QueryError(
                    f"the model gave {quote(label)}, which is no label. For a probability, pass threshold=. For "
                    "another number, pass a function that decides, such as lambda table: model.predict(table) > 40"
                )
        return labels, places

    def probabilities(self, table: Any) -> Floats:
        with _one_at_a_time():
            return np.asarray(getattr(self.model, "predict_proba", self.model)(table), float)

    @property
    def classes(self) -> list[Any]:
        """The labels that it lists, if it does."""
        listed = getattr(self.model, "classes_", None)
        if not isinstance(listed, Iterable) or isinstance(listed, str):
            return []
        if any(np.ndim(each) for each in listed):
            raise _several_outputs(len(list(listed)))
        return list(listed)

    def _second(self, table: Any, rows: int) -> Floats:
        found = self.probabilities(table)
        if found.shape not in ((rows,), (rows, 1), (rows, 2)) or not ((found >= 0) & (found <= 1)).all():
            raise QueryError(
                f"with a threshold, the model must give each of {rows:,} rows the probabilities of two classes, or "
                f"that of the second; but it gave the shape {found.shape}, from {found.min():g} to {found.max():g}"
            )
        return found.reshape(rows, -1)[:, -1]


def _several_outputs(count: int) -> QueryError:
    return QueryError(
        f"the model has {count} outputs, but a decision is one label. Pass a function that picks or combines them, "
        "such as lambda table: model.predict(table)[:, 0]"
    )


@dataclass(frozen=True, eq=False)
class _PredictorRule(OwnRule):
    asked: Any = None
    background: Any = None
    labels: tuple[Any, ...] = ()
    """Each action, as the model gives it."""

    takes_any_cell = True

    def as_read(self, at: int, column: ReadColumn) -> tuple[NDArray[Any], Ints] | None:
        return self.background.inputs[at].as_read(column)

    def apply(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> Ints:
        table, rows, copies = self._table(codes, verbatim, keys)
        labels, places = self.asked.labels(table, rows)
        return np.array(list(map(self._action_of, labels)))[places][copies]

    def probabilities(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> Floats:
        if not hasattr(self.asked.model, "predict_proba"):
            return super().probabilities(codes, verbatim, keys)
        table, _, copies = self._table(codes, verbatim, keys)
        return self.asked.probabilities(table)[copies]

    def _table(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> tuple[Any, int, Ints | slice]:
        """What to ask the model, its rows, and each completed row's place in it."""
        if self.drawn:
            return self.background.table(codes, verbatim, keys), len(keys), slice(None)
        # With no value to draw, many completions repeat.
        distinct, places = Evidence(
            codes, verbatim=verbatim if verbatim.places.max() >= 0 else None
        ).distinct()
        read = distinct.verbatim or verbatim.take(slice(distinct.rows))
        return self.background.table(distinct.codes, read, keys[: distinct.rows]), distinct.rows, places

    def _action_of(self, label: Any) -> int:
        """Labels that are equal as numbers are one label: 1, 1.0 and True."""
        if str(label) in self.actions:
            return self.actions.index(str(label))
        if label in self.labels:
            return self.labels.index(label)
        raise QueryError(
            f"the model gave the label {quote(label)}, but was known to give only {listing(self.actions)}. "
            "Add a row with that label to background, or list all labels in an attribute `classes_` of the model"
        )


@dataclass(frozen=True, eq=False)
class Predictor(Decision):
    """The decision that `predictor` returns."""

    model: Any
    background: Any
    columns: tuple[str, ...] | None = None
    threshold: float | None = None
    fill: bool = False

    def with_inputs(self, network: Network) -> Network:
        return with_left_out(network, self.background, self._names(network))

    def rule(self, network: Network, options: Options) -> Rule:
        background = Background(self.background, network, self._names(network))
        asked = _Asked(self.model, self.threshold)
        if self.threshold is not None and len(asked.classes) not in (0, 2):
            raise QueryError(
                f"a threshold decides between two classes, but the model has {listing(asked.classes)}"
            )
        if not self.fill:
            _settle_gaps(asked, background)
        labels = asked.classes or _labels_found(asked, background, network)
        actions = tuple(map(str, labels))
        check_size(options, len(actions), len(actions))
        return _PredictorRule(
            **OwnRule.fields(actions, "a predictor"),
            inputs=background.variables,
            drawn=tuple(
                name
                for name, own in zip(background.variables, background.inputs, strict=True)
                if own.is_drawn
            ),
            asked=asked,
            background=background,
            labels=tuple(labels),
        )

    def _names(self, network: Network) -> Any:
        return column_names(self.background, network, self.model, self.columns)


def checksum_of_predictor(rule: Rule) -> str:
    """Of the background, and of the model's answers on it. Stored files have these, so it must never change.

    Two models may agree on every row that they were trained on. So the model is also asked about rows whose cells come
    from different rows of the background.
    """
    assert isinstance(rule, _PredictorRule)
    background = rule.background
    digest = hashlib.sha256(json.dumps([rule.inputs, rule.actions]).encode())
    for own in background.inputs:
        digest.update(own.checksum())
    own_rows = np.arange(0, background.rows, -(-background.rows // (16 * _TRIED_ROWS)))
    # A multiplicative hash gives each column rows of its own. It needs no generator, whose draws could change.
    numbers = np.arange(1, _TRIED_ROWS * len(rule.inputs) + 1, dtype=np.uint64) ** 2 * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed_rows = ((numbers >> np.uint64(32)) % background.rows).astype(np.intp).reshape(len(rule.inputs), -1)
    rows = np.hstack([np.tile(own_rows, (len(rule.inputs), 1)), mixed_rows])
    codes, verbatim = background.cells_of(rows)
    digest.update(rule.apply(codes, verbatim, np.zeros(rows.shape[1], np.uint64)).astype("<i4").tobytes())
    return digest.hexdigest()


def _settle_gaps(asked: _Asked, background: Background) -> None:
    """A model that answers for a gap has made something of it. To fill that gap would be to ask about another row."""
    undeclared = []
    for at, (name, own) in enumerate(zip(background.variables, background.inputs, strict=True)):
        if not own.unanswered and not len(own.gap_rows):
            continue
        rows = own.gap_rows[:_TRIED_GAPS] if len(own.gap_rows) else np.zeros(1, np.intp)
        codes, verbatim = background.own_rows(rows, with_gaps_in=at)
        if not len(own.gap_rows):
            own.give_gaps(True)
            # The last state is "unanswered".
            codes[at] = -1
            verbatim.places[at] = -1
        try:
            asked.labels(background.table(codes, verbatim, mixed(rows)), len(rows))
        except Exception:  # It takes no gap here. Any other fault shows again when it is asked in earnest.
            own.give_gaps(False)
            continue
        own.give_gaps(own.unanswered or not own.has_values)
        if not own.unanswered and own.has_values:
            undeclared.append(name)
    if undeclared:
        raise QueryError(
            f"the model gives answers for the gaps that background has in {listing(undeclared)}, so a gap may be "
            "a value to it",
            Remedy("learn the network with {}, and the model gets those gaps", "unanswered", undeclared),
            Remedy("pass {} to predictor, and it gets none", "fill", True),
        )


def _labels_found(asked: _Asked, background: Background, network: Network) -> list[Any]:
    """Ask about the background's own rows, and about random ones such as the network may draw."""
    own = np.arange(0, background.rows, -(-background.rows // (16 * _TRIED_ROWS)))
    codes, verbatim = background.own_rows(own)
    codes = np.hstack([codes, _random_states(network, background.variables)])
    places = np.pad(verbatim.places, ((0, 0), (0, codes.shape[1] - len(own))), constant_values=-1)
    try:
        table = background.table(codes, verbatim._replace(places=places), mixed(np.arange(codes.shape[1])))
        labels, _ = asked.labels(table, codes.shape[1])
    except Exception as error:
        if type(error).__name__ == "NotFittedError":
            raise QueryError(f"the {type(asked.model).__name__} is not fitted; call its fit first") from error
        raise
    if len(labels) > _MOST_LABELS:
        raise QueryError(
            f"the model gives {len(labels):,} different labels, past the limit of {_MOST_LABELS:,}"
        )
    if all(label in (0, 1) for label in labels):
        labels = list(map(type(labels[0]), (0, 1)))
    return sorted(labels, key=lambda label: (number_in(str(label)) or 0, str(label)))


def _random_states(network: Network, names: tuple[str, ...]) -> Codes:
    """`(names, rows)`. The last two rows have all first and all last states. A one-hot set always has its one 1."""
    sizes = np.array([len(network.states(name)) for name in names])[:, None]
    random = np.random.default_rng(0)
    codes = np.hstack([random.integers(0, sizes, (len(names), _TRIED_ROWS)), 0 * sizes, sizes - 1])
    table = learned_table(network)
    for members in () if table is None else table.one_of:
        chosen = random.integers(len(members), size=codes.shape[1])
        for at, name in enumerate(members):
            if name in names:
                codes[names.index(name)] = chosen == at
    return codes


def predictor(
    model: Any,
    background: Any,
    *,
    columns: Iterable[str] | None = None,
    threshold: float | None = None,
    fill: bool = False,
) -> Predictor:
    """A `decision` for `compile`: what your own model says once all its inputs are known.

    Args:
        model: anything with `predict`, or a function. It gets a table, and gives a label for each row.
        background: rows such as it was trained on. Their columns are its inputs, and it gets tables of their types.
        columns: their names, if `background` is a plain array.
        threshold: decide for the second of two classes if its probability reaches this. That comes from
            `predict_proba`, or from the function.
        fill: whether to fill every gap, even if the model would take one as a value.
    """
    call = "predict" if threshold is None else "predict_proba"
    if isinstance(model, type) or not callable(getattr(model, call, model)):
        raise QueryError(f"predictor takes a fitted model with `{call}`, or a function, not {quote(model)}")
    if threshold is not None and not (is_number(threshold) and 0 <= threshold <= 1):
        raise QueryError(f"threshold is {quote(threshold)}, but must be a number in [0, 1]")
    names = None if columns is None else check_names("columns", columns)
    return Predictor(model, background, names, None if threshold is None else float(threshold), bool(fill))
