"""A scikit-learn transformer from readings to results, and a classifier. They need the `sklearn` extra."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from tensorsdp.errors import QueryError, ReadingError
from tensorsdp.io.extras import require
from tensorsdp.io.readings import open_readings
from tensorsdp.io.readings.columns import made_by
from tensorsdp.model.arguments import check_names
from tensorsdp.model.faults import Stuck
from tensorsdp.model.network import Network
from tensorsdp.model.rules.base import Decision
from tensorsdp.query import Errors, compile, schema_of, spec_of
from tensorsdp.text import listing, unknown

require("sklearn", "sklearn")

from scipy.sparse import issparse  # noqa: E402
from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, TransformerMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

from tensorsdp.integrations.classifier import SDPClassifier  # noqa: E402

__all__ = ["SDPClassifier", "SDPTransformer"]

_USUAL_FIELDS = ("probability", "decision", "sdp")


class SDPTransformer(TransformerMixin, BaseEstimator):
    """Turns a table of readings into columns of their results.

    `fit` compiles the query and notes the columns. It learns nothing from the rows.

    Args:
        fields: the result fields to give, in order; None for all. By default "probability", "decision" if there is
            a threshold, and "sdp". The output is float64. With a text field it
            is an array of objects, or after `set_output` a frame in which each field keeps its type.
        errors: as for `Query.evaluate`. The other arguments are those of `tensorsdp.compile`.

    Attributes:
        query_: the compiled `Query`.
        observed_: the variables that the readings given to `fit` had as evidence.

    >>> from tensorsdp.examples import figure1
    >>> step = SDPTransformer(figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
    >>> step.fit_transform([{"S1": "pos", "S2": "pos"}]).round(3)
    array([[0.881, 1.   , 0.975]])
    """

    def __init__(
        self,
        network: Network,
        *,
        decision: Sequence[Any] | Decision,
        threshold: float | None = None,
        hidden: Iterable[str] | None = None,
        sensors: Iterable[str] | None = None,
        health: str | Stuck | None = None,
        observed: Iterable[str] | None = None,
        ignore: Iterable[str] | None = None,
        method: str = "auto",
        variance: bool | Literal["auto"] = "auto",
        memory_limit: float | str = "4GiB",
        max_work: float | None = None,
        tolerance: float | None = None,
        confidence: float = 0.99,
        seed: int = 0,
        threads: int | None = None,
        device: str = "cpu",
        errors: Errors = "raise",
        fields: Iterable[str] | None = _USUAL_FIELDS,
        min_sdp: float | Mapping[Any, float] | None = None,
        titles: bool = True,
        missing: float | str | Iterable[float | str] | None = None,
    ) -> None:
        self.network = network
        self.decision = decision
        self.threshold = threshold
        self.hidden = hidden
        self.sensors = sensors
        self.health = health
        self.observed = observed
        self.ignore = ignore
        self.method = method
        self.variance = variance
        self.memory_limit = memory_limit
        self.max_work = max_work
        self.tolerance = tolerance
        self.confidence = confidence
        self.seed = seed
        self.threads = threads
        self.device = device
        self.errors = errors
        self.fields = fields
        self.min_sdp = min_sdp
        self.titles = titles
        self.missing = missing

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compile the query, and check the columns of these readings."""
        keywords = self.get_params(deep=False)
        del keywords["errors"], keywords["fields"]
        # A failed fit must not leave the last query under new column names.
        self.__dict__.pop("query_", None)
        query = compile(**keywords)
        valid = tuple(query.evaluate([]).to_dict())
        fields = valid if self.fields is None else check_names("fields", self.fields)
        if fields == _USUAL_FIELDS:
            fields = tuple(name for name in fields if name in valid)
        for name in fields or [self.fields]:
            if name not in valid:
                raise QueryError(f"fields: {unknown(name, 'a field of the result', valid)}")
        self._schema = schema_of(query)
        self._fields = fields
        readings = open_readings(self._readings(X, reset=True), self._schema, self.errors)
        self.observed_ = spec_of(query).as_given(readings.observed)
        self.query_ = query
        return self

    def transform(self, X: Any) -> Any:
        """A row for each reading, and a column for each of `fields`."""
        check_is_fitted(self)
        result = self.query_.evaluate(self._readings(X, reset=False), errors=self.errors)
        columns = {name: getattr(result, name) for name in self._fields}
        if "decision" in columns:  # A 0 would read as "no".
            columns["decision"] = np.where(result.ok, result.decision, np.nan)
        if all(column.dtype.kind != "U" for column in columns.values()):
            return np.stack(list(columns.values()), axis=1, dtype=float)
        # `set_output` would turn an array of objects into a frame whose numbers are objects too.
        wanted = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        if wanted == "pandas":
            return result.to_pandas()[list(self._fields)]
        if wanted == "polars":
            return importlib.import_module(wanted).DataFrame(result).select(self._fields)
        return np.stack([column.astype(object) for column in columns.values()], axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the fields."""
        check_is_fitted(self)
        if input_features is not None:
            given = list(input_features)
            if given != list(getattr(self, "feature_names_in_", given)):
                raise ReadingError(f"input_features is not equal to feature_names_in_: {listing(given)}")
            if len(given) != getattr(self, "n_features_in_", len(given)):
                raise ReadingError(
                    f"input_features should have length equal to the {self.n_features_in_} columns seen in "
                    f"fit, not {len(given)}"
                )
        return np.array(self._fields, dtype=object)

    def _readings(self, X: Any, *, reset: bool) -> Any:
        """X as `Query` takes it. By scikit-learn's rule, columns with no names are those seen in `fit`."""
        if issparse(X):
            raise ReadingError(
                "a sparse matrix is not taken, since its gaps may be 0 or unobserved; use toarray()"
            )
        if isinstance(X, Mapping) or (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
            if reset:
                self.__dict__.pop("feature_names_in_", None)
                self.__dict__.pop("n_features_in_", None)
            return X
        names = getattr(X, "column_names", None) if made_by("pyarrow", X) else getattr(X, "columns", None)
        if names is not None and any(isinstance(name, str) or str(name) in self.network for name in names):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        # A list keeps each cell's type: NumPy would make True beside 2 a 1, and NaN beside text "nan".
        cells = np.asarray(X, dtype=object if isinstance(X, list | tuple) or names is not None else None)
        cells = X if isinstance(X, np.ma.MaskedArray) else cells
        if cells.ndim != 2:
            raise ReadingError(
                f"readings need rows and columns, but have shape {cells.shape}. "
                "Reshape your data; in a ColumnTransformer, select a list of columns"
            )
        validate_data(self, cells, reset=reset, skip_check_array=True)
        known = getattr(self, "feature_names_in_", None)
        return cells if known is None else dict(zip(known, cells.T, strict=True))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "query_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags
