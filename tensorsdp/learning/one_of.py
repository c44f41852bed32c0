"""Columns of 0 and 1 of which exactly one is 1, as one-hot encoding makes them. They are learned as one variable."""

from collections.abc import Sequence

import numpy as np

from tensorsdp.contraction.arrays import Ints
from tensorsdp.learning.columns import Column
from tensorsdp.model.states import BLANK


def one_hot_sets(columns: Sequence[Column]) -> list[list[Column]]:
    """The runs of adjacent columns that have a single 1 in every row, as far as their gaps let one tell."""
    sets = []
    start = 0
    while start < len(columns):
        size = _size_of_set(columns[start:])
        if size:
            sets.append(list(columns[start : start + size]))
        start += size or 1
    return sets


def _size_of_set(columns: Sequence[Column]) -> int:
    """Of the set that starts with the first column, or 0."""
    ones = np.zeros(len(columns[0].codes), np.intp)
    is_complete = np.ones(len(ones), bool)
    for size, column in enumerate(columns, 1):
        if [state.lower() for state in column.states] not in (["0", "1"], ["false", "true"]):
            return 0
        ones = ones + (column.codes == 1)
        is_complete = is_complete & (column.codes >= 0)
        if np.max(ones) > 1:
            return 0
        if size > 1 and np.any(is_complete) and np.all(ones[is_complete] == 1):
            return size
    return 0


def which_is_set(columns: Sequence[Column]) -> Ints:
    """For each row, the position of the column that has its 1; or `BLANK`."""
    ones = np.array([each.codes == 1 for each in columns])
    return np.where(ones.any(axis=0), ones.argmax(axis=0), BLANK)
