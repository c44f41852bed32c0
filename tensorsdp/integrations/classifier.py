"""A scikit-learn classifier that takes rows with gaps, and says how likely its answers are to stand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.contraction.drawing import mixed
from tensorsdp.errors import QueryError, ReadingError, ReadingWarning, warn
from tensorsdp.io.readings.columns import cell_at, made_by
from tensorsdp.io.readings.in_memory import named_columns
from tensorsdp.io.readings.units import is_blank
from tensorsdp.learning.columns import Column
from tensorsdp.learning.learn import Lesson, learn_from
from tensorsdp.methods.batches import answer
from tensorsdp.methods.marginals import Classes
from tensorsdp.model.rules.likeliest import most_probable
from tensorsdp.model.states import INVALID
from tensorsdp.model.time import unused_name
from tensorsdp.predictors.background import Background
from tensorsdp.predictors.predictor import predictor
from tensorsdp.query import compile, prepare
from tensorsdp.text import counted, quote


class SDPClassifier(ClassifierMixin, BaseEstimator):
    """Learns a network in `fit`. Any cell may be a gap, and a category that `fit` never saw counts as one.

    Args:
        estimator: a classifier, of which a clone is fitted and then decides. The gaps in its training rows are drawn
            from the network. With None, the network's likeliest class decides.
        min_sdp: the level for `stable`, or `{class: level}`.
        bins, missing, seed: as for `tensorsdp.learn`.
        threads: as for `tensorsdp.compile`.

    Attributes:
        network_: the learned network.
        query_: its `Query`, with every feature hidden and with `min_sdp`: for `replay` and `calibrate`.
        estimator_: the fitted clone, if there is one.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        min_sdp: float | Mapping[Any, float] = 0.95,
        bins: Mapping[str, Iterable[float]] | None = None,
        missing: Any = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.min_sdp = min_sdp
        self.bins = bins
        self.missing = missing
        self.seed = seed
        self.threads = threads

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise QueryError("SDPClassifier requires y to be passed, but the target y is None")
        X, y = self._checked(X, reset=True), column_or_1d(y, warn=True)
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        check_consistent_length(X, y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise QueryError("y has only one class, so there is nothing to decide")
        columns = self._columns(X)
        target = Column(unused_name("class", columns), tuple(map(str, self.classes_)), labels)
        lesson = replace(Lesson.of(columns, None, self.bins, None, self.missing, trusted=True), target=target)
        self.network_, self._features = learn_from(lesson, self.seed), [each.name for each in lesson.columns]
        question: dict[str, Any] = {"decision": most_probable(target.name), "hidden": self._features}
        common = {
            "observed": self._features,
            "missing": self.missing,
            "seed": self.seed,
            "threads": self.threads,
        }
        self._precise = compile(self.network_, **question, **common, variance=False)
        if self.estimator is not None:
            question = {"decision": self._fitted_rule(X, y, columns)}
            self._precise = compile(self.network_, **question, **common)
        self.query_ = compile(self.network_, **question, **common, min_sdp=self.min_sdp)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class; or with an estimator, its likeliest answer once the gaps are filled."""
        shares = self.predict_proba(X)
        return self.classes_[shares.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class; or with an estimator, of each of its answers once the gaps are filled."""
        readings = self._readings(X)
        engine, reader = prepare(self._precise, readings, None, None)
        return answer(engine, Classes(), reader)["classes"]

    def sdp(self, X: Any) -> Floats:
        """For each row, the probability that the prediction would stand if its gaps were filled."""
        readings = self._readings(X)
        return self._precise.evaluate(readings).sdp

    def stable(self, X: Any) -> Bools:
        """For each row, whether that reaches `min_sdp`."""
        readings = self._readings(X)
        return self.query_.evaluate(readings).stable

    def _fitted_rule(self, X: Any, y: Any, columns: dict[str, Any]) -> Any:
        if not self._features:
            raise ReadingError(
                "no feature has two different values, so there is nothing for the estimator to learn"
            )
        kept = [at for at, name in enumerate(columns) if name in self._features]
        varying = (
            X.iloc[:, kept]
            if made_by("pandas", X)
            else X.select(kept)
            if made_by("pyarrow", X)
            else X[:, kept]
        )
        model = _WithConstants(clone(self.estimator), X, kept, self._features)
        background, random = Background(varying, self.network_, model), np.random.default_rng(self.seed)
        readings = {name: columns[name] for name in self._features}
        codes, posteriors = (
            self._precise.encode(readings).T,
            self._precise.posteriors(readings, self._features),
        )
        drawn = [
            (posteriors[name].cumsum(axis=1)[:, :-1] < random.random((len(y), 1))).sum(axis=1)
            for name in self._features
        ]
        is_read = codes[[self._features.index(name) for name in background.numbered]] >= 0
        numbers, keys = (
            np.where(is_read, background.numbers, np.nan),
            mixed(random.integers(2**62, size=len(y))),
        )
        self.estimator_ = model.fit(background.table(np.where(codes >= 0, codes, drawn), numbers, keys), y)
        return predictor(model, varying)

    def _checked(self, X: Any, reset: bool) -> Any:
        if issparse(X):
            raise TypeError(
                "a sparse matrix is not taken, since its gaps may be 0 or unobserved; use toarray()"
            )
        is_named = made_by("pandas", X) and any(isinstance(name, str) for name in X.columns)
        if not (is_named or made_by("polars", X) or made_by("pyarrow", X)):
            # A list keeps each cell's type: NumPy would make NaN beside text "nan".
            has_text = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            X = check_array(X, dtype=object if has_text else None, ensure_all_finite=False)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _columns(self, X: Any) -> dict[str, Any]:
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(self.n_features_in_)])
        return dict(
            zip(names, X.T if isinstance(X, np.ndarray) else named_columns(X)[0].values(), strict=True)
        )

    def _readings(self, X: Any) -> Any:
        check_is_fitted(self, "query_")
        X = self._checked(X, reset=False)
        columns = {name: cells for name, cells in self._columns(X).items() if name in self._features}
        if not columns:
            return [{}] * len(X)
        for name, codes in zip(self._features, self._precise.encode(columns, errors="mark").T, strict=True):
            if len(unseen := np.flatnonzero(codes == INVALID)):
                first = quote(cell_at(columns[name], int(unseen[0])))
                warn(
                    ReadingWarning,
                    f"the column {quote(name)} has {counted(len(unseen), 'cell')} that fit never saw, "
                    f"such as {first}; they count as gaps",
                )
                cells = (
                    columns[name].to_pylist() if made_by("pyarrow", columns[name]) else list(columns[name])
                )
                columns[name] = [
                    None if code == INVALID else cell
                    for cell, code in zip(cells, codes.tolist(), strict=True)
                ]
        return columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


class _WithConstants:
    """An estimator that gets back the columns that the network left out, since it may count on them.

    A column with no value at all becomes 0, since the estimator never gets a gap.
    """

    def __init__(self, estimator: Any, like: Any, kept: list[int], names: list[str]) -> None:
        self._estimator, self.feature_names_in_ = estimator, names
        columns = (
            dict(enumerate(like.T))
            if isinstance(like, np.ndarray)
            else dict(
                zip(getattr(like, "column_names", like.columns), named_columns(like)[0].values(), strict=True)
            )
        )
        self._constants: list[tuple[int, Any, Any]] = [
            (
                at,
                name,
                next((cell for row in range(len(cells)) if not is_blank(cell := cell_at(cells, row))), 0),
            )
            for at, (name, cells) in enumerate(columns.items())
            if at not in kept
        ]

    def fit(self, table: Any, labels: Any) -> Any:
        self.classes_ = self._estimator.fit(self._whole(table), labels).classes_
        return self._estimator

    def predict(self, table: Any) -> Any:
        return self._estimator.predict(self._whole(table))

    def _whole(self, table: Any) -> Any:
        for at, name, value in self._constants:
            if isinstance(table, np.ndarray):
                table = np.insert(table, at, value, axis=1)
            elif made_by("pandas", table):
                table.insert(at, name, value)
            elif made_by("polars", table):
                table = table.insert_column(at, type(table.to_series())(name, [value] * len(table)))
            else:
                table = table.add_column(at, name, [[value] * len(table)])
        return table
