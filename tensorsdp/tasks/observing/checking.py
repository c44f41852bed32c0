"""`check`: whether a promise still holds on fully tested cases."""

from dataclasses import replace

from tensorsdp.errors import QueryError, ReadingError, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.model.promise import Promise
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.observing.cases import refuse_training_rows, with_many_gaps
from tensorsdp.tasks.observing.replay import Replay
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.text import percent

_MORE_EXHAUSTED = 0.05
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
    return replace(replay.summary(), _gives_a_verdict=True)
