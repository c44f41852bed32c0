"""New rows, held against what a learned network remembers of its table.

A few surprises are ordinary: a category that training lacked, or a count that is one higher. They cost their own rows
at most. Many of them mean that the table is coded in another way, and that every row is misread.
"""

import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from tensorsdp.contraction.arrays import Bools, Codes
from tensorsdp.errors import ReadingError, ReadingWarning, Remedy, warn
from tensorsdp.io.readings.base import Readings
from tensorsdp.io.readings.columns import cell_at
from tensorsdp.model.cells import looks_like_a_code
from tensorsdp.model.gaps import is_negative_code
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK, MOVED, NEGATIVE, OUTSIDE, STRANGE, unmarked
from tensorsdp.text import counted, listing, quote

# More than this share of so many rows is an error.
_STRANGE_SHARE = 1 / 20
_STRANGE_ROWS = 100
# For whole numbers, and for measurements.
_RECODED_SHARE = 1 / 5
_SHIFTED_SHARE = 1 / 2
_LEAST_CELLS = 20


@dataclass
class Surprises:
    """A tally over the rows of one input, which may come in several batches."""

    rows: int = 0
    end: int = 0
    """The rows of the input up to here have been counted, by an earlier call."""
    spoilt_rows: int = 0
    """Those that a strange cell makes invalid."""
    read: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)
    negatives: dict[str, Counter[float]] = field(default_factory=dict)
    examples: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)
    """For a kind of surprise and a variable: its first row, and what to say of it."""
    told: set[tuple[str, str]] = field(default_factory=set)
    """Those that a warning has named."""


class Inspector:
    """Looks at the chunks of one call. Several threads may hand it theirs.

    A strange cell spoils its row, unless its variable is among the `forgiven`. It is then only a gap to the network.
    """

    def __init__(self, spec: QuerySpec, readings: Readings, strict: bool, forgiven: Collection[str]) -> None:
        self._spec = spec
        self._readings = readings
        observed = readings.observed
        is_next_batch = readings.surprises is not None and readings.offset >= readings.surprises.end
        self._tally: Surprises = readings.surprises if is_next_batch else Surprises()
        self._expected = readings.expected_rows or self._tally.rows + readings.rows
        self._columns = {name: column for name in observed if (column := spec.readable.column(name))}
        self._spoils = np.array([name not in forgiven for name in observed], bool)
        # A feed must go on, and a model is given each cell as it was read.
        self._refuses_recoding = not readings.origin.is_feed and not spec.forgives_strange_cells
        self._refuses_strange = strict and not readings.origin.is_feed
        self._one_of = [[observed.index(name) for name in names if name in observed] for names in spec.one_of]
        self._seen: set[int] = set()
        self._negative_codes: dict[str, float | None] = {}
        self._lock = threading.Lock()

    def inspect(self, codes: Codes, start: int) -> tuple[Bools | None, Bools | None]:
        """Take the marks off the codes of some rows, in place. Gives the spoilt rows and the moved cells, if any."""
        with self._lock:
            is_new = start not in self._seen and not self._readings.was_inspected
            self._seen.add(start)
            moved = self._unmark(codes, start, is_new)
            self._check_one_of(codes, start)
            spoilt = self._spoilt_rows(codes, start) if codes.min(initial=0) == STRANGE else None
            if is_new:
                self._tally.rows += codes.shape[1]
                self._tally.spoilt_rows += 0 if spoilt is None else int(np.count_nonzero(spoilt))
                self._refuse_many()
        return spoilt, moved

    def finish(self) -> None:
        """Give one warning for each kind of surprise, once all the rows have been inspected."""
        tally = self._tally
        tally.end = self._readings.offset + self._readings.rows
        for name, count in tally.outside.items():
            is_measured = self._spec.readable.bins(name) is not None
            if self._is_mostly_outside(name, _SHIFTED_SHARE if is_measured else _RECODED_SHARE):
                tally.examples.setdefault(("outside", name), (0, self._outside(name, count)))
        consequences = {
            "spoilt": "A row with such a cell is invalid",
            "forgiven": "To the network, such a cell is a gap",
            "moved": "The network takes such a number for its nearest state",
            "outside": "Check its unit and its coding",
        }
        for kind, consequence in consequences.items():
            new = sorted(
                (found, key)
                for key, found in tally.examples.items()
                if key[0] == kind and key not in tally.told
            )
            if new:
                tally.told.update(key for _, key in new)
                others = f", as in {listing(name for _, (_, name) in new[1:])}" if len(new) > 1 else ""
                warn(ReadingWarning, f"{new[0][0][1]}. {consequence}{others}")

    def _unmark(self, codes: Codes, start: int, counts: bool) -> Bools | None:
        """Count the marks and take them off, in place. Gives the cells that were moved, if there are any."""
        moved = None
        tally = self._tally
        highest = codes.max(axis=1, initial=0).tolist()
        for at, (name, line) in enumerate(zip(self._readings.observed, codes, strict=True)):
            if name not in self._columns or self._columns[name].range is None:
                continue
            may_have_code = highest[at] >= NEGATIVE and not self._readings.was_inspected
            if may_have_code and (code := self._negative_code(name)) is not None:
                line[
                    (line >= NEGATIVE) & (self._readings.numbers(name, start, start + len(line)) == code)
                ] = STRANGE
            if counts:
                tally.read[name] += int(np.count_nonzero(line >= 0))
            if highest[at] < OUTSIDE:
                continue
            rows = np.flatnonzero(line >= OUTSIDE)
            if counts:
                tally.outside[name] += int(np.count_nonzero(line[rows] & OUTSIDE))
            if len(nearest := rows[line[rows] & MOVED > 0]):
                moved = np.zeros(codes.shape, bool) if moved is None else moved
                moved[at, nearest] = True
                self._note("moved", name, start + int(nearest[0]))
            line[rows] = unmarked(line[rows])
        return moved

    def _negative_code(self, name: str) -> float | None:
        """The column's only negative number, if `learn` would take it for a gap code. All its rows have a say."""
        if name not in self._negative_codes:
            readings = self._readings
            numbers = readings.numbers(name, 0, readings.rows)
            negatives = self._tally.negatives.setdefault(name, Counter())
            gaps = (self._spec.missing.of(name) or ()) + (self._columns[name].missing or ())
            negatives.update(each for each in numbers[numbers < 0].tolist() if each not in gaps)
            self._negative_codes[name] = next(iter(negatives)) if is_negative_code(negatives) else None
            for number in list(negatives)[2:]:  # Two are enough to show that it has no such code.
                del negatives[number]
        return self._negative_codes[name]

    def _check_one_of(self, codes: Codes, start: int) -> None:
        """Where exactly one of some columns was always 1, a row with two or none has a new category."""
        for names, lines in zip(self._spec.one_of, self._one_of, strict=True):
            ones, zeros = ((codes[lines] == code).sum(axis=0) for code in (1, 0))
            for row in (rows := np.flatnonzero((ones > 1) | (zeros == len(names))))[:1].tolist():
                first = self._readings.observed[lines[0]]
                where = f"row {self._readings.offset + start + row + 1}"
                text = f"{where} has a 1 in {ones[row]} of the columns {listing(names)}, where there was always one"
                self._note("spoilt" if self._spoils[lines].any() else "forgiven", first, start + row, text)
            cells = np.ix_(np.array(lines, np.intp), rows)
            codes[cells] = np.where(codes[cells] >= 0, STRANGE, codes[cells])

    def _spoilt_rows(self, codes: Codes, start: int) -> Bools | None:
        strange = codes == STRANGE
        grouped = {line for lines in self._one_of for line in lines}
        for at in np.flatnonzero(strange.any(axis=1)).tolist():
            name = self._readings.observed[at]
            row = start + int(strange[at].argmax())
            if at not in grouped or self._readings.codes(row, row + 1)[at, 0] < BLANK:
                self._note("spoilt" if self._spoils[at] else "forgiven", name, row)
        spoilt = strange[self._spoils].any(axis=0)
        return spoilt if spoilt.any() else None

    def _note(self, kind: str, name: str, row: int, text: str | None = None) -> None:
        place = self._readings.offset + row
        if (
            not self._readings.was_inspected
            and place < self._tally.examples.get((kind, name), (np.inf, ""))[0]
        ):
            self._tally.examples[kind, name] = place, text or self._describe(kind, name, row)

    def _describe(self, kind: str, name: str, row: int) -> str:
        readings = self._readings
        seen = self._columns[name].range
        where = f"row {readings.offset + row + 1}, column {quote(name)}"
        if kind == "moved":
            return f"{where}: the network has no state for {quote(cell_at(readings.cells(name, row, row + 1), 0))}"
        code = self._negative_codes.get(name)
        if code is not None and seen is not None and readings.numbers(name, row, row + 1)[0] == code:
            return f"{where}: {looks_like_a_code([code], name, *seen)}"
        return readings.complaint(name, row)

    def _refuse_many(self) -> None:
        """It refuses as soon as the rows that are left could not change that."""
        tally = self._tally
        expected = self._expected
        is_many = expected >= _STRANGE_ROWS and tally.spoilt_rows > _STRANGE_SHARE * expected
        if self._refuses_strange and tally.spoilt_rows and (is_many or tally.spoilt_rows >= expected):
            if tally.rows == 1:
                raise ReadingError(self.first_spoilt())
            raise ReadingError(
                f"{self.first_spoilt()}. In {tally.spoilt_rows:,} of {counted(tally.rows, 'row')}, a cell is as "
                "new to the network as that, so the table may be coded in another way",
                Remedy("recode it"),
                Remedy("name any gap codes with {}", "missing"),
                Remedy("learn again, with all the categories under {}", "states"),
                Remedy("let those rows be invalid with {}", "errors", "mark"),
            )
        for name, count in tally.outside.items() if self._refuses_recoding else ():
            if self._spec.readable.bins(name) is None and self._is_mostly_outside(name, _RECODED_SHARE):
                raise ReadingError(
                    f"{self._outside(name, count)}, so it may be coded in another way",
                    Remedy("recode it"),
                    Remedy("learn again, with all its numbers under {}", "states"),
                    Remedy("with its edges under {} if it is a measurement", "bins"),
                )

    def first_spoilt(self) -> str:
        """What is wrong with the first row that a strange cell has spoilt."""
        return min(found for (kind, _), found in self._tally.examples.items() if kind == "spoilt")[1]

    def _is_mostly_outside(self, name: str, share: float) -> bool:
        tally = self._tally
        most_cells = tally.read[name] + max(self._expected - tally.rows, 0)
        return tally.read[name] >= _LEAST_CELLS and tally.outside[name] > share * most_cells

    def _outside(self, name: str, count: int) -> str:
        column = self._spec.readable.column(name)
        assert column is not None and column.range is not None
        return (
            f"the column {quote(name)} had numbers from {column.range[0]:.6g} to {column.range[1]:.6g} when the "
            f"network was learned, but {count:,} of {self._tally.read[name]:,} now lie outside those"
        )
