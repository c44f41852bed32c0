"""Codes that are on the GPU already, and results that stay there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.cuda import device
from tensorsdp.backends.cuda.backend import CudaBackend
from tensorsdp.backends.forecast import OF_AN_SDP
from tensorsdp.backends.workers import Progress, working
from tensorsdp.contraction.arrays import spans
from tensorsdp.contraction.evidence import Evidence
from tensorsdp.errors import DeviceError, ReadingError
from tensorsdp.io.readings import Schema, open_codes
from tensorsdp.methods.engine import Engine, run
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.exact_plans import batch_plan
from tensorsdp.methods.underflow import least_unchecked_log
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.spec import QuerySpec
from tensorsdp.tasks.evaluate import ColumnCounts, sdp_task
from tensorsdp.tasks.result import Result
from tensorsdp.tasks.stability import are_stable

_C_TYPES = {1: "char", 2: "short", 4: "int", 8: "long long"}


@dataclass(frozen=True, eq=False)
class DeviceResult:
    """The numeric fields of a `Result`, as CuPy arrays. PyTorch and JAX take them through DLPack."""

    probability: Any
    decision: Any
    """Under a threshold; otherwise None."""
    sdp: Any
    sdp_lower: Any
    sdp_upper: Any
    variance: Any
    log_evidence: Any
    n_observed: Any
    n_hidden: Any
    ok: Any
    state: Any
    """Under `most_probable`, the position of the state chosen, or -1; otherwise None."""
    stable: Any = None
    """None without `min_sdp`."""
    action: Any = None
    """Under `bands` or `best_action`, the position among `actions` of the action chosen, or -1."""
    actions: tuple[str, ...] = ()
    expected_utility: Any = None
    regret: Any = None
    """Both are None without utilities."""

    def __len__(self) -> int:
        return len(self.sdp)


def device_result(spec: QuerySpec, columns: dict[str, Any]) -> DeviceResult:
    """From the columns of `evaluate_in_place`. Call this within `device.on_gpu`."""
    rule = spec.rule
    action = columns["action"]
    sdp = columns["sdp"]
    lower, upper = (columns[name] if name in columns else sdp.copy() for name in ("sdp_lower", "sdp_upper"))
    reported = columns["reported"]
    spread = columns["spread"]
    ok = action >= 0
    stable = None
    if spec.levels is not None:
        has_something = columns["n_observed"] + columns["n_hidden"] > 0
        stable = are_stable(action, lower, device.upload(np.array(spec.levels))[action], has_something)
    fields = dict.fromkeys(("decision", "state"))
    fields[rule.field] = action == 0 if rule.field == "decision" else action
    fields |= {
        name: rule.report(name, reported, spread) for name in ("probability", "variance", *rule.more_fields)
    }
    fields |= {name: columns[name] for name in ("log_evidence", "n_observed", "n_hidden")}
    return DeviceResult(
        sdp=sdp, sdp_lower=lower, sdp_upper=upper, ok=ok, stable=stable, actions=rule.actions, **fields
    )


def uploaded(result: Result) -> dict[str, Any]:
    """The same columns, for a result that had to be made on the host."""
    ends = {"sdp_lower": result.sdp_lower, "sdp_upper": result.sdp_upper}
    return {name: device.upload(column) for name, column in (result._columns | ends).items()}


def as_cupy(codes: Any) -> Any:
    """The same memory. Call this within `device.on_gpu`."""
    xp = device.cupy()
    if (number := codes.__dlpack_device__()[1]) != 0:
        raise DeviceError(
            f"the codes are on GPU {number}, but queries run on GPU 0; set CUDA_VISIBLE_DEVICES"
        )
    return codes if isinstance(codes, xp.ndarray) else xp.from_dlpack(codes)


def evaluate_in_place(
    engine: Engine, schema: Schema, codes: Any, progress: Progress
) -> dict[str, Any] | None:
    """The columns of `evaluate` on the GPU, with no copy through the host. Call this within `device.on_gpu`.

    It gives None if the codes are not a valid array, or the rows are too large for a thread each.
    """
    xp = device.cupy()
    spec = engine.spec
    observed = schema.observed or ()
    if codes.shape[1:] != (len(observed),) or codes.dtype.kind not in "iu" or not codes.size:
        return None
    if spec.rule.required:  # The host checks that each row gives them.
        return None
    if not set(observed).isdisjoint(spec.inspections.values()):  # Only the host can count what they close.
        return None
    task = sdp_task(spec)
    pattern = EvidencePattern.general(observed)
    rows = len(codes)
    # Compiling the kernel takes far longer than the search for a good program, however few the rows.
    request = engine.request(task, pattern, max(rows, tuning.MANY_ROWS))
    if spec.options.method in ("bound", "sampled") or not isinstance(plan := batch_plan(request), ExactPlan):
        return None
    backend = CudaBackend(spec.options, generates_kernels=True)
    if (kernel := backend.row_kernel(plan.compiled, spec.rule, plan.goal.spread)) is None:
        return None
    survey = _Survey(schema, ColumnCounts(spec, pattern), codes.dtype)
    unchecked = least_unchecked_log(request)
    columns = {}
    with working(spec, rows, progress, OF_AN_SDP) as workers:
        row_bytes = 16 * len(observed) + 4 * kernel.row_bytes
        for some in spans(rows, min(tuning.GPU_RESIDENT_ROWS, workers.memory / row_bytes)):
            checked, counts = survey(codes[some], some.start)
            part: dict[str, Any] = task.from_kernel(*kernel.run(checked, None))
            if len(doubtful := xp.flatnonzero(~(part["log_evidence"] > unchecked))):
                evidence = Evidence(checked[:, doubtful].get(), observed=observed)
                redone = run(request, plan, evidence, workers.scaled(0))
                if "guarantee" in redone:  # In extended arithmetic, they were past the limits.
                    return None
                for name, column in part.items():
                    column[doubtful] = xp.asarray(redone[name])
            for name, column in (part | {"n_observed": counts[0], "n_hidden": counts[1]}).items():
                if name not in columns:
                    columns[name] = xp.empty(rows, column.dtype)
                columns[name][some] = column
            workers.advance(some.stop - some.start)
    return columns


class _Survey:
    """Checks the user's codes on the GPU, turns them into the engine's layout, and counts what each row reads."""

    def __init__(self, schema: Schema, counts: ColumnCounts, dtype: Any) -> None:
        states = [len(schema.network.states(name)) for name in schema.code_columns()]
        self._schema = schema
        self._unread = int(counts.unread[1, 0])
        self._weights = device.upload(np.vstack([counts.weights, states]).astype(np.int32))
        name = f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_C_TYPES[dtype.itemsize]}"
        self._kernel = device.kernel(device.source("survey", CODE=name), "survey")

    def __call__(self, given: Any, offset: int) -> tuple[Any, Any]:
        xp = device.cupy()
        rows, columns = given.shape
        checked = xp.empty((columns, rows), np.int32)
        counts = xp.empty((2, rows), np.int32)
        strides = (stride // given.dtype.itemsize for stride in given.strides)
        device.launch(
            self._kernel, rows, columns, *strides, given, self._weights, self._unread, checked, counts
        )
        if counts[0].min() < 0:
            row = int(counts[0].argmin())
            _refuse(self._schema, given[row].get(), offset + row)
        return checked, counts


def _refuse(schema: Schema, codes: Any, row: int) -> None:
    """Raise the error that the same row would get on the host."""
    try:
        open_codes(codes[None], schema).codes(0, 1)
    except ReadingError as error:
        raise ReadingError(str(error).replace("row 1,", f"row {row + 1},", 1)) from None
