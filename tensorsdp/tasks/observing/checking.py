"""`check`: whether a promise still holds on fully tested cases."""

from dataclasses import replace

from tensorsdp.errors import QueryError, ReadingError, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.sampling.stopping import clopper_pearson
from tensorsdp.model.promise import Promise
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.cases import refuse_training_rows, with_many_gaps
from tensorsdp.tasks.observing.replay import Replay
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.text import percent, quote

_MORE_EXHAUSTED = 0.05
_MORE_BLANKS = 0.05
_BY_CHANCE = 0.01
_TEST_SOME = "Give a random sample of the cases all their tests, whatever the rule says, and check those"


def require_promise(spec: QuerySpec) -> Promise:
    if spec.promise is None:
        raise QueryError(
            "check needs a rule with a promise, and this one has none. A promise is lost with any change to the "
            "question, and when levels are given by hand",
            Remedy("take the query or the question file that calibrate gives"),
            Remedy("use replay, which gives no verdict"),
        )
    return spec.promise


def checked(spec: QuerySpec, promise: Promise, reader: EvidenceReader, replay: Replay) -> ReplaySummary:
    """The summary of a replay with its verdict, unless its cases would make that meaningless."""
    if not reader.rows:
        raise ReadingError("there are no cases to check")
    refuse_training_rows(spec, reader)
    cases = replay._cases()
    if not cases.counted:
        raise ReadingError(
            f"no case of these {reader.rows:,} can check the promise: each is impossible, or invalid, or of none of "
            "its groups, or was dropped for its gaps"
        )
    if cases.digest == promise.digest:
        raise ReadingError(
            "these are the very cases that the rule was calibrated on, so they were bound to keep its promise; "
            "check it on later ones"
        )
    if cases.exhausted > promise.exhausted + _MORE_EXHAUSTED:
        raise ReadingError(
            f"{percent(cases.exhausted)} of these cases hold just the tests that the rule asked for, and not all, "
            f"against {percent(promise.exhausted)} in calibration. So this looks like a log that was made under the "
            f"rule, which always agrees with itself. {_TEST_SOME}"
        )
    if promise.gaps is None and (cause := with_many_gaps(spec.rule, cases.lacks_a_test, cases.full)):
        raise ReadingError(
            f"{cause}, and the calibration's cases had few such gaps. {_TEST_SOME}",
            Remedy("if such gaps are here to stay, calibrate again with {}", "gaps"),
        )
    _refuse_more_blanks(promise, cases.blanks, cases.counted)
    return replace(replay.summary(), _gives_a_verdict=True)


def _refuse_more_blanks(promise: Promise, blanks: dict[str, int], cases: int) -> None:
    """A case that lacks a test is easier to agree with. Both shares get the benefit of the doubt."""
    error = _BY_CHANCE / max(len(blanks), 1)
    for name, count in sorted(blanks.items(), key=lambda each: -each[1]) if promise.cases else ():
        before = promise.blanks.get(name, 0.0)
        highest = clopper_pearson(before * promise.cases, promise.cases, error)[1]
        if clopper_pearson(count, cases, error)[0] > highest + _MORE_BLANKS:
            raise ReadingError(
                f"the test {quote(name)} is blank in {percent(count / cases)} of these cases, against "
                f"{percent(before)} in calibration. The promise is not about such cases, and a log that was made "
                f"under the rule looks so too. {_TEST_SOME}",
                Remedy("if that test has become harder to get, calibrate again on recent cases"),
            )
