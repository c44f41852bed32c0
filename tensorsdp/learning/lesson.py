"""A table on its way to a network: its columns, once they are read and checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Ints
from tensorsdp.errors import QueryError, ReadingError, Remedy
from tensorsdp.io.readings.columns import HAS_STRAY_POINTS, SHOWN_AS_PERCENT, distinct_cells, made_by
from tensorsdp.io.readings.header_rows import LOOKED_AT, WIDEST, count_more_header, more_header
from tensorsdp.io.readings.named_columns import named_columns
from tensorsdp.learning import refusals
from tensorsdp.learning.columns import Column, Role, read_column
from tensorsdp.learning.declared import Declared, check_declared
from tensorsdp.learning.edges import choose_edges
from tensorsdp.learning.mixture import TrainingRows
from tensorsdp.learning.one_of import one_hot_sets, which_is_set
from tensorsdp.model.arguments import check_names
from tensorsdp.model.bins import Interval, check_bins
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.learned import UNANSWERED, LearnedTable, digest_of, row_hashes
from tensorsdp.model.notation import number_in
from tensorsdp.model.states import BLANK, INVALID, unmarked
from tensorsdp.text import listing, quote, unknown

GROUP = "_group"
MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Lesson:
    rows: int
    target: Column | None
    columns: list[Column]
    """The others that are kept."""
    one_of: list[list[Column]]
    """The sets among them of which exactly one is 1."""
    declared: Mapping[str, Declared]
    ignored: tuple[str, ...]
    left_out: tuple[str, ...]

    @staticmethod
    def of(table: Any, target: Any, ignore: Any, *, only_features: bool = False, **keywords: Any) -> "Lesson":
        """The `keywords` are those of `check_declared`. With `only_features` it may have ids, and need not vary."""
        ignore = check_names("ignore", ignore)
        cells, rows = named_columns(table, ignore)
        _check_names(cells, target, ignore)
        declared = check_declared(cells, target, **keywords)
        given = {name: each for name, each in cells.items() if name and name not in ignore}
        if not rows or not given:
            raise ReadingError("the table is empty, so there is nothing to learn from")
        if not only_features:
            _check_no_header_among(given, rows, declared)
        shares = _fields_with(table, SHOWN_AS_PERCENT)
        with_points = _fields_with(table, HAS_STRAY_POINTS)
        columns = {}
        refused = {}
        for name, each in given.items():
            role = Role.TARGET if name == target else Role.FEATURE if only_features else Role.OTHER
            try:
                columns[name] = read_column(name, each, declared[name], role, 1 if name in shares else None)
                if name in with_points and columns[name].learned.range is not None:
                    raise ReadingError(
                        f"the column {quote(name)} has numbers with a point, but the decimal mark is a comma",
                        Remedy("pass {} if the point groups their digits", "thousands", "."),
                        Remedy("declare its {} if they are categories", "states"),
                    )
            except ReadingError as error:
                refused[name] = error
        chosen = columns.pop(target, None)
        kept = [
            each
            for each in columns.values()
            if each.varies or (each.learned.declared and len(each.states) > 1)
        ]
        one_of = one_hot_sets(kept)
        if chosen is not None:
            refused |= _copies_of(chosen, kept, one_of)
        if refused:
            raise refusals.all_in_one(refused)
        if not only_features:
            _check_enough(chosen, kept)
        used = {target, *ignore, *(each.name for each in kept)}
        return Lesson(
            rows, chosen, kept, one_of, declared, ignore, tuple(name for name in cells if name not in used)
        )

    def binned_target(self) -> Column | None:
        return None if self.target is None else self._binned(self.target, None, slice(None))

    def labels(self) -> Ints:
        target = self.binned_target()
        return np.zeros(self.rows, np.intp) if target is None else target.codes

    def encoded(self, fitted: Any = slice(None)) -> tuple[list[Column], TrainingRows]:
        """The columns as states; and the rows, with a column for each of `parts`. The `fitted` rows choose the bins."""
        target = self.binned_target()
        labels = self.labels()
        columns = [self._binned(each, None if target is None else labels, fitted) for each in self.columns]
        parts = self.parts(columns)
        codes = [each[0].codes if len(each) == 1 else which_is_set(each) for each in parts]
        sizes = np.array([len(each[0].states) if len(each) == 1 else len(each) for each in parts], np.int32)
        rows = np.array(codes, np.int32).reshape(-1, self.rows).T
        return columns, TrainingRows.of(rows, sizes, labels, 1 if target is None else len(target.states))

    def parts(self, columns: list[Column]) -> list[list[Column]]:
        """The columns in turn, each by itself; but those of a one-hot set together."""
        set_of = {column.name: each for each in self.one_of for column in each}
        parts = ((column.name, set_of.get(column.name, [column])) for column in columns)
        return [part for name, part in parts if part[0].name == name]

    def remembered(self, columns: list[Column]) -> LearnedTable:
        one_of = tuple(tuple(column.name for column in each) for each in self.one_of)
        return LearnedTable(
            digest_of(row_hashes([each.codes for each in columns])), self.ignored, self.left_out, one_of
        )

    def _binned(self, column: Column, labels: Ints | None, fitted: Any) -> Column:
        name = column.name
        numbers = column.numbers
        if numbers is None:
            return column
        if (given := self.declared[name].edges) is not None:
            edges = _with_outer_edges(given, numbers)
        else:
            inner = choose_edges(_within_limits(column)[fitted], None if labels is None else labels[fitted])
            edges = [-math.inf, *inner, math.inf]
        states = tuple(str(Interval(low, high, True, high == edges[-1])) for low, high in pairwise(edges))
        bins = check_bins(edges, states, f"bins[{quote(name)}]")
        column = replace(column, states=states + (UNANSWERED,) * column.learned.unanswered, bins=bins)
        meanings = CellMeanings(column.states, column.labels)
        for cell, (_, place) in column.limits.items():
            if meanings.read(cell) < 0:
                raise ReadingError(f"{place}: {meanings.complaint(cell, name)}")
        codes = unmarked(meanings.codes(numbers))
        for row in np.flatnonzero(codes == INVALID)[:1]:
            raise ReadingError(
                f"row {row + 1}, column {quote(name)}: {meanings.complaint(float(numbers[row]), name)}"
            )
        if column.learned.unanswered:
            codes[codes == BLANK] = len(states)
        return replace(column, codes=codes)


def _check_names(cells: Mapping[str, Any], target: Any, ignore: tuple[str, ...]) -> None:
    for keyword, names in {"target": [] if target is None else [target], "ignore": ignore}.items():
        for name in names:
            if not isinstance(name, str) or name not in cells:
                raise QueryError(f"{keyword}: {unknown(name, 'a column of the table', cells)}")
    if target in ignore or target == "":
        raise QueryError(f"{quote(target)} is the target, so it cannot be ignored, and needs a name")
    if (count := len(cells) - len(ignore)) > MOST_COLUMNS:
        raise ReadingError(
            f"the table has {count:,} columns, past the limit of {MOST_COLUMNS:,}; list some under ignore"
        )
    if GROUP in cells and GROUP not in ignore:
        raise ReadingError(f"a column may not be called {quote(GROUP)}; rename it, or list it under ignore")


def _check_no_header_among(cells: Mapping[str, Any], rows: int, declared: Mapping[str, Declared]) -> None:
    """Another library may have read the file, and taken rows of its header for data."""
    first_rows = []
    for name in list(cells)[:WIDEST]:
        values, places = distinct_cells(cells[name][: min(rows, LOOKED_AT)])
        meanings = CellMeanings((), missing=declared[name].missing)
        values = values.tolist() if isinstance(values, np.ndarray) else values
        texts = ["" if each is None or meanings.is_gap_code(each) else str(each).strip() for each in values]
        first_rows.append([texts[at] for at in places.tolist()])
    names = tuple(cells)[:WIDEST]
    table = list(takewhile(lambda row: row != names, zip(*first_rows, strict=True)))
    starts_with_a_state = bool(table) and any(
        cell in (declared[name].states or ()) for name, cell in zip(names, table[0], strict=True)
    )
    if (count := count_more_header(table)) and not starts_with_a_state:
        raise more_header(table, count, 1, in_memory=True)
    if len(cells) > 1 and not all(number_in(name) is not None for name in cells):
        _check_no_repeated_header(cells, rows)


def _check_no_repeated_header(cells: Mapping[str, Any], rows: int) -> None:
    """Joined exports have it again, maybe with their columns in another order."""
    position = {name: at for at, name in enumerate(cells)}
    is_header = np.ones(rows, bool)
    named = []
    for each in cells.values():
        values, places = distinct_cells(each)
        if isinstance(values, np.ndarray):
            return
        found = [position.get(cell.strip(), -1) if isinstance(cell, str) else -1 for cell in values]
        named.append(np.array(found, np.int16)[places])
        is_header &= named[-1] >= 0
        if not is_header.any():
            return
    if any((line[~is_header] >= 0).any() for line in named):  # A ticked box gives its own label.
        return
    for row in np.flatnonzero(is_header)[:LOOKED_AT].tolist():
        order = [int(line[row]) for line in named]
        if order == list(range(len(cells))):
            raise ReadingError(
                f"row {row + 1} repeats the header; drop it, or read the file with read_readings, which does"
            )
        if len(set(order)) == len(cells):
            raise ReadingError(
                f"row {row + 1} repeats the header in another order, so the cells below it are in the wrong "
                "columns; read each export by itself, and join them by their names"
            )


def _fields_with(table: Any, metadata: dict[bytes, bytes]) -> set[str]:
    """The columns of which `read_readings` has noted something that their cells no longer show."""
    fields = table.schema if made_by("pyarrow", table) else ()
    return {field.name for field in fields if field.metadata == metadata}


def _copies_of(target: Column, columns: list[Column], one_of: list[list[Column]]) -> dict[str, ReadingError]:
    """The refusal of each column that matches the target one to one, by itself or with the others of its set."""
    labels = target.values()
    refused: dict[str, ReadingError] = {}
    # Measurements have far more values than a target of states, so they need not be sorted to see that.
    likely = [each for each in columns if _distinct_at_first(each) <= labels.max() + 2]
    parts = [([each], each.values()) for each in likely] + [(each, which_is_set(each)) for each in one_of]
    for part, values in parts:
        try:
            refusals.check_no_copy(part[0].name, values, target.name, labels)
        except ReadingError as error:
            refused |= dict.fromkeys((each.name for each in part), error)
    return refused


def _distinct_at_first(column: Column) -> int:
    return 0 if column.numbers is None else len(np.unique(column.numbers[:LOOKED_AT]))


def _check_enough(target: Column | None, columns: list[Column]) -> None:
    if target is not None and not target.varies:
        seen = [target.states[at] for at in np.unique(target.codes) if at >= 0]
        how = f"only the value {listing(seen)}" if seen else "no two different values"
        raise ReadingError(f"the target {quote(target.name)} has {how}, so there is nothing to decide")
    if not columns:
        other = "" if target is None else "other "
        raise ReadingError(f"no {other}column has two different values, so there is nothing to learn")


def _within_limits(column: Column) -> Any:
    """The numbers, with all that a limit such as <0.5 covers made equal. No edge will then divide its range."""
    numbers = column.numbers
    assert numbers is not None
    for limit, _ in column.limits.values():
        if limit.low == -math.inf:
            numbers = np.maximum(
                numbers, limit.high if limit.holds_high else math.nextafter(limit.high, -math.inf)
            )
        else:
            numbers = np.minimum(numbers, limit.low)
    return numbers


def _with_outer_edges(edges: list[float], numbers: Any) -> list[float]:
    """Edges that span the column's numbers are all its edges. Otherwise the outer bins are added, and have no end."""
    if len(edges) > 2 and edges[0] <= np.fmin.reduce(numbers) and np.fmax.reduce(numbers) <= edges[-1]:
        return edges
    return sorted({-math.inf, *edges, math.inf})
