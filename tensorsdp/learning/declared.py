"""What the user says of a table's columns. It wins over anything that `learn` could work out."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.errors import QueryError
from tensorsdp.model.arguments import check_names, is_number, matching_names
from tensorsdp.model.cells import CellMeanings
from tensorsdp.model.gaps import HIGHEST_NEGATIVE_CODE, GapCodes, check_missing
from tensorsdp.model.states import plain_cell
from tensorsdp.text import quote, unknown

MOST_DECLARED = 1000


@dataclass(frozen=True)
class Declared:
    """For one column."""

    states: tuple[str, ...] | None = None
    edges: list[float] | None = None
    missing: GapCodes = None
    unanswered: bool = False
    codes_elsewhere: frozenset[float] = frozenset()
    """The negative numbers that were named as gap codes of any column."""


def check_declared(
    columns: Collection[str], target: str | None, *, states: Any, bins: Any, missing: Any, unanswered: Any
) -> dict[str, Declared]:
    """For each column, from the keywords of `learn`."""
    gaps = check_missing(missing, columns)
    listed = _states_by_column(columns, _as_mapping("states", states, "its states"))
    edges = {}
    for name, given in _as_mapping("bins", bins, "edges").items():
        if not isinstance(name, str) or name not in columns:
            raise QueryError(f"bins: {unknown(name, 'a column of the table', columns)}")
        if name in (states or ()):
            raise QueryError(f"{quote(name)} has both states and bins; give it one or the other")
        edges[name] = _check_edges(name, given)
        listed.pop(name, None)
    patterns = check_names("unanswered", unanswered)
    if target in patterns:
        raise QueryError(f"{quote(target)} is the target, so a gap in it cannot be an answer")
    answers = {name for each in patterns for name in matching_names("unanswered", each, columns)} - {target}
    for name, own in listed.items():
        CellMeanings(own, missing=gaps.of(name)).check_gap_codes(name)
    named = {code for codes in gaps.by_column.values() for code in codes}
    negative = frozenset(code for code in named if isinstance(code, float) and code <= HIGHEST_NEGATIVE_CODE)
    return {
        name: Declared(listed.get(name), edges.get(name), gaps.of(name), name in answers, negative)
        for name in columns
    }


def state_name(cell: Any) -> str:
    """
    >>> state_name(3.0), state_name(True), state_name("1:160")
    ('3', 'True', '1:160')
    """
    cell = plain_cell(cell)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _as_mapping(keyword: str, given: Any, what: str) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise QueryError(f"{keyword} is {quote(given)}, but must be {{column: {what}}}")
    return given or {}


def _states_by_column(columns: Collection[str], given: Mapping[Any, Any]) -> dict[str, tuple[str, ...]]:
    """A column's own name wins over a glob."""
    found: dict[str, tuple[str, ...]] = {}
    for key, values in given.items():
        states = _check_states(key, values)
        for name in matching_names("states", key, columns):
            if (name == key or name not in given) and found.setdefault(name, states) != states:
                raise QueryError(f"states: two globs give {quote(name)} different states; spell its name out")
    return found


def _check_states(key: str, values: Any) -> tuple[str, ...]:
    where = f"states[{quote(key)}]"
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping):
        raise QueryError(f"{where} is {quote(values)}, but must be a list of states")
    listed = sorted(values, key=str) if isinstance(values, Set) else list(values)
    for value in listed:
        if not isinstance(plain := plain_cell(value), str | int | float) or plain == "" or plain != plain:
            raise QueryError(f"{where} lists {quote(value)}, which cannot be a state; a gap needs none")
    states = tuple(map(state_name, listed))
    for state, count in Counter(states).most_common(1):
        if count > 1:
            raise QueryError(f"{where} lists {quote(state)} twice")
    if not 1 <= len(states) <= MOST_DECLARED:
        raise QueryError(f"{where} lists {len(states):,} states, but must have from 1 to {MOST_DECLARED:,}")
    return states


def _check_edges(name: str, given: Any) -> list[float]:
    edges = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else []
    if not edges or not all(map(is_number, edges)) or not (np.diff(edges) > 0).all():
        raise QueryError(f"bins[{quote(name)}] is {quote(given)}, but must be a list of rising edges")
    return list(map(float, edges))
