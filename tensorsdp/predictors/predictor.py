"""The rule that asks a model."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys, mixed
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError
from tensorsdp.model.network import Network
from tensorsdp.model.notation import number_in
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import Decision, Rule, check_size
from tensorsdp.model.rules.own import OwnRule
from tensorsdp.predictors.background import Background
from tensorsdp.text import listing, quote

_TRIED_ROWS = 4096  # Of each kind, to find the labels of a model that does not list them.
_MOST_LABELS = 1000

_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, eq=False)
class _PredictorRule(OwnRule):
    model: Any = None
    background: Any = None

    def apply(self, codes: Codes, numbers: Floats, keys: Keys) -> Ints:
        if self.numbered:
            return self._ask(codes, numbers, keys)
        distinct, places = Evidence(codes).distinct()  # With no number to draw, many completions repeat.
        return self._ask(distinct.codes, numbers[:, : distinct.rows], keys[: distinct.rows])[places]

    def _ask(self, codes: Codes, numbers: Floats, keys: Keys) -> Ints:
        labels, places = _labels(self.model, self.background.table(codes, numbers, keys), len(keys))
        for label in set(labels).difference(self.actions):
            raise QueryError(
                f"the model gave the label {quote(label)}, but was known to give only {listing(self.actions)}. "
                "Add a row with that label to background, or list all labels in an attribute `classes_` of the model"
            )
        return np.array(list(map(self.actions.index, labels)))[places]


@dataclass(frozen=True, eq=False)
class Predictor(Decision):
    """The decision that `predictor` returns."""

    model: Any
    background: Any

    def rule(self, network: Network, options: Options) -> Rule:
        background = Background(self.background, network, self.model)
        listed: Any = getattr(self.model, "classes_", None)
        actions = tuple(map(str, listed)) if np.ndim(listed) == 1 else self._labels_found(background, network)
        check_size(options, len(actions), len(actions))
        fields = OwnRule.fields(actions, "a predictor")
        return _PredictorRule(
            **fields,
            inputs=background.inputs,
            numbered=background.numbered,
            model=self.model,
            background=background,
        )

    def _labels_found(self, background: Background, network: Network) -> tuple[str, ...]:
        """Ask about the background's own rows, about random states, and about all first and all last states."""
        sizes = np.array([len(network.states(name)) for name in background.inputs])[:, None]
        own = slice(None, None, -(-background.codes.shape[1] // (16 * _TRIED_ROWS)))
        codes = np.hstack(
            [background.codes[:, own], np.full((len(sizes), _TRIED_ROWS), -1), 0 * sizes, sizes - 1]
        )
        codes = np.where(codes < 0, np.random.default_rng(0).integers(0, sizes, codes.shape), codes)
        numbers = np.pad(background.numbers[:, own], ((0, 0), (0, _TRIED_ROWS + 2)), constant_values=np.nan)
        try:
            labels, _ = _labels(
                self.model, background.table(codes, numbers, mixed(np.arange(codes.shape[1]))), codes.shape[1]
            )
        except Exception as error:
            if type(error).__name__ == "NotFittedError":
                raise QueryError(
                    f"the {type(self.model).__name__} is not fitted; call its fit first"
                ) from error
            raise
        if len(labels) > _MOST_LABELS:
            raise QueryError(
                f"the model gives {len(labels):,} different labels, past the limit of {_MOST_LABELS:,}"
            )
        for pair in ({"False", "True"}, {"0", "1"}):
            labels = list(pair) if pair.issuperset(labels) else labels
        return tuple(sorted(labels, key=lambda label: (number_in(label) or 0, label)))


def _labels(model: Any, table: Any, rows: int) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct labels that the model gives for a table, and each row's place among them."""
    with _ONE_AT_A_TIME:
        found = np.asarray(getattr(model, "predict", model)(table))
    if found.shape not in ((rows,), (rows, 1)):
        raise QueryError(
            f"the model was given {rows:,} rows, and must give a label for each, but gave the shape {found.shape}"
        )
    if found.dtype.kind == "O":
        cells = found.ravel().tolist()
        known = {label: at for at, label in enumerate(dict.fromkeys(cells))}
        labels, places = list(known), np.fromiter(map(known.__getitem__, cells), np.intp, rows)
    else:
        distinct, places = np.unique(found.ravel(), return_inverse=True)
        labels = list(distinct)
    for label in labels:
        if label is None or (isinstance(label, float | np.floating) and not float(label).is_integer()):
            raise QueryError(
                f"the model gave {quote(label)}, which is no label. For a number or a probability, "
                "pass a function that turns it into a decision, such as lambda table: model.predict(table) > 0.5"
            )
    return list(map(str, labels)), places


def predictor(model: Any, background: Any) -> Predictor:
    """A `decision` for `compile`: what your own model says once all its inputs are known.

    Args:
        model: anything with `predict`, or a function. It gets a table with no gaps, and gives a label for each row.
        background: rows such as it was trained on. Their columns are its inputs, and it gets tables of their types.
    """
    if isinstance(model, type) or not callable(getattr(model, "predict", model)):
        raise QueryError(f"predictor takes a fitted model with `predict`, or a function, not {quote(model)}")
    return Predictor(model, background)
