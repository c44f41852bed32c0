"""`expected_sdp`: the SDP to expect once a part of H is observed and the decision is made anew."""

from collections.abc import Iterable
from typing import Any

from tensorsdp.backends.workers import Progress
from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import QueryError
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.batches import answer
from tensorsdp.methods.candidates.sweeps import ExpectedSdp
from tensorsdp.methods.engine import Engine
from tensorsdp.tasks.intervals import exact_if_it_fits, warn_of_intervals
from tensorsdp.text import quote


def expected_sdp(engine: Engine, reader: EvidenceReader, candidates: Any, progress: Progress) -> Floats:
    if not isinstance(candidates, Iterable):
        raise QueryError(
            f"candidates is {quote(candidates)}, but must list hidden variables, or tuples of them"
        )
    spec = engine.spec
    listed = [candidates] if isinstance(candidates, str) else candidates
    task = ExpectedSdp(
        tuple(spec.check_hidden("candidates", each) for each in listed), exact_if_it_fits(spec)
    )
    return warn_of_intervals(spec, "expected SDP", task.method, answer(engine, task, reader, progress))["sdp"]
