"""Making tables for a model from states and numbers, with the columns and types of the rows that it was trained on."""

import importlib
import math
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys, mixed
from tensorsdp.errors import QueryError
from tensorsdp.io.readings import Schema
from tensorsdp.io.readings.columns import cell_at, encode, made_by, numbers_in
from tensorsdp.io.readings.in_memory import named_columns
from tensorsdp.model.bins import Interval
from tensorsdp.model.network import Network
from tensorsdp.model.notation import number_in
from tensorsdp.text import listing, unknown


class Background:
    inputs: tuple[str, ...]
    """The variable of each column."""
    numbered: tuple[str, ...]
    """Those that the model takes as numbers, and the network in bins."""

    def __init__(self, table: Any, network: Network, model: Any = None) -> None:
        is_array = isinstance(table, np.ndarray) and not table.dtype.names
        if is_array and table.ndim != 2:
            raise QueryError(f"background has shape {table.shape}, but needs rows and columns")
        columns, rows = named_columns(
            dict(zip(_names_for(table, network, model), table.T, strict=True)) if is_array else table
        )
        if not rows:
            raise QueryError("background is empty; give some rows such as the model was trained on")
        schema = Schema(network, missing=())
        for name in columns:
            if len(schema.variables(name)) != 1:
                raise QueryError(
                    f"background: {unknown(name, 'a variable of the network', network.variables)}. "
                    "The network must know every input. For one that never varies, wrap the model in a function "
                    "that adds it"
                )
        self.inputs = tuple(schema.variables(name)[0] for name in columns)
        if len(set(self.inputs)) < len(self.inputs):
            raise QueryError(f"background: two of the columns {listing(columns)} name the same variable")
        is_typed = isinstance(table, np.ndarray) or any(
            made_by(each, table) for each in ("pandas", "polars", "pyarrow")
        )
        self._like: Any = table[:0] if is_typed else dict.fromkeys(columns)
        self.codes = np.empty((len(columns), rows), np.int32)
        """The state of each of its cells."""
        self._values: list[Any] = []
        for variable, cells, codes in zip(self.inputs, columns.values(), self.codes, strict=True):
            encode(cells[0:rows], schema.codes(variable), codes)
            numbers = (
                numbers_in(cells[0:rows], schema.codes(variable)) if network.bins(variable) else np.zeros(0)
            )
            has_numbers = np.isfinite(numbers).any() or (len(numbers) > 0 and (codes < 0).all())
            self._values.append(
                _Numbers(network, variable, codes, numbers)
                if has_numbers
                else _state_values(network.states(variable), cells, codes)
            )
        self.numbered = tuple(
            name for name, each in zip(self.inputs, self._values, strict=True) if isinstance(each, _Numbers)
        )
        self.numbers = np.array([each.given for each in self._values if isinstance(each, _Numbers)]).reshape(
            -1, rows
        )
        self._values = [
            each if isinstance(each, _Numbers) else self._typed(at, each)
            for at, each in enumerate(self._values)
        ]

    def table(self, codes: Codes, numbers: Floats, keys: Keys) -> Any:
        """As for `OwnRule.apply`."""
        columns, read = [], iter(numbers)
        for at, (values, line) in enumerate(zip(self._values, codes, strict=True)):
            if isinstance(values, _Numbers):
                own = next(read).copy()
                (gaps,) = np.nonzero(np.isnan(own))
                own[gaps] = values.drawn(line[gaps], mixed(keys[gaps] + np.uint64(at)))
                columns.append(self._typed_numbers(at, own))
            else:
                columns.append(values.gather(line) if made_by("polars", values) else values.take(line))
        like = self._like
        if made_by("pandas", like):
            frame = importlib.import_module("pandas").DataFrame(dict(enumerate(columns)), copy=False)
            return frame.set_axis(like.columns, axis=1)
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

    def _typed(self, at: int, values: Any) -> Any:
        """Some values as a column of the type that the background has there."""
        like = self._like
        if made_by("pandas", like):
            pandas, kind = importlib.import_module("pandas"), like.dtypes.iloc[at]
            if hasattr(kind, "categories"):
                more = [each for each in dict.fromkeys(values) if each not in kind.categories]
                kind = pandas.CategoricalDtype([*kind.categories, *more], kind.ordered) if more else kind
            return pandas.Series(values, dtype=kind).array
        if made_by("polars", like):
            return importlib.import_module("polars").Series(like.columns[at], values).cast(like.dtypes[at])
        if made_by("pyarrow", like):
            return importlib.import_module("pyarrow").array(values).cast(like.schema.types[at])
        kind = (like.dtype[at] if like.dtype.names else like.dtype) if isinstance(like, np.ndarray) else None
        return np.array(values, None if kind is None or kind.kind in "US" else kind)

    def _typed_numbers(self, at: int, numbers: Floats) -> Any:
        """A number must reach the model as it was read, so a narrower type is kept only if it changes none."""
        try:
            with np.errstate(all="ignore"):
                typed = self._typed(at, numbers)
            if np.array_equal(np.asarray(typed, float), numbers):
                return typed
        except (TypeError, ValueError):
            pass
        if made_by("polars", self._like):
            return importlib.import_module("polars").Series(self._like.columns[at], numbers)
        return numbers


class _Numbers:
    """The numbers that the background has in each bin of a variable, or one from within a bin that has none."""

    def __init__(self, network: Network, variable: str, codes: Ints, numbers: Floats) -> None:
        self.given = np.where(codes >= 0, numbers, np.nan)
        known, intervals = np.isfinite(self.given), (network.bins(variable) or {}).values()
        is_whole = not (numbers[known] % 1).any()
        pools = [np.sort(numbers[known & (codes == at)]) for at in range(len(intervals))]
        pools = [
            pool if len(pool) else np.array([_within(each, is_whole)])
            for pool, each in zip(pools, intervals, strict=True)
        ]
        self._counts, self._numbers = np.array(list(map(len, pools)), np.uint64), np.concatenate(pools)
        self._starts = np.cumsum(self._counts) - self._counts

    def drawn(self, codes: Ints, keys: Keys) -> Floats:
        return self._numbers[self._starts[codes] + keys % self._counts[codes]]


def _within(interval: Interval, is_whole: bool) -> float:
    low, high = interval.low, interval.high
    if math.isinf(low) or math.isinf(high):
        middle = 0.0 if math.isinf(low) and math.isinf(high) else high - 1 if math.isinf(low) else low + 1
    else:
        middle = (low + high) / 2
    whole = math.floor(middle)
    return float(whole) if is_whole and (low < whole or (low == whole and interval.holds_low)) else middle


def _state_values(states: tuple[str, ...], cells: Any, codes: Ints) -> list[Any]:
    """For each state, a cell that means it. One that the background lacks goes by its name, typed as the others."""
    found = {
        code: cell_at(cells, int(row))
        for code, row in zip(*np.unique(codes, return_index=True), strict=True)
        if code >= 0
    }
    other = next(iter(found.values()), "")

    def by_name(state: str) -> Any:
        if isinstance(other, bool | np.bool_) and state.lower() in ("true", "false"):
            return state.lower() == "true"
        if isinstance(other, str) or (number := number_in(state)) is None:
            return state
        return int(number) if number.is_integer() and isinstance(other, int | np.integer) else number

    return [found[at] if at in found else by_name(state) for at, state in enumerate(states)]


def _names_for(array: Any, network: Network, model: Any) -> list[str]:
    """The variables along a plain array: the model's names; or x0, x1 and so on; or the network's in order."""
    shown = [name for name in network.variables if not name.startswith("_")]
    below_the_target = [name for name in shown if network.parents(name)]
    for names in (
        list(getattr(model, "feature_names_in_", ())),
        [f"x{at}" for at in range(array.shape[1])],
        shown,
        below_the_target,
    ):
        if len(names) == array.shape[1] and all(name in network for name in names):
            return names
    raise QueryError(
        f"background is an array of {array.shape[1]} columns with no names, and the network has the variables "
        f"{listing(shown)}; give a table with named columns, or call the variables x0, x1 and so on"
    )
