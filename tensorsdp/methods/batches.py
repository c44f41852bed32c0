"""One call's rows, from their reader to its columns: in chunks, and on several threads."""

import math
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Progress, Workers, working
from tensorsdp.contraction.arrays import Ints, spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.contraction.graph import Key, joint_codes
from tensorsdp.errors import USE_CPU, DeviceError, RowWarning, warn
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.choose import shared_plan
from tensorsdp.methods.columns import UNANSWERED, Collector, Columns
from tensorsdp.methods.engine import Engine, Procedure, once_each, run
from tensorsdp.methods.protocols import Job, Plan, Task
from tensorsdp.model.spec import QuerySpec

Annotate = Callable[[Evidence], Columns]


def answer(
    engine: Engine,
    job: Job,
    reader: EvidenceReader,
    progress: Progress = False,
    annotate: Annotate | None = None,
) -> Columns:
    """The job's columns for all the reader's rows, with one warning for those that are not ok.

    `annotate` gives further columns that follow from the readings alone. Rows that are not ok keep those.
    """
    options = engine.spec.options
    rows = reader.rows
    if options.device != "cpu":
        check_device(engine.spec, job)
    if rows == 0:
        pattern = reader.pattern
        nothing = Evidence(np.zeros((len(pattern.read), 0), np.int32), (), pattern.observed, pattern.soft)
        return job.blank_rows(engine.spec, 0) | (annotate(nothing) if annotate else {})
    call = _Call(engine, job, reader, annotate)
    if progress is False and call.is_instant():
        columns = call.chunk(slice(0, rows), Workers(1, options.working_memory))
    else:
        with working(engine.spec, rows, progress, job.helped_by) as workers:
            columns = call.all_chunks(workers)
    reader.finish()
    return warn_of_rows(columns)


def check_device(spec: QuerySpec, job: Job) -> None:
    if spec.options.device != "cpu" and not job.on_gpu:
        raise DeviceError(
            f"{job.name} runs only on the CPU: of the calls that sum over H, only the evaluate calls run on a GPU",
            USE_CPU,
        )


def warn_of_rows(columns: Columns) -> Columns:
    """Give the one warning that a call has for its impossible and invalid rows, and pass the columns on."""
    logs = columns["log_evidence"]
    if len(logs) == 0 or not math.isnan(logs[0] if len(logs) == 1 else logs.min()):
        return columns
    names = "impossible (Pr(s) = 0)", *UNANSWERED[1:]
    kinds = {name: np.isnan(logs) & (columns.get("invalid", 0) == at) for at, name in enumerate(names)}
    parts = [
        f"{np.count_nonzero(rows):,} {kind}, first row {rows.argmax() + 1}"
        for kind, rows in kinds.items()
        if rows.any()
    ]
    warn(RowWarning, f"of {len(logs):,} rows, some are not ok and have NaN results: {'; '.join(parts)}")
    return columns


class _Call:
    """The chunks of one call.

    With far more rows than possible readings, each reading is answered once, and rows look their answers up.
    """

    def __init__(self, engine: Engine, job: Job, reader: EvidenceReader, annotate: Annotate | None) -> None:
        self._engine = engine
        self._job = job
        self._reader = reader
        self._annotate = annotate
        self._keys = self._few_readings() if reader.rows > tuning.ROWS_A_READING else ()
        self.plan: Plan | None = None
        if isinstance(job, Task):
            rows = math.prod(key.codes for key in self._keys) if self._keys else reader.rows
            self._request = engine.request(job, reader.pattern, rows)
            self.plan = shared_plan(self._request)

    def is_instant(self) -> bool:
        """Whether it is over before threads could start."""
        if self.plan is None or self._keys:
            return False
        return self._reader.rows * (self.plan.operations + tuning.ROW) < tuning.INSTANT

    def chunk(self, rows: slice, workers: Workers) -> Columns:
        """Encode some rows, and answer them."""
        evidence, invalid, log_scale = self._reader.chunk(rows)
        if invalid is None:
            columns = self._run(evidence, workers)
        else:
            columns = self._job.blank_rows(self._engine.spec, evidence.rows) | {"invalid": invalid}
            if not invalid.all():
                Collector(evidence.rows, columns).put(~invalid, self._run(evidence.take(~invalid), workers))
            workers.advance(int(np.count_nonzero(invalid)))
        if log_scale is not None:
            columns["log_evidence"] += log_scale
        if self._annotate is not None:
            columns.update(self._annotate(evidence))
        return columns

    def all_chunks(self, workers: Workers) -> Columns:
        rows = self._reader.rows
        plan = self.plan
        if rows == 1:
            return self.chunk(slice(0, 1), workers)
        # Cheap rows share out among the threads by chunks. Other chunks get all the threads and memory in turn.
        in_parallel = plan is not None and (bool(self._keys) or plan.operations <= tuning.CHEAP_ROW)
        size = tuning.CHUNK_ROWS * (1 if in_parallel else 4)
        size = tuning.GPU_CHUNK_ROWS if self._engine.spec.options.device == "cuda" else size
        size = int(min(size, workers.memory / (4 * workers.threads * self._row_bytes()))) or 1
        if in_parallel:  # Each thread gets as many chunks, so that none waits at the end.
            count = workers.threads * math.ceil(rows / (size * workers.threads))
            size = min(size, max(tuning.THREAD_ROWS, math.ceil(rows / count)))
        if size >= rows and not self._keys:
            return self.chunk(slice(0, rows), workers)
        collector = Collector(rows)
        memory = 2 * plan.memory if plan and in_parallel else math.inf
        if self._keys:
            known = _KnownReadings(self._keys, self._annotated)
            workers.map(lambda some, w: self._look_up(known, some, collector, w), spans(rows, size), memory)
        else:
            workers.map(lambda some, w: collector.put(some, self.chunk(some, w)), spans(rows, size), memory)
        return collector.columns

    def _run(self, evidence: Evidence, workers: Workers) -> Columns:
        if isinstance(self._job, Procedure):
            return once_each(partial(self._job.run, self._engine), evidence, workers)
        self._engine.remember(self._request, evidence)
        return run(self._request, self.plan, evidence, workers)

    def _annotated(self, evidence: Evidence, workers: Workers) -> Columns:
        return self._run(evidence, workers) | (self._annotate(evidence) if self._annotate else {})

    def _look_up(self, known: "_KnownReadings", rows: slice, collector: Collector, workers: Workers) -> None:
        evidence, invalid, _ = self._reader.chunk(rows)
        # The good cells of a bad row make a reading that nobody asked about. And codes may not say it all.
        if invalid is not None or evidence.beside_codes:
            collector.put(rows, self.chunk(rows, workers))
            return
        places = known.places(evidence, workers.scaled(0))
        for name, column in list(known.answers.columns.items()):
            # The mode "wrap" stops NumPy from buffering `out`.
            column.take(places, axis=0, out=collector.column(name, column)[rows], mode="wrap")
        workers.advance(evidence.rows)

    def _row_bytes(self) -> int:
        """About what a row of a chunk takes, with the copies that are made of it."""
        answers = self._job.zeros(self._engine.spec, 1).values()
        return self._reader.row_bytes + 3 * sum(column.nbytes for column in answers)

    def _few_readings(self) -> tuple[Key, ...]:
        """A key for each column, if there are far fewer possible readings than rows."""
        pattern = self._reader.pattern
        spec = self._engine.spec
        readings = 1
        keys = []
        for at, name in enumerate(() if spec.rule.drawn else pattern.observed):
            keys.append(Key(at, -1, len(spec.network.states(name)) + 1))
            readings *= keys[-1].codes
            if pattern.soft or readings > min(
                tuning.MOST_READINGS, self._reader.rows / tuning.ROWS_A_READING
            ):
                return ()
        return tuple(keys) if readings * self._row_bytes() <= spec.options.working_memory / 2 else ()


class _KnownReadings:
    """The answer for each possible reading, worked out when that reading first appears."""

    def __init__(self, keys: tuple[Key, ...], work: Callable[[Evidence, Workers], Columns]) -> None:
        readings = math.prod(key.codes for key in keys)
        self._keys = keys
        self._run = work
        self.answers = Collector(readings)
        self._new = np.ones(readings, bool)
        self._lock = threading.Lock()

    def places(self, evidence: Evidence, workers: Workers) -> Ints:
        """The place of each row's reading among the answers, which are all there once this returns."""
        places = joint_codes(self._keys, evidence.codes).astype(np.intp)
        if self._new.any() and self._new.take(places).any():
            with self._lock:
                example = np.full(len(self._new), -1)
                example[places] = np.arange(evidence.rows)
                if len(new := np.flatnonzero(self._new & (example >= 0))):
                    self.answers.put(new, self._run(evidence.take(example[new]), workers))
                    self._new[new] = False
        return places
