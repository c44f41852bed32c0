"""Making tables for a model, with the columns and the types of the rows that it was trained on."""

import importlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys, mixed
from tensorsdp.contraction.evidence import Verbatim
from tensorsdp.errors import QueryError
from tensorsdp.io.readings import Schema
from tensorsdp.io.readings.columns import made_by
from tensorsdp.io.readings.named_columns import named_columns
from tensorsdp.model.cells import Labels
from tensorsdp.model.learned import OTHER, LearnedColumn
from tensorsdp.model.network import Network, learned_table, nodes_of
from tensorsdp.model.nodes import Node
from tensorsdp.predictors.inputs import ModelInput
from tensorsdp.text import listing, quote, unknown


class Background:
    variables: tuple[str, ...]
    """The variable of each column."""
    inputs: list[ModelInput]

    def __init__(self, table: Any, network: Network, names: Sequence[str] | None) -> None:
        """`names` are as `column_names` gives them."""
        columns, self.rows = _columns(table, names)
        if not self.rows:
            raise QueryError("background is empty; give some rows such as the model was trained on")
        schema = Schema(network)
        for name in columns:
            if len(schema.variables(name)) != 1:
                raise QueryError(
                    f"background: {unknown(name, 'a variable of the network', network.variables)}. "
                    "The network must know every input, so learn it from a table that has this column too"
                )
        self.variables = tuple(schema.variables(name)[0] for name in columns)
        if len(set(self.variables)) < len(self.variables):
            raise QueryError(f"background: two of the columns {listing(columns)} name the same variable")
        is_typed = isinstance(table, np.ndarray) or any(
            made_by(each, table) for each in ("pandas", "polars", "pyarrow")
        )
        self._like: Any = table[:0] if is_typed else dict.fromkeys(columns)
        pairs = zip(self.variables, columns.values(), strict=True)
        self.inputs = [ModelInput(cells[0 : self.rows], schema.codes(variable)) for variable, cells in pairs]

    def own_rows(self, rows: Ints, with_gaps_in: int | None = None) -> tuple[Codes, Verbatim]:
        """Some of its own rows, as `table` takes them. A gap gets the first state, but stays in `with_gaps_in`."""
        codes = np.array([each.row_codes[rows] for each in self.inputs], np.int32)
        places = np.array([each.places[rows] for each in self.inputs])
        for at, each in enumerate(self.inputs):
            if at != with_gaps_in:
                places[at, np.isin(rows, each.gap_rows)] = -1
        return np.maximum(codes, 0), Verbatim(
            self.variables, tuple(each.values for each in self.inputs), places
        )

    def cells_of(self, rows: Ints) -> tuple[Codes, Verbatim]:
        """As `own_rows`, where each input has a line of `rows`. A gap gets the input's first value."""
        codes = []
        places = []
        for own, line in zip(self.inputs, rows, strict=True):
            has_value = np.ones(self.rows, bool)
            has_value[own.gap_rows] = False
            line = np.where(has_value[line], line, has_value.argmax())
            codes.append(np.maximum(own.row_codes[line], 0))
            places.append(own.places[line])
        values = tuple(each.values for each in self.inputs)
        return np.array(codes, np.int32), Verbatim(self.variables, values, np.array(places))

    def table(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> Any:
        """As for `OwnRule.apply`."""
        columns = []
        lines = zip(self.inputs, codes, verbatim.values, verbatim.places, strict=True)
        for at, (own, line, read, places) in enumerate(lines):
            chosen = own.places_for(line, mixed(keys + np.uint64(at)) if own.is_drawn else keys)
            is_read = places >= 0
            if own.takes_numbers:
                numbers = own.values[chosen]
                if len(read):
                    numbers = np.where(is_read, read[places], numbers)
                columns.append(self._numbers(at, numbers))
            elif is_read.any():
                used, chosen = np.unique(
                    np.where(is_read, len(own.values) + places, chosen), return_inverse=True
                )
                columns.append(_taken(self._objects(at, np.append(own.values, read)[used]), chosen))
            else:
                used, chosen = _used(chosen, len(own.values))
                columns.append(_taken(self._objects(at, own.values[used]), chosen))
        return self._joined(columns)

    def _joined(self, columns: list[Any]) -> Any:
        like = self._like
        if made_by("pandas", like):
            pandas = importlib.import_module("pandas")
            # pandas would turn an array of objects that are all texts into its own type for those.
            columns = [
                pandas.Series(each, dtype=object) if each.dtype == object else each for each in columns
            ]
            return pandas.DataFrame(dict(enumerate(columns)), copy=False).set_axis(like.columns, axis=1)
        if made_by("polars", like):
            return type(like)(columns)
        if made_by("pyarrow", like):
            return type(like).from_arrays(columns, names=like.column_names)
        if isinstance(like, np.ndarray):
            return (
                np.rec.fromarrays(columns, names=like.dtype.names)
                if like.dtype.names
                else np.column_stack(columns)
            )
        return dict(zip(like, columns, strict=True))

    def _numbers(self, at: int, numbers: Floats) -> Any:
        """In the background's type; unless that is one of whole numbers, and cannot hold them."""
        typed = _narrowed(numbers, self.inputs[at].dtype)
        with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            column = self._as_column(at, typed, keeps_type=True)
            is_as_given = isinstance(column, np.ndarray) and column.dtype == typed.dtype
            if is_as_given or np.array_equal(_as_floats(column), typed, equal_nan=True):
                return column
        return self._as_column(at, typed, keeps_type=False)

    def _objects(self, at: int, values: NDArray[np.object_]) -> Any:
        """In the background's type, if that can hold them."""
        with suppress(TypeError, ValueError, OverflowError):
            return self._as_column(at, values.tolist(), keeps_type=True)
        return self._as_column(at, values.tolist(), keeps_type=False)

    def _as_column(self, at: int, values: Any, keeps_type: bool) -> Any:
        """Some values as a column of the background's library."""
        like = self._like
        if made_by("pandas", like):
            return _for_pandas(values, like.dtypes.iloc[at] if keeps_type else None)
        if made_by("polars", like):
            polars = importlib.import_module("polars")
            column = polars.Series(like.columns[at], values, nan_to_null=True, strict=False)
            is_rounded = column.dtype.is_decimal() and column.dtype.scale > getattr(
                like.dtypes[at], "scale", 0
            )
            try:
                return column.cast(like.dtypes[at]) if keeps_type and not is_rounded else column
            except polars.exceptions.PolarsError as error:
                raise ValueError(error) from None
        if made_by("pyarrow", like):
            column = importlib.import_module("pyarrow").array(values, from_pandas=True)
            kind = like.schema.types[at]
            if keeps_type and hasattr(kind, "index_type"):
                column = column.cast(kind.value_type).dictionary_encode()
            return column.cast(kind) if keeps_type else column
        kind = (like.dtype[at] if like.dtype.names else like.dtype) if isinstance(like, np.ndarray) else None
        return _for_numpy(values, kind if keeps_type else None)


def column_names(
    table: Any, network: Network, model: Any, given: Sequence[str] | None
) -> Sequence[str] | None:
    """The names along a plain array: those given, or the model's own, or x0, x1 and so on. Other tables have theirs."""
    if not isinstance(table, np.ndarray) or table.dtype.names:
        if given is not None:
            raise QueryError(
                "columns is for a background that is a plain array; this one names its own columns"
            )
        return None
    if table.ndim != 2:
        raise QueryError(f"background has shape {table.shape}, but needs rows and columns")
    numbered = [f"x{at}" for at in range(table.shape[1])]
    if given is None and len(known := list(getattr(model, "feature_names_in_", ()))):
        given = known
    if given is None and {*network.variables, *_left_out(network)}.issuperset(numbered):
        given = numbered
    if given is None:
        raise QueryError(
            f"background is an array of {table.shape[1]} columns with no names, and columns are never matched by "
            "their position. Name them with columns=[...], or give a table with named columns"
        )
    if len(given) != table.shape[1]:
        raise QueryError(f"background has {table.shape[1]} columns, but their names are {quote(list(given))}")
    return given


def with_left_out(network: Network, table: Any, names: Sequence[str] | None) -> Network:
    """The network with a variable of one state for each input that `learn` left out. Any cell is in that state."""
    labels = Labels(column=LearnedColumn("categories", has_other=True))
    left_out = _left_out(network).intersection(_columns(table, names)[0])
    added = {name: Node((OTHER,), (), np.ones(1)).labelled(labels) for name in sorted(left_out)}
    return Network({**nodes_of(network), **added}) if added else network


def _left_out(network: Network) -> set[str]:
    table = learned_table(network)
    return {name for name in (() if table is None else table.left_out) if name and name not in network}


def _columns(table: Any, names: Sequence[str] | None) -> tuple[dict[str, Any], int]:
    return named_columns(table if names is None else dict(zip(names, table.T, strict=True)))


def _narrowed(numbers: Floats, kind: np.dtype[Any]) -> NDArray[Any]:
    """A float32 may round them, as it did the background's. No type may cut them off."""
    if kind == numbers.dtype:
        return numbers
    with np.errstate(all="ignore"):
        typed = numbers.astype(kind)
    fits = np.isinf(typed) == np.isinf(numbers) if kind.kind == "f" else typed == numbers
    return typed if fits.all() else numbers


def _used(places: Ints, count: int) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, for places below `count`."""
    is_used = np.bincount(places, minlength=count) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[places]


def _taken(column: Any, places: Ints) -> Any:
    return column.gather(places) if made_by("polars", column) else column.take(places)


def _as_floats(column: Any) -> Floats:
    if made_by("pandas", column):
        return column.to_numpy(float, na_value=np.nan)
    return np.asarray(column.to_numpy(zero_copy_only=False) if made_by("pyarrow", column) else column, float)


def _for_pandas(values: Any, kind: Any) -> Any:
    if isinstance(kind, np.dtype) and kind.kind not in "mM":
        return _for_numpy(values, kind)
    pandas = importlib.import_module("pandas")
    if hasattr(kind, "categories"):
        more = [
            each for each in dict.fromkeys(values) if not pandas.isna(each) and each not in kind.categories
        ]
        kind = pandas.CategoricalDtype([*kind.categories, *more], kind.ordered) if more else kind
    return pandas.Series(values, dtype=kind).array


def _for_numpy(values: Any, kind: Any) -> NDArray[Any]:
    if (
        kind is not None
        and kind.kind == "b"
        and not all(isinstance(each, bool | np.bool_) for each in values)
    ):
        raise TypeError("any value would become a boolean")
    if kind is None and isinstance(values, list) and len(set(map(type, values))) > 1:
        kind = np.dtype(object)  # Otherwise all would become texts.
    return np.asarray(values, None if kind is None or kind.kind in "US" else kind)
