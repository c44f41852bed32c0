"""`compile`, and the `Query` that it returns: the public way into the engine."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tensorsdp import tuning
from tensorsdp.backends.workers import Progress, working
from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.errors import USE_CPU, DeviceError, QueryError, Remedy
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.groups import Groups
from tensorsdp.io.readings import Schema, open_codes
from tensorsdp.methods.batches import warn_of_rows
from tensorsdp.methods.engine import Engine
from tensorsdp.model.arguments import check_whole
from tensorsdp.model.faults import Stuck
from tensorsdp.model.network import Network
from tensorsdp.model.options import check_options
from tensorsdp.model.promise import Promise
from tensorsdp.model.rules.base import Decision
from tensorsdp.model.spec import QuerySpec, check_spec
from tensorsdp.model.time import check_timing
from tensorsdp.pages import Grid, as_html
from tensorsdp.tasks.einsum import Einsum, einsum
from tensorsdp.tasks.evaluate import ONLY_ON_CPU, evaluate, to_result
from tensorsdp.tasks.explain import Explanation, explain
from tensorsdp.tasks.influence import Influence, influence
from tensorsdp.tasks.joint import Joint, joint
from tensorsdp.tasks.mechanisms import Mechanisms, mechanisms
from tensorsdp.tasks.observing.advice import Advice, advise
from tensorsdp.tasks.observing.calibration import Calibration, Wish, calibrated
from tensorsdp.tasks.observing.candidates import (
    Candidates,
    check_budget,
    check_candidates,
    check_costs,
    check_tests,
)
from tensorsdp.tasks.observing.checking import checked, require_promise
from tensorsdp.tasks.observing.expected_sdp import expected_sdp
from tensorsdp.tasks.observing.policy import Policy
from tensorsdp.tasks.observing.ranking import Ranking, rank_observations
from tensorsdp.tasks.observing.replay import Replay, replay, require_levels
from tensorsdp.tasks.observing.selection import Selection, select
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.tasks.posteriors import posteriors
from tensorsdp.tasks.question import in_words, options_of
from tensorsdp.tasks.reading import Errors as Errors
from tensorsdp.tasks.reading import Likelihoods, Opener
from tensorsdp.tasks.reasons.reasons import USUAL_LEVEL, Reasons, reasons
from tensorsdp.tasks.result import Result
from tensorsdp.tasks.sensitivity import Sensitivity, sensitivity
from tensorsdp.tasks.sensor_health import SensorHealth, sensor_health
from tensorsdp.tasks.thresholds import sdp_curve, stable_thresholds
from tensorsdp.tasks.why import why
from tensorsdp.tasks.why_text import Why
from tensorsdp.text import listing, unknown

if TYPE_CHECKING:
    from tensorsdp.charts.chart import Chart
    from tensorsdp.tasks.on_device import DeviceResult
    from tensorsdp.tasks.tracking.tracker import Tracker

_DLPACK_CUDA = (2, 13)  # Device memory, and managed memory.


def compile(
    network: Network,
    *,
    decision: tuple[str, str | Sequence[str]] | Sequence[Any] | Decision,
    threshold: float | None = None,
    hidden: Iterable[str] | None = None,
    sensors: Iterable[str] | None = None,
    health: str | Stuck | None = None,
    observed: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    method: str = "auto",
    variance: bool | Literal["auto"] = "auto",
    memory_limit: float | str = "4GiB",
    max_work: float | None = None,
    tolerance: float | None = None,
    confidence: float = 0.99,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    min_sdp: float | Mapping[Any, float] | None = None,
    titles: bool = True,
    missing: float | str | Iterable[float | str] | Mapping[str, Any] | None = None,
) -> Query:
    """Ask how likely a decision is to stand once some hidden variables H are known.

    Args:
        decision: `(variable, state)`, `(variable, [states])` for any of them, or a rule from
            `most_probable`, `bands`, `best_action` or `Model.best_action`; or your own, from `score` or `predictor`,
            whose inputs are H.
        threshold: the decision is "Pr(d | reading) ≥ threshold". Not with such a rule.
        hidden: variables of H. One that a row reads is known for that row. `["*"]` is all variables but the
            decision's and those that start with `_`.
        sensors: variables whose health, `<name>_health`, is in H.
        health: the sensors' model, "independent", "no-lying" or `stuck(rate)`. None is "independent", and needs
            every sensor to be binary with one binary parent.
        observed: the columns to take as evidence. None: every column that names a variable.
        ignore: columns to leave out.
        method: "auto", "exact", "dense", "enumerate", "bound", "certified" or "sampled".
        variance: whether to compute Var[Q(H)]. "auto": where that is cheap.
        memory_limit: the working memory of all threads together, in bytes or as in "4GiB".
        max_work: estimated operations for one row. None: 1e10 under "auto", and otherwise 1e13.
        tolerance: the half-width sought for an interval. None: a tenth of 1 − SDP, kept between 0.001 and
            0.01; for a certified one, 0.001; and with `min_sdp`, the smaller of 0.01 and (1 − level) / 4.
        confidence: the level of a sampled interval.
        seed: of its draws.
        threads: None for all the cores that this process may use.
        device: "cpu", or "cuda" for the first visible NVIDIA GPU.
        min_sdp: the SDP that you need, or `{decision: level}`. Work on a row then stops once it is clear whether
            the row reaches it, and the result gains `stable`.
        titles: whether a column or a cell may go by the display title that the network's file gives it.
        missing: the numbers or texts that stand for a gap, such as -999; or `{column or glob: those}`. A learned
            network remembers the ones that `learn` was given.

    >>> from tensorsdp.examples import figure1
    >>> query = compile(figure1(), decision=("D", "pos"), threshold=0.6, sensors=["S1", "S2"])
    >>> query.evaluate([{"S1": "pos", "S2": "pos"}, {"S1": "pos", "S2": "neg"}]).sdp.round(3)
    array([0.975, 0.601])
    """
    options = check_options(
        method=method,
        variance=variance,
        memory_limit=memory_limit,
        max_work=max_work,
        tolerance=tolerance,
        confidence=confidence,
        seed=seed,
        threads=threads,
        device=device,
    )
    spec = check_spec(
        network,
        options,
        decision=decision,
        threshold=threshold,
        hidden=hidden,
        sensors=sensors,
        health=health,
        observed=observed,
        ignore=ignore,
        min_sdp=min_sdp,
        titles=titles,
        missing=missing,
    )
    if device == "cuda" and method in ONLY_ON_CPU:
        raise DeviceError(
            f"the method {method!r} runs only on the CPU", USE_CPU, Remedy("use {}", "method", "auto")
        )
    return Query(spec)


class Query:
    """A compiled question: immutable, thread-safe and picklable. Make one with `compile`.

    `readings` is a dict of states (one row), a list of dicts, a dict of columns, a pandas, polars or Arrow
    table, or a 2-D array in the order of `observed`. An empty cell is unobserved. A variable with
    bins also takes numbers.

    `likelihoods` or `log_likelihoods` is soft evidence: `{variable: array (rows, states)}`, with a row of
    NaN for unobserved.

    Every call on many rows takes `errors` and `progress`. Under `errors="mark"`, a bad cell makes its row invalid,
    and is not an error. `progress` is True for a bar, or a function that is told of each advance, in rows.
    """

    __slots__ = ("_engine", "_open", "_reader", "_schema", "_spec")

    def __init__(self, spec: QuerySpec) -> None:
        if spec.options.device == "cuda":
            from tensorsdp.backends.cuda.device import cupy

            cupy()  # Without a GPU, this raises.
        self._spec = spec
        self._engine = Engine(spec)
        self._open = Opener(spec)
        self._schema = self._open.schema
        self._reader = self._open.rows

    @property
    def network(self) -> Network:
        """The network that it was compiled from."""
        return self._spec.given

    @property
    def promise(self) -> Promise | None:
        """What `calibrate` promised of this query; None for any other."""
        return copy.deepcopy(self._spec.promise)

    def replace(self, **keywords: Any) -> Query:
        """A new query, with other values for some keywords of `compile`.

        It keeps a promise only if nothing but `threads` or `memory_limit` has changed.
        """
        old = self._spec.keywords()
        for name in keywords.keys() - old.keys():
            raise QueryError(f"replace: {unknown(name, 'a keyword of compile', old)}")
        new = compile(**old | keywords)
        changed = {name for name, value in keywords.items() if not _is_as_before(value, old[name])}
        if self._spec.promise is None or "min_sdp" in keywords or changed - {"threads", "memory_limit"}:
            return new
        return Query(new._spec.with_promise(self._spec.promise))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a question file, with any promise, and the network beside it. `read_question` reads it."""
        from tensorsdp.questions.saving import save  # Most programs never need to load it.

        save(self._spec, path)

    @property
    def hidden(self) -> tuple[str, ...]:
        """All of H: the hidden variables, and then the health of each sensor."""
        return self._spec.all_hidden

    @property
    def may_read(self) -> tuple[str, ...]:
        """The variables of the network that the decision allows to be read."""
        rule = self._spec.rule
        return tuple(
            name
            for name in self._spec.given.variables
            if name not in rule.variables and name not in rule.unknowable
        )

    @property
    def may_hide(self) -> tuple[str, ...]:
        """Those that it allows to be hidden."""
        return tuple(name for name in self.may_read if name not in self._spec.rule.required)

    def evaluate(
        self,
        readings: Any,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Result:
        """The SDP of each reading."""
        reader = self._reader(readings, likelihoods, log_likelihoods, errors, in_groups=True)
        return evaluate(self._engine, reader, progress)

    def evaluate_codes(
        self,
        codes: Any,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Result:
        """As `evaluate`, from an integer array (rows, `observed`) of state positions, -1 for unobserved.

        Under `device="cuda"` it may be a CuPy, PyTorch or JAX array on the GPU.
        """
        found = self._from_codes(codes, errors, progress, likelihoods, log_likelihoods)
        if isinstance(found, Result):
            return found
        on_host = {name: column.get() for name, column in found.items()}
        return to_result(self._spec, self._schema.code_columns(), warn_of_rows(on_host))

    def evaluate_on_device(
        self,
        codes: Any,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> DeviceResult:
        """As `evaluate_codes` under `device="cuda"`, but the numeric fields stay on the GPU, as CuPy arrays."""
        from tensorsdp.backends.cuda.device import on_gpu
        from tensorsdp.tasks.on_device import device_result, uploaded

        if self._spec.options.device != "cuda":
            raise DeviceError("evaluate_on_device needs a query that was compiled with device='cuda'")
        found = self._from_codes(codes, errors, progress, likelihoods, log_likelihoods)
        with on_gpu(own_stream=False):
            if isinstance(found, Result):
                return device_result(self._spec, uploaded(found))
            result = device_result(self._spec, found)
            if not result.ok.all():
                warn_of_rows({"log_evidence": result.log_evidence.get()})
            return result

    def encode(self, readings: Any, *, errors: Errors = "raise", progress: Progress = False) -> Ints:
        """The array that `evaluate_codes` takes. Under `errors="mark"` a bad cell is -2, which that marks in turn.

        A cell that a learned network never saw is always -2.
        """
        observed = self._schema.code_columns()
        reader = self._reader(readings, None, None, errors)
        most = max((len(self._spec.network.states(name)) for name in observed), default=1)
        codes = np.empty((len(observed), reader.rows), np.min_scalar_type(-most))
        with working(self._spec, reader.rows, progress) as workers:
            for some in spans(reader.rows, tuning.CHUNK_ROWS):
                codes[:, some] = reader.codes(some)
                workers.advance(some.stop - some.start)
        reader.finish()
        return codes.T

    def explain(self, *, observed: Iterable[str] | None = None) -> Explanation:
        """The plan for these columns: by default those of `compile`, or else the sensors."""
        spec = self._spec
        columns = self._spec.observed
        if observed is not None:
            columns = spec.check_observed(observed)
        return explain(spec, tuple(each.name for each in spec.sensors) if columns is None else columns)

    def reasons(
        self,
        readings: Any,
        *,
        level: float | Mapping[Any, float] = USUAL_LEVEL,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Reasons:
        """For each row, a few findings that are enough for its decision, and a few changes that would overturn it.

        Some findings are enough if, with the row's others drawn afresh from the network, the decision comes out the
        same with probability `level` or more. That is one number, or `{decision: level}`.
        """
        return reasons(
            self._engine, self._reader(readings, likelihoods, log_likelihoods, errors), level, progress
        )

    def why(
        self,
        reading: Any,
        *,
        top: int = 5,
        level: float | Mapping[Any, float] = USUAL_LEVEL,
        table_entries: bool = True,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Why:
        """What the decision on one reading rests on, with `top` lines in each table. Print it.

        `level` is as for `reasons`. `table_entries=False` leaves out the part that `sensitivity` gives.
        """
        top = check_whole("top", top, 1)
        return why(
            self._engine, self._reader(reading, likelihoods, log_likelihoods), top, bool(table_entries), level
        )

    def joint(
        self, reading: Any, *, likelihoods: Likelihoods = None, log_likelihoods: Likelihoods = None
    ) -> Joint:
        """The tables Pr(H, d, s) and Pr(H, s) of one reading."""
        return joint(self._engine, self._reader(reading, likelihoods, log_likelihoods))

    def einsum(
        self,
        readings: Any,
        *,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
        errors: Errors = "raise",
    ) -> Einsum:
        """The expression and the operands of Pr(class, h, s), to run or to differentiate in any array library."""
        return einsum(self._spec, self._reader(readings, likelihoods, log_likelihoods, errors))

    def mechanisms(
        self,
        reading: Any,
        *,
        top: int = 20,
        flipping: bool = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Mechanisms:
        """The `top` likeliest scenarios h of one reading; with `flipping`, of those that change the decision."""
        top = check_whole("top", top, 1)
        return mechanisms(
            self._engine, self._reader(reading, likelihoods, log_likelihoods), top, bool(flipping)
        )

    def sensor_health(
        self,
        readings: Any,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> SensorHealth:
        """The posterior of each sensor's mechanisms."""
        reader = self._reader(readings, likelihoods, log_likelihoods, errors)
        return sensor_health(self._engine, reader, progress)

    def posteriors(
        self,
        readings: Any,
        variables: Iterable[str] | None = None,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> dict[str, Floats]:
        """`{variable: array (rows, states)}`: Pr(variable | reading), for these variables or for all."""
        reader = self._reader(readings, likelihoods, log_likelihoods, errors)
        return posteriors(self._engine, reader, variables, progress)

    def sdp_curve(
        self,
        readings: Any,
        thresholds: ArrayLike,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Floats:
        """The SDP at each threshold, `(rows, thresholds)`. The decision is made anew at each."""
        reader = self._reader(readings, likelihoods, log_likelihoods, errors)
        return sdp_curve(self._engine, reader, thresholds, progress)

    def stable_thresholds(
        self,
        readings: Any,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Floats:
        """`(rows, 2)`: the range (low, high] of thresholds over which the decision and the SDP stay as they are."""
        reader = self._reader(readings, likelihoods, log_likelihoods, errors)
        return stable_thresholds(self._engine, reader, progress)

    def expected_sdp(
        self,
        readings: Any,
        candidates: Iterable[str | Sequence[str]],
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Floats:
        """`(rows, candidates)`: the SDP to expect once a variable of H, or a tuple of them, is observed."""
        reader = self._reader(readings, likelihoods, log_likelihoods, errors)
        return expected_sdp(self._engine, reader, candidates, progress)

    def select_observations(
        self,
        reading: Any,
        costs: Mapping[str, float],
        budget: float,
        *,
        rethreshold: bool = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Selection:
        """The unread subset of `costs`' keys, within the budget, with the best expected SDP. It may be empty.

        With `rethreshold`, it also chooses the threshold to use once only that subset is observed.
        """
        limits = check_costs(self._spec, costs), check_budget(budget)
        if not all(isinstance(name, str) for name in costs):
            raise QueryError("select_observations takes no panels; compare those with expected_sdp")
        reader = self._reader(reading, likelihoods, log_likelihoods)
        return select(self._engine, reader, *limits, bool(rethreshold))

    def rank_observations(
        self,
        readings: Any,
        candidates: Iterable[str | tuple[str, ...]] | None = None,
        *,
        costs: Mapping[Any, float] | None = None,
        by: str | None = None,
        expected_sdp: bool = True,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Ranking:
        """What observing each candidate would bring in each row, and which brings the most for its cost.

        Args:
            candidates: variables of H. By default the keys of `costs`, or else all of H.
            costs: 1 where none is given. A key may be a panel: a tuple of variables that one test reveals.
            by: the gain that counts: "information" (the default), "flip_probability", "expected_sdp", or
                "value" (the default with utilities).
            expected_sdp: False leaves it out. All else is exact, and takes a few inferences a row.

        Under a promise, the costs and `by` are the promise's.
        """
        checked = check_candidates(self._spec, candidates, costs, by)
        reader = self._reader(
            readings, likelihoods, log_likelihoods, errors, checked.variables, in_groups=True
        )
        return rank_observations(self._engine, reader, checked, bool(expected_sdp), progress)

    def next(
        self,
        readings: Any,
        costs: Mapping[Any, float] | None = None,
        *,
        by: str | None = None,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Advice:
        """The test that each row should take now, until it is stable at `min_sdp`.

        Add each result to its row, and ask again. A cell "unavailable" says that a test was tried in vain.
        `costs` and `by` are as for `replay`.
        """
        require_levels(self._spec, "next")
        tests = check_tests(self._spec, costs, by)
        reader = self._open.live_rows(readings, tests, errors, (likelihoods, log_likelihoods))
        return advise(self._engine, reader, Policy(tests), progress)

    def replay(
        self,
        cases: Any,
        costs: Mapping[Any, float] | None = None,
        *,
        by: str | None = None,
        budget: float | None = None,
        groups: str | None = None,
        partial: bool = False,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Replay:
        """What stopping at `min_sdp` would have cost and missed on past cases.

        The tests are a promise's, or the keys of `costs`, or else `hidden`. Each case starts with them covered. While
        it is not stable, the best test that it holds and that the budget allows is uncovered. The summary has a line
        for each value of the column `groups`.

        A single level that no case needs a test for is refused. If the cases are only a part of yours, pass
        `partial=True`, add up the parts' summaries, and `check()` the sum.
        """
        require_levels(self._spec, "replay")
        policy = Policy(
            check_tests(self._spec, costs, by), budget=check_budget(np.inf if budget is None else budget)
        )
        reader = self._open.past_cases(cases, policy.tests, errors, (likelihoods, log_likelihoods))
        found = replay(self._engine, reader, policy, groups, progress)
        if not partial:
            found.summary().check()
        return found

    def check(
        self,
        cases: Any,
        *,
        groups: str | None = None,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> ReplaySummary:
        """Whether the promise still holds, from later cases that had all their tests: a summary with a `verdict`."""
        promise = require_promise(self._spec)
        policy = Policy(check_tests(self._spec, None, None))
        reader = self._open.past_cases(cases, policy.tests, errors, (likelihoods, log_likelihoods))
        return checked(self._spec, promise, reader, replay(self._engine, reader, policy, groups, progress))

    def calibrate(
        self,
        cases: Any,
        costs: Mapping[Any, float] | None = None,
        *,
        miss: float | Mapping[Any, float] | None = None,
        confidence: float | None = None,
        by: str | None = None,
        gaps: str | None = None,
        known: Iterable[str] | None = None,
        groups: str | None = None,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Calibration:
        """Set `min_sdp` from real cases, so that its promise holds even if the network is wrong.

        Args:
            cases: ones that the network was not learned from. They need no labels.
            costs: as for `replay`, and so is `by`. The promise is for testing with these, and keeps them.
            miss: the largest share that may stop on another decision, among the cases with each full decision.
                It is one number, or `{decision: share}`. By default 0.05.
            confidence: the probability, over the cases given, that every share holds for future cases. By default 0.9.
            gaps: what it means that a case lacks a test. "unavailable": future cases will lack it as often.
                "drop": it was left out by chance, so only complete cases count.
            known: columns that are truly known before any test, although they tell which tests a case has.
            groups: a column that is known at the start. The promise then holds within each of its values.

        If this query has a promise, what is not given is as in that.
        """
        plain, tests = self._to_calibrate(costs, by)
        wish = Wish.of(self._spec, miss, confidence, gaps, known)
        if groups is None and self._spec.promise is not None:
            groups = self._spec.promise.groups
        reader = plain._open.past_cases(cases, tests, errors, (likelihoods, log_likelihoods))
        if groups is not None:
            reader.groups = Groups.found_in(self._spec, reader.readings, groups)
        spec, min_sdp, found, notes = calibrated(plain._spec, reader, tests, wish, progress)
        return Calibration(min_sdp, Query(spec), found, notes)

    def chart(
        self,
        cases: Any,
        costs: Mapping[Any, float] | None = None,
        *,
        miss: float | Mapping[Any, float] | None = None,
        confidence: float | None = None,
        gaps: str | None = None,
        known: Iterable[str] | None = None,
        steps: int = 200,
        errors: Errors = "raise",
        progress: Progress = False,
    ) -> Chart:
        """A flow chart of at most so many `steps`, which needs no Python, and makes the promise of `calibrate`.

        The other arguments are as for `calibrate`.
        """
        from tensorsdp.charts.chart import chart_for

        if self._spec.options.device != "cpu":
            raise DeviceError("a chart is made only on the CPU", USE_CPU)
        if self._spec.is_grouped:
            raise QueryError(
                "this rule's promise is by group, which a chart cannot make. For one over all cases, make the chart "
                "from replace(min_sdp=None)"
            )
        plain, tests = self._to_calibrate(costs, None)
        wish = Wish.of(self._spec, miss, confidence, gaps, known)
        reader = plain._open.past_cases(cases, tests, errors)
        return chart_for(plain._spec, reader, tests, wish, check_whole("steps", steps, 1), progress)

    def influence(
        self,
        readings: Any,
        *,
        errors: Errors = "raise",
        progress: Progress = False,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Influence:
        """The probability and the decision of each row, with each one of its readings left out."""
        reader = self._reader(readings, likelihoods, log_likelihoods, errors)
        return influence(self._engine, reader, progress)

    def sensitivity(
        self,
        reading: Any,
        *,
        top: int | None = 20,
        likelihoods: Likelihoods = None,
        log_likelihoods: Likelihoods = None,
    ) -> Sensitivity:
        """The `top` table entries whose change would overturn a threshold decision soonest; None for all."""
        top = None if top is None else check_whole("top", top, 1)
        return sensitivity(self._engine, self._reader(reading, likelihoods, log_likelihoods), top)

    def over_time(
        self,
        lasts: Mapping[str, Any] | None = None,
        *,
        transitions: Mapping[str, Any] | None = None,
        time: str | tuple[str, str] | None = None,
        unit: str | None = None,
        step: Any = None,
        time_format: str | None = None,
        time_zone: str | None = None,
    ) -> Tracker:
        """A `Tracker`, which carries a belief from each row to the next row of the same unit.

        Args:
            lasts: `{root, health variable or glob: duration}`. Over a gap, it keeps its state with probability
                exp(−gap / duration), and is otherwise drawn afresh. A duration is seconds, a `timedelta`, text
                such as "90s", "15min", "6h" or "2d", or infinity. Without `time` it counts rows.
            transitions: `{variable: (parents, table)}`, which replaces its table from a unit's second row on. A
                parent `previous("X")` is X one row earlier.
            time: the column of timestamps, dates or numbers of seconds; or those of a date and a time of day.
            unit: the column that says which bed or machine a row is from.
            step: the duration of one transition, so that a longer gap is several.
            time_format: what times that are numbers count, such as "ms" or "days"; or a `strptime` pattern.
            time_zone: that of the times that have none, such as "Europe/Oslo".
        """
        from tensorsdp.tasks.tracking.tracker import Tracker

        if self._spec.is_grouped:
            raise QueryError(
                "a tracker cannot take levels by group; give it one min_sdp, with replace(min_sdp=...)"
            )
        timing = check_timing(self._spec, lasts, transitions, time, unit, step, time_format, time_zone)
        return Tracker(dataclasses.replace(self._spec, promise=None), self._schema, timing)

    def _to_calibrate(self, costs: Any, by: Any) -> tuple[Query, Candidates]:
        """This query with no levels and no promise; and the tests, which are by default those of any promise."""
        if (promise := self._spec.promise) is not None:
            costs = promise.costs if costs is None else costs
            by = promise.by if by is None else by
        plain = Query(self._spec.with_levels(None))
        return plain, check_tests(plain._spec, costs, by)

    def _from_codes(
        self,
        codes: Any,
        errors: Errors,
        progress: Progress,
        likelihoods: Likelihoods,
        log_likelihoods: Likelihoods,
    ) -> Result | dict[str, Any]:
        """A result; or, where the codes are on the GPU and can stay there, its columns as CuPy arrays."""
        if _is_on_gpu(codes):
            from tensorsdp.backends.cuda.device import on_gpu
            from tensorsdp.tasks.on_device import as_cupy, evaluate_in_place

            if self._spec.options.device != "cuda":
                raise DeviceError(
                    "the codes are on a GPU; compile with device='cuda', or copy them to the host"
                )
            with on_gpu(own_stream=False):  # The caller's stream may still be writing them.
                codes = as_cupy(codes)
                plain = likelihoods is None and log_likelihoods is None and errors == "raise"
                if plain and (columns := evaluate_in_place(self._engine, self._schema, codes, progress)):
                    return columns
                codes = codes.get()
        reader = EvidenceReader(
            self._spec,
            open_codes(codes, self._schema, errors),
            errors == "raise",
            likelihoods,
            log_likelihoods,
        )
        return evaluate(self._engine, reader, progress)

    def __reduce__(self) -> tuple[Any, ...]:
        return Query, (self._spec,)

    def __repr__(self) -> str:
        spec = self._spec
        about = listing(spec.rule.variables) if spec.rule.variables else spec.rule.description
        return (
            f"<Query on {about}: {len(spec.hidden)} hidden, "
            f"{len(spec.sensors)} sensors, method {spec.options.method!r}>"
        )

    def _repr_html_(self) -> str:
        promise = self._spec.promise.sentences() if self._spec.promise else []
        return as_html(
            [*promise, *in_words(self._spec), Grid(["option", "value"], list(options_of(self._spec).items()))]
        )


# The other packages of tensorsdp get at a query through these functions, which are not public.


def spec_of(query: Query | Tracker) -> QuerySpec:
    return query._spec


def schema_of(query: Query | Tracker) -> Schema:
    return query._schema


def prepare(
    query: Query, reading: Any, likelihoods: Likelihoods, log_likelihoods: Likelihoods
) -> tuple[Engine, EvidenceReader]:
    """What the functions of `tasks` take."""
    return query._engine, query._reader(reading, likelihoods, log_likelihoods)


def _is_as_before(value: Any, before: Any) -> bool:
    """Only a plain value is compared. Two models may look alike and yet differ."""
    return value is before or (
        isinstance(value, str | int | float) and type(value) is type(before) and value == before
    )


def _is_on_gpu(codes: Any) -> bool:
    foreign = not isinstance(codes, np.ndarray) and hasattr(codes, "__dlpack_device__")
    return foreign and codes.__dlpack_device__()[0] in _DLPACK_CUDA
