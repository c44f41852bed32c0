"""Tables given row by row, as in BIF, DSC and XMLBIF 0.2."""

import math
from array import array
from collections.abc import Sequence

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks.draft import Family
from tensorsdp.io.networks.numbers import PIECE, floats
from tensorsdp.io.networks.scanner import Scanner
from tensorsdp.text import quote, unknown


class TableRows:
    """A table in the making: rows overwrite a flat table or a default row, whatever their order in the file.

    A row's labels are its parents' states, or with `by_position` their positions.
    """

    def __init__(self, family: Family, *, by_position: bool = False) -> None:
        self._family = family
        self._by_position = by_position
        self._labels = [
            {str(at) if by_position else state: at for at, state in enumerate(states)}
            for states in family.parents.values()
        ]
        self._flat: Floats | None = None
        self._default: Floats | None = None
        self._rows = array("q")
        self._values = array("d")
        self._irregular_until = 0

    def set_flat(self, values: Floats, line: int) -> None:
        """Give the whole table, with the child slowest."""
        if self._flat is not None:
            raise self._family.error("its flat table is repeated", line)
        self._flat = self._family.child_slowest(values)

    def set_default(self, values: Floats, line: int) -> None:
        """Give the row for every configuration that has no other."""
        if self._default is not None:
            raise self._family.error("its default row is repeated", line)
        self._family.check_count(len(values), len(self._family.states), "numbers in the default row", line)
        self._default = values

    def add(self, labels: Sequence[str], values: Floats, line: int) -> None:
        """Give one row."""
        family = self._family
        row = 0
        family.check_count(len(labels), len(family.parents), "parent states before this row", line)
        family.check_count(len(values), len(family.states), "numbers in this row", line)
        for parent, label, known in zip(family.parents, labels, self._labels, strict=True):
            if label not in known:
                what = "the position of a state" if self._by_position else "a state"
                raise family.error(unknown(label, f"{what} of its parent {quote(parent)}", known), line)
            row = row * len(known) + known[label]
        self._rows.append(row)
        self._values.frombytes(values.tobytes())

    def scan(self, scanner: Scanner, end: int) -> None:
        """Take one or more rows `(labels) numbers;`, from a scanner that stands at a "(" before `end`."""
        start = scanner.position
        if start >= self._irregular_until:
            stop = scanner.text.rfind(";", start, min(end, start + PIECE)) + 1
            if stop and self._add_plain(scanner.text[start:stop], scanner.syntax.blanks):
                scanner.position = stop
                return
            self._irregular_until = stop
        scanner.expect("(")
        line = scanner.line
        labels = scanner.names(")")
        self.add(labels, scanner.numbers(), line)

    def table(self) -> Floats:
        """The finished table."""
        family = self._family
        rows = np.frombuffer(self._rows, np.int64)
        ordered = np.sort(rows)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if repeated.size:
            raise family.error(f"{self._describe(int(repeated[0]))} is repeated")
        base = self._default if self._flat is None else self._flat
        if base is None and len(rows) < math.prod(family.shape[:-1]):
            first = np.count_nonzero(ordered == np.arange(len(rows)))
            raise family.error(f"{self._describe(int(first))} is missing")
        if base is not None and not rows.size:
            return np.broadcast_to(base, family.shape)
        table = np.empty(family.shape)
        width = len(family.states)
        if base is not None:
            table[...] = base
        table.reshape(-1, width)[rows] = np.frombuffer(self._values).reshape(-1, width)
        return table

    def _add_plain(self, text: str, blanks: str) -> bool:
        """Add many rows column by column. False, with nothing added, unless all are unquoted and right."""
        if '"' in text:
            return False
        for blank in blanks:
            text = text.replace(blank, " ")
        words = text.replace("(", " ( ").replace(")", " ) ").replace(";", " ; ").split()
        parents = len(self._labels)
        width = parents + len(self._family.states) + 3
        count, extra = divmod(len(words), width)
        marks = ((0, "("), (parents + 1, ")"), (width - 1, ";"))
        if extra or any(words[at::width].count(mark) != count for at, mark in marks):
            return False
        rows = np.zeros(count, np.int64)
        try:
            for at, known in enumerate(self._labels, 1):
                rows *= len(known)
                rows += np.fromiter(map(known.__getitem__, words[at::width]), np.int64, count)
            del words[width - 1 :: width]
            for left in range(width - 1, width - parents - 3, -1):
                del words[::left]
            values = floats(words)
        except (KeyError, ValueError):
            return False
        self._rows.frombytes(rows.tobytes())
        self._values.frombytes(values.tobytes())
        return True

    def _describe(self, row: int) -> str:
        given = []
        for parent, states in reversed(self._family.parents.items()):
            row, at = divmod(row, len(states))
            given.append(f"{quote(parent)}={quote(states[at])}")
        return f"the row for {', '.join(reversed(given))}" if given else "its row of probabilities"
