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
from tensorsdp.errors import QueryError, ReadingError
from tensorsdp.io.readings.columns import made_by
from tensorsdp.io.readings.named_columns import named_columns
from tensorsdp.learning.columns import Column
from tensorsdp.learning.learn import learn_from
from tensorsdp.learning.lesson import GROUP, Lesson
from tensorsdp.methods.batches import answer
from tensorsdp.methods.marginals import MeanProbabilities
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.learned import LearnedColumn
from tensorsdp.model.rules.likeliest import most_probable
from tensorsdp.model.time import unused_name
from tensorsdp.predictors.background import Background, with_left_out
from tensorsdp.predictors.predictor import predictor
from tensorsdp.query import Query, compile, prepare, spec_of


class SDPClassifier(ClassifierMixin, BaseEstimator):
    """Learns a network in `fit`. Any cell may be a gap, and to the network a category that `fit` never saw is one.

    Args:
        estimator: a classifier, of which a clone is fitted and then decides. The gaps in its training rows are drawn
            from the network. With None, the network's likeliest class decides.
        min_sdp: the level for `stable`, or `{class: level}`.
        states, bins, missing, seed: as for `tensorsdp.learn`.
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
        states: Mapping[str, Iterable[Any]] | None = None,
    ) -> None:
        self.estimator = estimator
        self.min_sdp = min_sdp
        self.bins = bins
        self.missing = missing
        self.seed = seed
        self.threads = threads
        self.states = states

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise QueryError("SDPClassifier requires y to be passed, but the target y is None")
        X = self._checked(X, reset=True)
        y = column_or_1d(y, warn=True)
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        check_consistent_length(X, y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise QueryError("y has only one class, so there is nothing to decide")
        columns = self._columns(X)
        states = tuple(map(str, self.classes_))
        target = Column(
            unused_name("class", columns), LearnedColumn("categories", declared=True), states, labels
        )
        keywords = {"states": self.states, "bins": self.bins, "missing": self.missing, "unanswered": None}
        lesson = replace(Lesson.of(columns, None, None, only_features=True, **keywords), target=target)
        self.network_ = learn_from(lesson, self.seed)
        self._features = [each.name for each in lesson.columns]
        question: dict[str, Any] = {"decision": most_probable(target.name), "hidden": self._features}
        self._precise = self._compile(**question, variance=False)
        if self.estimator is not None:
            question = {"decision": self._fitted_rule(X, y, columns)}
            self._features = list(columns)  # The estimator also gets those that the network left out.
            self._precise = self._compile(**question)
        self.query_ = self._compile(**question, min_sdp=self.min_sdp)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class; or with an estimator, its likeliest answer once the gaps are filled."""
        readings = self._readings(X)
        engine, reader = prepare(self.query_, readings, None, None)
        return self.classes_[answer(engine, Inference(), reader)["action"]]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class; or with an estimator, the mean of its own over the ways to fill the gaps."""
        readings = self._readings(X)
        engine, reader = prepare(self._precise, readings, None, None)
        return answer(engine, MeanProbabilities(), reader)["classes"]

    def sdp(self, X: Any) -> Floats:
        """For each row, the probability that the prediction would stand if its gaps were filled."""
        readings = self._readings(X)
        return self._precise.evaluate(readings).sdp

    def stable(self, X: Any) -> Bools:
        """For each row, whether that reaches `min_sdp`."""
        readings = self._readings(X)
        return self.query_.evaluate(readings).stable

    def _compile(self, **question: Any) -> Query:
        query = compile(
            self.network_,
            **question,
            observed=self._features,
            missing=[np.nan],
            seed=self.seed,
            threads=self.threads,
        )
        return Query(replace(spec_of(query), forgives_bad_cells=True))

    def _fitted_rule(self, X: Any, y: Any, columns: dict[str, Any]) -> Any:
        """The gaps of the training rows are drawn from the network, given the other cells of their rows."""
        if not self._features:
            raise ReadingError(
                "no feature has two different values, so there is nothing for the estimator to learn"
            )
        names = list(columns) if isinstance(X, np.ndarray) else None
        background = Background(X, with_left_out(self.network_, X, names), names)
        codes, verbatim = background.own_rows(np.arange(len(y)))
        random = np.random.default_rng(self.seed)
        readings = {name: columns[name] for name in self._features}
        drawn = {}
        for name, shares in self._precise.posteriors(readings, self._hidden_parts()).items():
            drawn[name] = (shares.cumsum(axis=1)[:, :-1] < random.random((len(y), 1))).sum(axis=1)
        for name, line, places in zip(background.variables, codes, verbatim.places, strict=True):
            if name in self._features:
                (parent,) = self.network_.parents(name)
                states = (
                    drawn[name]
                    if name in drawn
                    else drawn[parent] == self.network_.states(parent).index(name)
                )
                line[places < 0] = states[places < 0]
        table = background.table(codes, verbatim, mixed(random.integers(2**62, size=len(y))))
        self.estimator_ = clone(self.estimator).fit(table, y)
        return predictor(self.estimator_, X, columns=names, fill=True)

    def _hidden_parts(self) -> list[str]:
        """The variables to draw: each feature, or for a one-hot set the variable that says where its 1 is."""
        parents = {name: self.network_.parents(name)[0] for name in self._features}
        return list(dict.fromkeys(name if parent == GROUP else parent for name, parent in parents.items()))

    def _checked(self, X: Any, reset: bool) -> Any:
        if issparse(X):
            raise TypeError(
                "a sparse matrix is not taken, since its gaps may be 0 or unobserved; use toarray()"
            )
        if np.ma.is_masked(X):
            X = X.astype(float if X.dtype.kind in "fiu" else object).filled(np.nan)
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
        return columns or [{}] * len(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags
