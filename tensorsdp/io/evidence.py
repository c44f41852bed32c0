"""One call's readings and likelihoods, handed to the engine a chunk at a time."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.evidence import Evidence, Verbatim
from tensorsdp.contraction.extended import SAFE
from tensorsdp.errors import ReadingError
from tensorsdp.io.groups import Groups
from tensorsdp.io.readings.base import Readings
from tensorsdp.io.readings.columns import distinct_cells
from tensorsdp.io.surprises import Inspector
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.learned import UNANSWERED
from tensorsdp.model.network import check_tables
from tensorsdp.model.rules.own import OwnRule, ReadColumn
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK, INVALID, STRANGE, is_unavailable
from tensorsdp.text import quote, unknown


class Chunk(NamedTuple):
    """Some rows. An invalid one stands in `evidence` with its bad cells blank, and its answers are dropped."""

    evidence: Evidence
    invalid: Bools | None = None
    log_scale: Floats | None = None
    """What was divided out of the likelihoods, to bring them to at most 1."""


class _Soft(NamedTuple):
    keyword: str
    values: Any
    """(rows, states)."""


class EvidenceReader:
    """Unless it is `strict`, a bad cell or likelihood makes its row invalid, and is not an error.

    `tests` are the variables that are not known at the start, so that a strange cell of theirs spoils no row. In
    `past_cases`, a blank is the state "unanswered" of a variable that has one; and so it is in a promise's known
    columns. In other rows, the evidence says which tests are `unavailable`. With `groups`, it has each row's group.
    """

    _only: Chunk | None = None

    def __init__(
        self,
        spec: QuerySpec,
        readings: Readings,
        strict: bool = True,
        likelihoods: Any = None,
        log_likelihoods: Any = None,
        tests: Collection[str] = (),
        past_cases: bool = False,
        groups: Groups | None = None,
    ) -> None:
        self.groups = groups
        self._is_for_tests = bool(tests)
        self._live_tests = () if past_cases else spec.as_read(tuple(tests))
        self._spec = spec
        self.readings = readings
        self.rows = readings.rows
        self.is_strict = strict
        self._soft: dict[str, _Soft] = {}
        if likelihoods is not None or log_likelihoods is not None:
            for keyword, given in {"likelihoods": likelihoods, "log_likelihoods": log_likelihoods}.items():
                self._add_soft(spec, keyword, {} if given is None else given)
            self._soft = {name: self._soft[name] for name in spec.network.variables if name in self._soft}
        self.pattern = EvidencePattern.general(readings.observed, tuple(self._soft))
        if spec.lacks_tables:
            check_tables(spec.given, [*readings.observed, *self._soft], ReadingError)
        self._required = spec.rule.required
        self._inspector = None
        if spec.is_learned and (readings.may_surprise or spec.one_of):
            forgiven = readings.observed if spec.forgives_strange_cells else tests
            self._inspector = Inspector(spec, readings, strict, forgiven)
        known = spec.as_read(spec.promise.known) if tests and spec.promise is not None else ()
        self._unanswered = unanswered_codes(
            spec, readings.observed, readings.observed if past_cases else known
        )

    @property
    def row_bytes(self) -> int:
        """About what a row of a chunk takes, with the copies that are made of it."""
        return (
            200 + 16 * len(self.pattern.read) + sum(48 * each.values.shape[1] for each in self._soft.values())
        )

    def chunk(self, rows: slice) -> Chunk:
        if self._only is not None:
            return self._only
        codes = self.readings.codes(rows.start, rows.stop)
        spoilt = None
        moved = None
        for line, state in self._unanswered.items():
            codes[line, codes[line] == BLANK] = state
        if self._spec.forgives_bad_cells:
            codes[codes == INVALID] = STRANGE
        if self._inspector is not None:
            spoilt, moved = self._inspector.inspect(codes, rows.start)
        verbatim = self._verbatim(rows, codes, moved) if self._spec.rule.inputs else None
        strange = None
        if self._inspector is not None and codes.min(initial=0) == STRANGE:
            strange = codes == STRANGE
            codes[strange] = BLANK
        evidence = Evidence(codes, (), self.pattern.observed, (), verbatim, strange)
        if moved is not None and self._is_for_tests:
            evidence = replace(evidence, moved=moved)
        if self.groups is not None:
            evidence = replace(evidence, groups=self.groups.of(self._spec, self.readings, rows))
        if self.is_strict and not self._soft and not self._required:
            return Chunk(self._with_unavailable(evidence, rows), spoilt)
        invalid = (codes == INVALID).any(axis=0) | self.readings.origin.is_broken
        if spoilt is not None:
            invalid |= spoilt
        for name in self._required:
            invalid |= self._lacking(name, evidence, rows.start)
        np.maximum(codes, BLANK, out=codes)
        log_scale = np.zeros(len(invalid))
        for name, soft in self._soft.items():
            values, is_read, is_bad = self._checked(name, soft, rows, evidence.read(name) >= 0)
            logs, largest = _scaled_logs(values, soft.keyword == "log_likelihoods")
            evidence = evidence.with_likelihoods({name: logs.T}, [is_read])
            with np.errstate(over="ignore"):
                log_scale += largest
            invalid |= is_bad
        return Chunk(self._with_unavailable(evidence, rows), invalid if invalid.any() else None, log_scale)

    def codes(self, rows: slice) -> Codes:
        """Only the codes of some rows, in which a bad or a strange cell is `INVALID`."""
        codes = self.readings.codes(rows.start, rows.stop)
        moved = None
        if self._inspector is not None:
            _, moved = self._inspector.inspect(codes, rows.start)
        if self._spec.rule.inputs and (verbatim := self._verbatim(rows, codes, moved)) is not None:
            at, row = np.argwhere(verbatim.places >= 0)[0]
            rule = self._spec.rule
            raise ReadingError(
                f"row {rows.start + row + 1}, column {quote(rule.inputs[at])}: {rule.description} takes this cell as "
                "it was read, and a code would lose that; use evaluate"
            )
        codes[codes == STRANGE] = INVALID
        return codes

    def finish(self) -> None:
        """Call this once all the rows have been read. It warns of what a learned network had not seen."""
        if self._inspector is not None:
            self._inspector.finish()

    def one_row(self, call: str) -> Evidence:
        """The only row, for a call that takes one reading."""
        if self.rows != 1:
            raise ReadingError(f"{call} takes one reading, not {self.rows:,}")
        self._only = self.chunk(slice(0, 1))
        if self._inspector is not None and self.is_strict and self._only.invalid is not None:
            raise ReadingError(self._inspector.first_spoilt())
        self.finish()
        return self._only.evidence

    def states(self, rows: slice) -> Iterator[dict[str, str | None]]:
        """Some rows, each as `{variable: state or None}`, by the user's names."""
        spec = self._spec
        observed = self.pattern.observed
        names = spec.as_given(observed)
        states = list(map(spec.network.states, observed))
        wholes = self.whole_numbers(rows)
        for row, codes in enumerate(self.chunk(rows).evidence.codes.T):
            cells = [
                each[code] if code >= 0 else None for each, code in zip(states, codes.tolist(), strict=False)
            ]
            for line, numbers in wholes.items():
                cells[line] = cells[line] and as_it_was_read(cells[line] or "", numbers[row])
            yield dict(zip(names, cells, strict=True))

    def whole_numbers(self, rows: slice) -> dict[int, Floats]:
        """By their lines, the columns of whole numbers as they were read. The network may take one for another."""
        columns = enumerate(map(self._spec.readable.column, self.pattern.observed))
        return {
            line: self.readings.numbers(self.pattern.observed[line], rows.start, rows.stop)
            for line, column in columns
            if column is not None and column.kind == "whole numbers"
        }

    def numbers_read(self, row: int) -> dict[str, float]:
        """The numbers that one row gives for variables with bins, as they were read."""
        binned = filter(self._spec.network.bins, self.pattern.observed)
        numbers = {name: float(self.readings.numbers(name, row, row + 1)[0]) for name in binned}
        return {name: number for name, number in numbers.items() if not np.isnan(number)}

    def _with_unavailable(self, evidence: Evidence, rows: slice) -> Evidence:
        if not self._live_tests:
            return evidence
        marks = (evidence.codes == BLANK) & evidence.columns_of(self._live_tests)[:, None]
        for line in np.flatnonzero(marks.any(axis=1)).tolist():
            values, places = _distinct_in(self.readings, evidence.observed[line], rows.start, rows.stop) or (
                [],
                0,
            )
            marks[line] &= np.array([*map(is_unavailable, values), False])[places]
        return replace(evidence, unavailable=marks) if marks.any() else evidence

    def _verbatim(self, rows: slice, codes: Codes, moved: Bools | None) -> Verbatim | None:
        """What the user's own rule wants to know of these rows' cells, beyond their codes."""
        rule = self._spec.rule
        readings = self.readings
        start = rows.start
        stop = rows.stop
        assert isinstance(rule, OwnRule)
        values = [np.zeros(0)] * len(rule.inputs)
        places = np.full((len(rule.inputs), codes.shape[1]), -1, np.int32)
        for at, name in enumerate(rule.inputs):
            if name in readings.observed:
                line = readings.observed.index(name)
                column = ReadColumn(
                    codes[line],
                    None if moved is None else moved[line],
                    partial(readings.numbers, name, start, stop),
                    partial(_distinct_in, readings, name, start, stop),
                )
                if (found := rule.as_read(at, column)) is not None:
                    values[at], places[at] = found
        return Verbatim(rule.inputs, tuple(values), places) if places.max(initial=-1) >= 0 else None

    def _lacking(self, decision: str, evidence: Evidence, start: int) -> Bools:
        lacking = evidence.read(decision) < 0
        if self.is_strict and lacking.any():
            row = self.readings.offset + start + lacking.argmax() + 1
            raise ReadingError(
                f"row {row} does not give the decision {quote(decision)}. "
                "Every other decision must be a reading, since none is averaged over or solved for"
            )
        return lacking

    def _add_soft(self, spec: QuerySpec, keyword: str, given: Any) -> None:
        network = spec.given
        rule = spec.rule
        if not isinstance(given, Mapping):
            raise ReadingError(f"{keyword} must be {{variable: array (rows, states)}}, not {quote(given)}")
        for name, values in given.items():
            if name not in network:
                raise ReadingError(
                    f"{keyword}: {unknown(name, 'a variable of the network', network.variables)}"
                )
            where = f"{keyword}[{quote(name)}]"
            if any(sensor.name == name for sensor in spec.sensors):
                raise ReadingError(f"{where}: a sensor's mechanisms need a definite reading; give its state")
            if name in rule.unknowable:
                raise ReadingError(f"{where}: {rule.unknowable[name]}")
            if name in rule.required:
                raise ReadingError(f"{where}: a decision takes no likelihoods")
            if name in self._soft:
                raise ReadingError(f"{where}: it has likelihoods too; give one or the other")
            try:
                array = np.asarray(values)
                if array.dtype.kind not in "fiubO":
                    raise TypeError(f"its dtype is {array.dtype}")
                array = array.astype(float) if array.dtype.kind == "O" else array
                if np.ma.is_masked(values):
                    array = np.where(values.mask, np.nan, array)
            except (TypeError, ValueError, RuntimeError) as error:
                raise ReadingError(f"{where} is not an array of real numbers ({error})") from None
            states = network.states(name)
            labels = list(getattr(values, "columns", ()))
            if set(labels) == set(states) and labels != list(states):
                raise ReadingError(
                    f"{where} has its columns in another order than the states, {quote(states)}"
                )
            if array.shape != (self.rows, len(states)) and (self.rows, array.shape) != (1, (len(states),)):
                raise ReadingError(
                    f"{where} has shape {array.shape}, but needs ({self.rows}, {len(states)}): "
                    f"a row for each reading, and a column for each of the states {quote(states)}"
                )
            self._soft[name] = _Soft(keyword, array.reshape(self.rows, len(states)))

    def _checked(
        self, name: str, soft: _Soft, rows: slice, beside: Bools | bool
    ) -> tuple[Floats, Bools, Bools]:
        """These rows' values, `(states, rows)` and neutral if unread; which rows are read, and which invalid."""
        values = np.array(soft.values[rows].T, dtype=float, order="C")  # Reducing over a first axis is quick.
        missing = np.isnan(values)
        read = ~missing.all(axis=0)
        faults = {
            "is partly NaN; a row is all numbers, or all NaN for unobserved": missing.any(axis=0) & read,
            "is infinite": (values == np.inf).any(axis=0),
            "is negative": (values < 0).any(axis=0) & (soft.keyword == "likelihoods"),
            "stands beside a state in the reading; give one or the other": read & beside,
        }
        bad = np.logical_or.reduce(list(faults.values()))
        if self.is_strict and bad.any():
            at = int(bad.argmax())
            fault = next(text for text, found in faults.items() if found[at])
            raise ReadingError(
                f"row {rows.start + at + 1}, {soft.keyword}[{quote(name)}]: {quote(values[:, at].tolist())} {fault}"
            )
        read &= ~bad
        return np.where(read, values, float(soft.keyword == "likelihoods")), read, bad


def as_it_was_read(state: str, number: float) -> str:
    """A state of whole numbers, or else the number that the network took for it."""
    return state if state == UNANSWERED or np.isnan(number) else str(round(number))


def unanswered_codes(spec: QuerySpec, observed: tuple[str, ...], among: Collection[str]) -> dict[int, int]:
    """For each of these columns in which a gap is an answer, the code of that answer."""
    return {
        at: len(spec.readable.states(name)) - 1
        for at, name in enumerate(observed)
        if spec.is_learned and name in among and (column := spec.readable.column(name)) and column.unanswered
    }


def _distinct_in(readings: Readings, name: str, start: int, stop: int) -> tuple[list[Any], Ints] | None:
    if (cells := readings.cells(name, start, stop)) is None:
        return None
    values, places = distinct_cells(cells)
    return values.tolist() if isinstance(values, np.ndarray) else values, places


def _scaled_logs(values: Floats, are_logs: bool) -> tuple[Floats, Floats]:
    """Log-likelihoods less their largest, and that largest."""
    top = values.max(axis=0)
    with np.errstate(divide="ignore", over="ignore"):
        if are_logs:
            top = np.where(top == -np.inf, 0, top)
            return values - top, top
        top = np.where(top == 0, 1, top)
        # Dividing first keeps more digits, unless the quotient underflows.
        return np.where(values / top > SAFE, np.log(values / top), np.log(values) - np.log(top)), np.log(top)
