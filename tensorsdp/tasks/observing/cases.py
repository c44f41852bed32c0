"""Whether some past cases are fit to make a promise from, or to check one."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Bools, Ints
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import QueryError, ReadingError, ReadingWarning, Remedy, warn
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.readings.columns import cell_at, encode
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.arguments import check_choice, check_names
from tensorsdp.model.learned import digest_of, row_hashes
from tensorsdp.model.network import Network, learned_table, nodes_of
from tensorsdp.model.promise import GAPS, Promise
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.states import BLANK, MOVED, unmarked
from tensorsdp.tasks.observing.candidates import Candidates
from tensorsdp.text import counted, listing, percent, quote, unknown

MOST_GAPS = 1 / 20
"""The share of a decision's cases that may lack a test, unless the user says what that means."""
_MIRRORS = 0.95
_NO_CHANCE = 10  # With so many gaps and so many values, a column does not mirror a test's gaps by chance.
SKIPPED = "a log in which tests were skipped because the case looked clear"


@dataclass(frozen=True)
class FitCases:
    """The cases that count toward a promise."""

    evidence: Evidence
    full: Ints
    """The action of each, with all its tests."""
    known: tuple[str, ...]
    unavailable: tuple[str, ...]
    """These two are as in a `Promise`."""


def fit_cases(
    engine: Engine, reader: EvidenceReader, tests: Candidates, gaps: Any, known: Any, workers: Workers
) -> FitCases:
    """`gaps` and `known` are the keywords of `calibrate`."""
    spec = engine.spec
    if gaps is not None:
        check_choice("gaps", gaps, GAPS)
    if not reader.rows:
        raise ReadingError("there are no cases to make a promise from")
    evidence, invalid, _ = reader.chunk(slice(0, reader.rows))
    refuse_training_rows(spec, reader)
    right_actions(spec.rule, reader, quietly=True)  # A wrong label is refused before the work.
    evidence = evidence if invalid is None else evidence.take(~invalid)
    full = engine.run(Inference(), evidence, workers)["action"] if evidence.rows else np.zeros(0, int)
    evidence = evidence.take(full >= 0)
    full = full[full >= 0]
    # For each column that is no test: how many cases have it. One that is always blank was never evidence.
    columns = zip(
        spec.as_given((*evidence.observed, *evidence.soft)),
        np.count_nonzero(evidence.answered, axis=1).tolist(),
        strict=True,
    )
    is_test = evidence.columns_of(spec.as_read(tests.variables))
    others = dict(each for each, skipped in zip(columns, is_test, strict=True) if not skipped)
    for name in (vouched := check_names("known", known)):
        if name not in others:
            raise QueryError(f"known: {unknown(name, 'a column that is evidence, and no test', others)}")
    at_the_start = tuple(filter(others.__getitem__, others))
    _refuse_the_target(spec, [name for name in at_the_start if name not in vouched])
    lacking = ~evidence.has_answered(spec.as_read(tests.variables))
    if gaps is None:
        _refuse_many_gaps(spec.rule, tests, lacking, full)
    _refuse_mirrors(spec, evidence, [name for name in at_the_start if name not in vouched], tests, lacking)
    counts = (lacking.sum(axis=0) == 0) | (gaps != "drop")
    unavailable = tuple(
        name for name, line in zip(tests.variables, lacking, strict=True) if line[counts].any()
    )
    return FitCases(evidence.take(counts), full[counts], at_the_start, unavailable)


def with_many_gaps(rule: Rule, lacks_a_test: Bools, full: Ints) -> str | None:
    """If over a twentieth of some decision's cases lack a test: a sentence that says so."""
    cases = np.bincount(full, minlength=len(rule.actions))
    lacking = np.bincount(full[lacks_a_test], minlength=len(rule.actions))
    worst = int((lacking / np.maximum(cases, 1)).argmax())
    if lacking[worst] <= MOST_GAPS * cases[worst]:
        return None
    return (
        f"{lacking[worst]:,} of the {counted(cases[worst], 'case')} with the full decision "
        f"{quote(rule.actions[worst])} ({percent(lacking[worst] / cases[worst])}) lack one or more tests"
    )


def _refuse_many_gaps(rule: Rule, tests: Candidates, lacking: Bools, full: Ints) -> None:
    """The full decision of such a case is only that of the tests which it holds, so it is easy to agree with."""
    if (cause := with_many_gaps(rule, lacking.sum(axis=0) > 0, full)) is None:
        return
    counts = dict(zip(tests.variables, lacking.sum(axis=1).tolist(), strict=True))
    commonest = sorted(filter(counts.__getitem__, counts), key=lambda name: -counts[name])
    absent = [name for name in commonest if counts[name] == len(full)]
    raise ReadingError(
        f"{cause}, most often {listing(commonest[:3])}. Say what such a gap means. Neither meaning fits {SKIPPED}, "
        "from which no promise can be made",
        Remedy("pass {} if future cases will lack a test as often", "gaps", "unavailable"),
        Remedy("{} if it was left out by chance, so that only complete cases count", "gaps", "drop"),
        *[Remedy(f"leave {listing(absent)}, which no case has, out of {{}}", "costs")] * bool(absent),
    )


def _target_of(network: Network) -> tuple[str, ...]:
    """That of a learned network is the one parent of the variable that remembers the table."""
    return next((node.parents for node in nodes_of(network).values() if node.labels.table is not None), ())


def _refuse_the_target(spec: QuerySpec, columns: list[str]) -> None:
    """Under a score or a predictor, the column that the network was learned for is evidence like any other."""
    for name in columns:
        if name in _target_of(spec.given):
            raise ReadingError(
                f"the column {quote(name)} is the target that the network was learned for, and it would count as known "
                "before any test",
                Remedy("list it under {}", "ignore"),
                Remedy("under {} if it really is", "known"),
            )


def _refuse_mirrors(
    spec: QuerySpec, evidence: Evidence, columns: list[str], tests: Candidates, lacking: Bools
) -> None:
    """A column that says whether a test was taken would give a replay what a new case cannot know yet."""
    counts = lacking.sum(axis=1)
    telling = np.flatnonzero(np.minimum(counts, evidence.rows - counts) >= _NO_CHANCE)
    mirrors = {}
    for name, line in zip(columns, evidence.read_all(spec.as_read(tuple(columns))) - BLANK, strict=True):
        for at in telling.tolist():
            # For each value of the column, blank included: its share of the test's gaps, and of the other cases.
            of_gaps, of_the_rest = (
                np.bincount(line[some], minlength=line.max() + 1) / some.sum()
                for some in (lacking[at], ~lacking[at])
            )
            marks_gaps = np.minimum(of_gaps, 1 - of_the_rest).max()
            marks_the_rest = np.minimum(of_the_rest, 1 - of_gaps).max()
            if max(marks_gaps, marks_the_rest) >= _MIRRORS - 1e-12:
                mirrors[name] = tests.variables[at]
    if mirrors:
        column, test = next(iter(mirrors.items()))
        others = f", and so do {listing(list(mirrors)[1:])} for some test" if len(mirrors) > 1 else ""
        raise ReadingError(
            f"the column {quote(column)} says whether the test {quote(test)} was taken{others}. If that is not known "
            "before testing, the promise would not hold",
            Remedy("list such a column under {}, when you learn the network too", "ignore"),
            Remedy("under {} if it is known beforehand, as sex is beside a test that only men take", "known"),
        )


def refuse_training_rows(spec: QuerySpec, reader: EvidenceReader) -> None:
    """A network fits its own table too well, so that fewer of those cases are missed than of future ones."""
    network = spec.given
    if (table := learned_table(network)) is None or not reader.rows:
        return
    lines = []
    for name in network.variables:
        learned = network.column(name)
        if learned is None or not network.parents(name):  # It is no column, or the target, or was left out.
            continue
        if (cells := reader.readings.column(name)) is None:
            return
        line = np.empty(reader.rows, np.int32)
        encode(cells[0 : reader.rows], reader.readings.schema.codes(name), line)
        gap = len(network.states(name)) - 1 if learned.unanswered else BLANK
        lines.append(np.where(line == BLANK, gap, unmarked(line)))
    if digest_of(row_hashes(lines)) == table.digest:
        raise ReadingError(
            "these are the very rows that the network was learned from. It fits them better than it will fit new "
            "ones, so a promise would look better than it is. Learn from some of the rows, and keep others for this"
        )


def hashes_of(spec: QuerySpec, evidence: Evidence) -> NDArray[np.uint64]:
    """A number for each case, which follows from its states and likelihoods, whatever blank columns it has."""
    hashes = np.zeros(evidence.rows, np.uint64)
    for name, line in zip(spec.as_given(evidence.observed), evidence.codes, strict=False):
        of_the_name = int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:7])
        hashes += np.where(line >= 0, _spread(row_hashes([np.full(evidence.rows, of_the_name), line])), 0)
    for logs in evidence.logs:
        hashes += _spread(row_hashes(list(logs.astype(np.float32).view(np.int32).T.astype(np.int64))))
    return hashes


def _spread(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """So that the sums of different cells differ. Stored promises have digests, so this must never change."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return numbers ^ (numbers >> np.uint64(27))


def require_known(spec: QuerySpec, reader: EvidenceReader) -> None:
    """A rule that was calibrated with a column stops too soon without it."""
    if (promise := spec.promise) is None or not reader.rows:
        return
    readings = reader.readings
    present = spec.as_given(tuple(filter(readings.has, readings.observed)))
    lacking = [name for name in promise.known if name not in present and name not in reader.pattern.soft]
    if promise.groups is not None and readings.column(promise.groups) is None:
        lacking.append(promise.groups)
    if lacking:
        raise ReadingError(
            f"the promise is for rows that know {listing(dict.fromkeys(lacking))} before any test, and no column is "
            "evidence for that. Add the column, with a blank where one row's value is not known. If it will not be "
            "known at the start, as a total is not, calibrate again without it"
        )


def foreign_columns(spec: QuerySpec, promise: Promise, tests: Candidates, evidence: Evidence) -> Bools:
    """For each column, whether it is evidence that the calibration did not have."""
    is_known_soft = [False] * len(evidence.observed) + [name in promise.known for name in evidence.soft]
    return ~(
        evidence.columns_of(spec.as_read((*promise.known, *tests.variables))) | np.array(is_known_soft, bool)
    )


def right_actions(rule: Rule, reader: EvidenceReader, quietly: bool = False) -> Ints:
    """For each case, the action that would be chosen if its label were known; -1 if it has no label."""
    readings = reader.readings
    if readings.labels is None:
        return np.full(reader.rows, -1)
    cells, codes = readings.labels
    labels = np.empty(reader.rows, np.int32)
    encode(cells[0 : reader.rows], codes, labels)
    is_no_state = (labels < BLANK) | ((labels >= 0) & (labels & MOVED > 0))  # The nearest class is no label.
    if is_no_state.any():
        row = int(is_no_state.argmax())
        cause = unknown(cell_at(cells, row), "a state of the decision's variable", codes.states)
        cause = f"row {readings.offset + row + 1}: the label {cause}"
        if reader.is_strict:
            raise ReadingError(cause, Remedy("correct it"), Remedy("leave it blank"))
        if not quietly:
            warn(
                ReadingWarning, f"{cause}. The accuracy leaves out {counted(is_no_state.sum(), 'such case')}"
            )
    labels = np.where(is_no_state, BLANK, unmarked(labels))
    return np.where(
        labels >= 0, rule.choose(np.eye(rule.class_count))[rule.classes[np.maximum(labels, 0)]], -1
    )
