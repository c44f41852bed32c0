"""The one place where plans are chosen. Read `choose` first: the functions below it are its steps, in order.

The more that is known about some rows, the cheaper their plan can be, but each plan takes time to make. So the
plan that serves most rows is tried first, and narrower ones only as far as they pay.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Bools, Floats, Ints
from tensorsdp.contraction.evidence import Evidence, grouped
from tensorsdp.contraction.planning.search import QUICK
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.cache import PlanCache
from tensorsdp.methods.candidates.estimates import SampledCandidates, SampledTrimming, with_candidates
from tensorsdp.methods.candidates.outcomes import OutcomesPlan, cost_of_outcomes, outcomes_of
from tensorsdp.methods.candidates.sweeps import ExpectedSdp, SweepsPlan
from tensorsdp.methods.certified import CertifiedPlan
from tensorsdp.methods.combined import Refusal, Retried, WithVariance
from tensorsdp.methods.dense import DensePlan
from tensorsdp.methods.effort import Effort
from tensorsdp.methods.enumeration import EnumerationPlan
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.exact_row.plan import ExactRowPlan
from tensorsdp.methods.marginals import Classes, ScoredClasses
from tensorsdp.methods.outputs import OutputsPlan, OutputsTask
from tensorsdp.methods.own_rules.completions import (
    MOST_LISTED,
    DrawnOutcomes,
    ListedOutcomes,
    ways_to_complete,
    with_inputs,
)
from tensorsdp.methods.own_rules.totals import Totals, TotalsPlan
from tensorsdp.methods.pooling import PooledPlan, pooled_rows
from tensorsdp.methods.protocols import Choice, Method, Plan, Request, ScenarioTask, Task, estimate_instead
from tensorsdp.methods.reach import cost_alone, out_of_reach
from tensorsdp.methods.same_decision import Inference, SameDecision, Scoring
from tensorsdp.methods.sampling.listed import ListedPlan
from tensorsdp.methods.sampling.plan import SampledPlan, usual_draws
from tensorsdp.methods.sampling.sampler import Sampler, kinds_of_rows, open_states, whole_network
from tensorsdp.methods.sampling.sdp import SampledSdp, tells_classes
from tensorsdp.methods.separate import SeparateMarginals, SeparatePlan
from tensorsdp.model.graphs import EvidencePattern
from tensorsdp.model.rules.own import NO_DECISION, OwnRule
from tensorsdp.model.rules.score import LONGEST_RANGE

Made = TypeVar("Made")

_MAY_BE_SAMPLED = ("auto", "cheapest", "verdict", "sampled")


def choose(request: Request, evidence: Evidence, share: float = 1) -> Iterator[Choice]:
    """A plan for each of some distinct rows. Each plan is made only when it is asked for, as there may be many.

    1. One plan for any rows of these columns, if it is so cheap that sorting the rows would not pay.
    2. One plan for rows that leave equally many tests of one kind open.
    3. Draws, for the rows on which the exact plans are not worth trying.
    4. An inference for each scenario, for rows that leave only a small part of a large H open.
    5. One plan for the rows at hand; or one for each pattern of blanks; or one for each row.

    A row leaves the exact plans only in step 3 or alone in step 5. Both go by that row alone, except that a call
    spends only so much on exact rows that are dearer than their draws. These rows are this `share` of their call.
    The user's own rule has steps of its own.
    """
    if _is_for_own_rule(request):
        yield from _for_own_rule(request, evidence)
        return
    left = np.arange(evidence.rows)
    if (plan := shared_plan(request)) is not None:
        yield Choice(left, plan)
        return
    budget = tuning.EXACT_JOB * share if _weighs_the_job(request) else math.inf
    for step in (
        partial(_in_pools, budget=budget),
        partial(_by_draws, budget=budget),
        _by_listing,
        _by_blanks,
    ):
        untaken = np.ones(len(left), bool)
        for choice in step(request, evidence):
            untaken[choice.rows] = False
            yield choice._replace(rows=left[choice.rows])
        if not untaken.any():
            return
        left = left[untaken]
        evidence = evidence.take(untaken)


def shared_plan(request: Request) -> Plan | None:
    """Step 1. It needs no rows, so a call can ask for it before it reads them."""

    def make() -> Plan | None:
        if _is_for_own_rule(request):
            return None
        if request.task.plans_for != "whatever pays":
            return batch_plan(request) if request.task.plans_for == "any rows" else None
        if not _tries_batch(request):
            return None
        ceiling = max(tuning.CHEAP_ROW, tuning.QUICK_CALL / request.effort.call_rows)
        plan = batch_plan(_with(request, ceiling=ceiling))
        return plan if plan.operations <= ceiling and not plan.skips_variance else None

    return request.cache.get(("shared", request.task, request.pattern, request.effort), make)


def plan_for_a_search(request: Request) -> Plan | None:
    """For a procedure that will ask about many small sets of rows, each with blanks of its own."""
    if _is_for_own_rule(request):
        return None
    plan = batch_plan(request)
    return None if isinstance(plan, Refusal) else plan


def _in_pools(request: Request, evidence: Evidence, budget: float) -> Iterator[Choice]:
    """Step 2."""
    if not request.task.merges or request.task.method == "dense" or not _tries_batch(request):
        return
    choices = []
    log_cells = _log_cells(request, evidence)
    for group in sorted(pooled_rows(request, evidence), key=lambda group: log_cells[group.rows].max()):
        effort = request.effort.for_rows(len(group.rows))._replace(ceiling=tuning.PLANNING)
        plan = batch_plan(request._replace(pattern=group.pattern, effort=effort))
        if plan.operations > tuning.PLANNING:  # The larger groups would only waste a plan each.
            break
        if group.alike or not plan.skips_variance:
            choices.append(Choice(group.rows, PooledPlan(plan, group.columns)))
    costs = np.zeros(evidence.rows)
    for rows, plan, _ in choices:
        costs[rows] = plan.operations
    is_too_dear = _past_the_budget(request, evidence, costs, budget)
    yield from (each for each in choices if not is_too_dear[each.rows].any())


def _by_draws(request: Request, evidence: Evidence, budget: float) -> Iterator[Choice]:
    """Step 3."""
    method = _method(request)
    rule = request.spec.rule
    if method not in _MAY_BE_SAMPLED:
        return
    candidates = np.arange(evidence.rows)
    why = list[str]()
    if method == "auto":
        is_drawn = out_of_reach(request, evidence, request.spec.options.trial_work)
        if budget < math.inf and not is_drawn.all():
            others = evidence.take(~is_drawn)
            is_drawn[~is_drawn] = _past_the_budget(
                request, others, _exact_costs(request, others, budget), budget
            )
        candidates = np.flatnonzero(is_drawn)
        why.append("the exact SDP is past the limit on work")
    for group, pattern in kinds_of_rows(request, evidence.take(candidates)) if len(candidates) else ():
        of_kind = request._replace(pattern=pattern)
        rows = candidates[group]
        if isinstance(sampler := _sampler(of_kind), Refusal):
            continue
        cells = sampler.open_cells(evidence.take(rows))
        few = cells <= tuning.LISTED_CELLS
        if method == "verdict" and few.any():
            listed = _listed(of_kind, sampler, evidence.take(rows[few]))
            if not isinstance(listed, Refusal):
                yield Choice(rows[few], listed)
                rows = rows[~few]
        if method == "cheapest":
            rows = rows[~few & (cost_alone(cells, rule) > sampler.each * usual_draws(request))]
        if len(rows) and not isinstance(plan := _sampled(of_kind, evidence.take(rows)), Refusal):
            yield Choice(rows, plan, tuple(why))


def _by_listing(request: Request, evidence: Evidence) -> Iterator[Choice]:
    """Step 4. It saves making a plan for each row, where every row leaves a few other variables open."""
    spec = request.spec
    task = request.task
    if not (
        isinstance(task, SameDecision) and task.merges and task.method != "dense" and _tries_batch(request)
    ):
        return
    general = request._replace(pattern=request.pattern.widest())
    patterns = evidence.patterns()
    sizes = [len(spec.network.states(name)) for name in spec.hidden] + [
        each.mechanisms for each in spec.sensors
    ]
    if math.prod(sizes) < tuning.WORTH_LISTING or (each := _listed_cell(request)) == math.inf:
        return
    log_cells = _log_cells(request, evidence)
    most = np.minimum(tuning.PLANNING / np.bincount(patterns)[patterns], spec.options.max_work) / each
    rows = np.flatnonzero(log_cells <= np.log(most))
    if len(rows) and not isinstance(sampler := _sampler(general), Refusal):
        listed = _listed(general, sampler, evidence.take(rows))
        if not isinstance(listed, Refusal):
            yield Choice(rows, listed)


def _by_blanks(request: Request, evidence: Evidence) -> Iterator[Choice]:
    """Step 5. A group of rows with the same blanks shares one plan with the others, unless its own pays."""
    task = request.task
    patterns = evidence.patterns()
    together = None
    sharing = np.zeros(evidence.rows, bool)
    if patterns.max() > 0 and task.plans_for != "one pattern" and _tries_batch(request):
        together = _together(request, evidence)
        sharing = np.bincount(patterns)[patterns] * together.probe(evidence) <= tuning.PLANNING
    to_check = np.flatnonzero(~sharing | (together is not None and together.skips_variance))
    for rows in grouped(to_check, patterns[to_check]):
        alike = evidence.take(rows)
        own = request._replace(
            pattern=request.pattern.fitted(alike), effort=request.effort.for_rows(len(rows))
        )
        is_owed_variance = (
            sharing[rows[0]] and isinstance(task, ScenarioTask) and not task.needs(own).skips_variance
        )
        if is_owed_variance or not sharing[rows[0]]:
            sharing[rows] = False
            yield from _for_one_pattern(own, alike, rows)
    if together is not None and sharing.any():
        yield Choice(np.flatnonzero(sharing), together)


def _for_one_pattern(request: Request, evidence: Evidence, rows: Ints) -> Iterator[Choice]:
    ways = _row_plans(request)
    if not ways:
        yield Choice(rows, _last_resort(request, batch_plan(_with(request, reach=tuning.FAR_REACH))))
        return
    # For a lone row, a long search is left to its own plan, which can look at the row's numbers.
    if _tries_batch(request) and (
        evidence.rows > 1 or batch_plan(_with(request, search=QUICK)).operations <= tuning.PLANNING
    ):
        plan = batch_plan(request)
        if plan.memory <= max(request.spec.options.working_memory, tuning.WORTH_SLICING):
            # The first row shows whether merging scenarios pays on this network.
            beyond_planning = plan.probe(evidence) - tuning.PLANNING
            if (
                beyond_planning <= 0
                or beyond_planning <= ways[0](request, evidence.take(slice(1))).operations
            ):
                yield Choice(rows, plan)
                return
    for at in range(evidence.rows):
        refusals = []
        for way in ways:
            if not isinstance(plan := way(request, evidence.take(slice(at, at + 1))), Refusal):
                break
            refusals.append(plan.error.args[0])
        yield Choice(rows[at : at + 1], _last_resort(request, plan), tuple(refusals[: ways.index(way)]))


# Weighing a whole call.


def _weighs_the_job(request: Request) -> bool:
    """A verdict is left out: it is already had in the cheapest way, and must not depend on other rows."""
    is_verdict = isinstance(request.task, SameDecision) and request.spec.levels is not None
    return request.task.method == "auto" and not is_verdict and request.spec.options.device == "cpu"


def _past_the_budget(request: Request, evidence: Evidence, costs: Floats, budget: float) -> Bools:
    """The rows whose exact `costs` are above those of their draws, if together they are above the budget."""
    is_dear = np.zeros(evidence.rows, bool)
    for rows, pattern in kinds_of_rows(request, evidence) if costs.sum() > budget else ():
        of_kind = request._replace(pattern=pattern)
        if isinstance(sampler := _sampler(of_kind), Refusal):
            continue
        drawn = sampler.forward + sampler.each * usual_draws(request)
        if not sampler.serves_any_row and (costs[rows] > drawn).any():
            # In an expensive network, most of a draw's cost is in deciding on it, which only its plan can tell.
            drawn = _sampled(of_kind, evidence.take(rows)).operations
        has_many_cells = sampler.open_cells(evidence.take(rows)) > usual_draws(request)
        is_dear[rows] = (costs[rows] > drawn) & has_many_cells
    return is_dear & (costs[is_dear].sum() > budget)


def _exact_costs(request: Request, evidence: Evidence, budget: float) -> Floats:
    """About what steps 4 and 5 would spend on each row. The estimate is refined only while it is above the budget."""
    spec = request.spec
    patterns = evidence.patterns()
    most = min(spec.options.trial_work, tuning.EXACT_JOB / 10) + tuning.ROW_PLANNING
    costs = np.full(evidence.rows, most)
    if costs.sum() > budget and request.task.plans_for != "one pattern":
        costs = np.minimum(costs, _together(request, evidence, only_to_weigh=True).probe(evidence))
    log_cells = _log_cells(request, evidence)
    if costs.sum() > budget and isinstance(request.task, SameDecision):
        costs = np.minimum(costs, np.exp(log_cells.clip(max=200)) * _listed_cell(request))
    planning = tuning.PLANNING / np.bincount(patterns)[patterns]
    if costs.sum() > budget and np.minimum(costs, planning).sum() <= budget:
        # The plan of a row of middling size stands for those of the others.
        at = np.argsort(log_cells, kind="stable")[[len(log_cells) // 2]]
        row = evidence.take(at)
        own = request._replace(pattern=request.pattern.fitted(row), effort=request.effort.for_rows(1))
        ((_, plan, _),) = _for_one_pattern(own, row, at)
        if plan.method != "exact":
            return costs
        # A plan is searched for about as long as it will run.
        planning = planning + tuning.ROW_PLANNING * (
            isinstance(plan, ExactRowPlan) or plan.operations > tuning.PLANNING
        )
        costs = np.minimum(
            costs, planning + plan.operations * np.exp((log_cells - log_cells[at]).clip(-50, 50))
        )
    return costs


def _together(request: Request, evidence: Evidence, only_to_weigh: bool = False) -> Plan:
    """One exact plan for the rows at hand. One that may never run is not worth the longest search."""
    effort = request.effort.for_rows(evidence.rows)._replace(ceiling=tuning.PLANNING)
    effort = effort._replace(call_rows=1) if only_to_weigh else effort
    return batch_plan(request._replace(pattern=request.pattern.fitted(evidence), effort=effort))


def _log_cells(request: Request, evidence: Evidence) -> Floats:
    """The logarithm of each row's number of scenarios."""
    return np.log(open_states(request.spec, request.pattern.observed, evidence, request.spec.all_hidden)).sum(
        axis=0
    )


def _listed_cell(request: Request) -> float:
    """The operations for one scenario in step 4."""
    coverage = whole_network(request)
    return tuning.DRAWN_VARIABLE * len(coverage.variables) + 2 * coverage.work if coverage else math.inf


# The plans for a score or a predictor.


def _is_for_own_rule(request: Request) -> bool:
    return bool(request.spec.rule.inputs) and request.task.decides


def _for_own_rule(request: Request, evidence: Evidence) -> Iterator[Choice]:
    """Whole points are summed exactly. Otherwise a row with few ways to be completed lists them, and the rest draw."""
    spec = request.spec
    rule = request.spec.rule
    pattern = request.pattern
    assert isinstance(rule, OwnRule)
    if (scopes := request.task.joint_with(spec, pattern)) is None:
        return rule.require_matrix(request.task.name)
    # The network is asked with no decision, and those plans are kept apart from the rule's.
    plain_spec, cache = request.cache.get(
        "no decision", lambda: (replace(spec, rule=NO_DECISION), PlanCache(spec.options.cache_memory / 2))
    )
    plain = request._replace(spec=plain_spec, cache=cache, task=Inference())
    effort = request.effort.for_share(evidence.rows)._replace(reach=tuning.FAR_REACH)
    inference = _helper(plain, Inference(), pattern, effort)
    left = np.arange(evidence.rows)
    if (
        rule.whole_points
        and spec.options.method != "sampled"
        and request.effort.arithmetic is Arithmetic.PLAIN
    ):
        totals = batch_plan(
            _with(plain._replace(task=Totals(rule, ((), *scopes)), effort=effort), compiled=False)
        )
        if not isinstance(totals, Refusal):
            yield Choice(left, TotalsPlan(request, inference, totals))
            return
    ways = ways_to_complete(request, evidence)
    most: float = 1 if spec.options.method == "sampled" else MOST_LISTED
    if isinstance(request.task, SameDecision) and spec.options.allows_intervals:
        most = min(most, request.task.most_asked)
    if (few := ways <= most).any():
        weigher = _helper(plain, Inference(), with_inputs(request), effort.for_share(ways[few].sum()))
        yield Choice(left[few], _attempt(request, lambda: ListedOutcomes(request, inference, weigher)))
    if len(left := left[~few]) and not spec.options.allows_intervals:
        cause = (
            f"{rule.description} is exact only where the open inputs are states with up to {MOST_LISTED:,} joint "
            f"states, or for whole points with a range of up to {LONGEST_RANGE:,}"
        )
        yield Choice(left, Refusal(request, TooLargeError(cause, *estimate_instead(spec))))
        return
    for group, kind in kinds_of_rows(plain, evidence.take(left)) if len(left) else ():
        sampler = _sampler(plain._replace(pattern=kind), rule.inputs)
        drawn = (
            sampler
            if isinstance(sampler, Refusal)
            else _attempt(request, partial(DrawnOutcomes, request, inference, sampler))
        )
        yield Choice(left[group], drawn)


# The plans for any rows of a pattern.


def batch_plan(request: Request) -> Plan:
    """The exact plan for any rows of the request's pattern, or its refusal."""
    task = request.task

    def make() -> Plan:
        if isinstance(task, OutputsTask):
            return OutputsPlan(request, task)
        if isinstance(task, ExpectedSdp):
            return SweepsPlan(_on_trial(request), task)
        if task.method == "dense":
            return DensePlan(request, task)
        assert isinstance(task, ScenarioTask)
        return ExactPlan(_on_trial(request), task)

    return request.cache.get((task, request.pattern, request.effort), lambda: _attempt(request, make))


def _tries_batch(request: Request) -> bool:
    if request.effort.singly and _row_plans(request):
        return False
    return _method(request) in ("exact", "auto", "cheapest", "dense")


def _method(request: Request) -> Method:
    """The task's method. But where one exact plan costs no more than draws would, a verdict is simply exact."""

    def for_verdict() -> Method:
        general = request._replace(pattern=request.pattern.widest(), effort=Effort())
        inference = batch_plan(_with(general._replace(task=Inference()), search=QUICK))
        ceiling = max(tuning.TYPICAL_DRAWS * inference.operations, tuning.ALWAYS_EXACT)
        is_cheap = ceiling < math.inf and batch_plan(_with(general, ceiling=ceiling)).operations <= ceiling
        return "auto" if is_cheap else "verdict"

    if request.task.method != "verdict":
        return request.task.method
    return request.cache.get(("verdict", request.task, request.pattern.widest()), for_verdict)


# The plans for one row.


def _row_plans(request: Request) -> list[Callable[[Request, Evidence], Plan]]:
    """The first of these that is not refused is used."""
    task = request.task
    method = request.task.method
    if method in ("enumerate", "certified", "sampled"):
        return [{"enumerate": _enumerated, "certified": _certified, "sampled": _sampled_row}[method]]
    ways: list[Callable[[Request, Evidence], Plan]] = []
    if isinstance(task, ExpectedSdp):
        ways.append(_by_candidates)
    elif task.merges and method != "dense":
        ways.append(_exact_row)
    if method in _MAY_BE_SAMPLED:
        can_certify = isinstance(task, SameDecision) and request.spec.rule.cutoff is not None
        ways += [_certified, _sampled_row] if can_certify else [_sampled_row]
    return ways


def _exact_row(request: Request, row: Evidence) -> Plan:
    """If merging and slicing do not bring the row within the limits, the batch plan is tried once more.

    Its estimates differ a little, and what a row would get among others it must also get alone.
    """
    plan = _attempt(request, lambda: ExactRowPlan(_on_trial(request), _row_inference(request), row))
    if isinstance(plan, Refusal):
        last = batch_plan(
            _with(request._replace(effort=request.effort.for_rows(1)), search=QUICK, reach=tuning.NEAR_REACH)
        )
        return plan if isinstance(last, Refusal) else last
    return plan


def _by_candidates(request: Request, row: Evidence) -> Plan:
    """For expected SDPs: the cheaper of sweeps with the candidates open, and an SDP for each outcome."""
    sweeps = batch_plan(_with(request, reach=tuning.NEAR_REACH))
    sdp = request._replace(task=SameDecision())
    whole = _attempt(sdp, lambda: ExactRowPlan(sdp, _row_inference(request), row))
    most = min(sweeps.operations, _on_trial(request).spec.options.max_work)
    if isinstance(whole, Refusal) or cost_of_outcomes(request, whole) >= most:
        return sweeps
    parts = []
    for pattern, outcomes in outcomes_of(request, row):
        own = sdp._replace(pattern=pattern, effort=request.effort.for_rows(outcomes.rows))
        parts.append((outcomes, list(choose(own, outcomes))))
    return OutcomesPlan(request, _row_inference(request), whole, parts)


def _enumerated(request: Request, row: Evidence) -> Plan:
    return _attempt(request, lambda: EnumerationPlan(request))


def _certified(request: Request, row: Evidence) -> Plan:
    return _with_variance(
        request, _attempt(request, lambda: CertifiedPlan(request, _row_inference(request), row)), row
    )


def _row_inference(request: Request) -> Plan:
    """One plan serves all rows, unless it is so expensive that this row's own is worth making."""
    effort = request.effort.for_rows(1)
    plan = _helper(request, Inference(), request.pattern.widest(), effort._replace(ceiling=tuning.PLANNING))
    if plan.operations <= tuning.PLANNING:
        return plan
    return _helper(request, Inference(), request.pattern, effort._replace(reach=tuning.FAR_REACH))


# The plans that draw.


def samplers(request: Request, evidence: Evidence) -> Iterator[tuple[Ints, Sampler]]:
    """For a procedure that makes draws of its own: groups of rows, each with a sampler that draws all of H."""
    for rows, pattern in kinds_of_rows(request, evidence):
        if isinstance(
            sampler := _sampler(request._replace(pattern=pattern), request.spec.all_hidden), Refusal
        ):
            raise TooLargeError(*sampler.error.args)
        yield rows, sampler


def _sampled_row(request: Request, row: Evidence) -> Plan:
    ((_, pattern),) = kinds_of_rows(request, row)
    return _sampled(request._replace(pattern=pattern), row)


def _sampled(request: Request, evidence: Evidence) -> Plan:
    """The plan for rows of one of the kinds that `kinds_of_rows` gives."""
    task = request.task
    rule = request.spec.rule
    if isinstance(sampler := _sampler(request), Refusal):
        return sampler
    effort = request.effort.for_share(evidence.rows * usual_draws(request))
    if (
        not sampler.serves_any_row
    ):  # The scorer's cost then limits the draws, so it must not depend on other rows.
        effort = Effort(tuning.TYPICAL_DRAWS, reach=tuning.FAR_REACH)
    inference = _inference(request, sampler, evidence)
    scorer = _helper(request, Scoring(least=task.least_weight(rule)), sampler.pattern, effort)
    for helper in (inference, scorer):
        if isinstance(helper, Refusal):
            return helper
    if isinstance(task, SameDecision):
        classes = None
        if not tells_classes(rule):
            classes = (
                _inference(request, sampler, evidence, Classes()),
                _helper(request, ScoredClasses(), sampler.pattern, effort),
            )
        plan = SampledSdp(request, inference, sampler, scorer, classes)
        if task.method == "verdict":
            return plan
        return _with_variance(request, _separate(request, inference, plan, evidence) or plan, evidence)
    if isinstance(task, ExpectedSdp):
        effort = request.effort.for_share(evidence.rows * 2 * len(task.candidates))._replace(
            reach=tuning.FAR_REACH
        )
        deciding = _helper(request, Inference(), with_candidates(request, sampler), effort)
        kind = SampledTrimming if task.rethreshold else SampledCandidates
        return _attempt(request, lambda: kind(request, inference, sampler, scorer, deciding))
    return SampledPlan(request, inference, sampler, scorer)


def _separate(request: Request, inference: Plan, drawn: SampledSdp, evidence: Evidence) -> Plan | None:
    """Where the decision separates the variables of H, a proof costs far less than the draws that it replaces."""
    if request.task.method != "auto" or request.spec.levels is not None:
        return None
    if (task := SeparateMarginals.of(request)) is None:
        return None
    marginals = _helper(request, task, request.pattern, request.effort.for_share(evidence.rows))
    if isinstance(marginals, Refusal):
        return None
    return SeparatePlan(request, inference, task, marginals, drawn)


def _listed(request: Request, sampler: Sampler, evidence: Evidence) -> Plan:
    effort = request.effort.for_share(sampler.open_cells(evidence).sum())
    if isinstance(classes := _helper(request, Classes(), sampler.cells_pattern, effort), Refusal):
        return classes
    return ListedPlan(request, _inference(request, sampler, evidence), sampler, classes)


def _sampler(request: Request, also: tuple[str, ...] = ()) -> Sampler | Refusal:
    if isinstance(request.task, ExpectedSdp):
        also = tuple(request.task.variables)
    sampler = request.cache.get(
        ("sampler", request.pattern, also), lambda: _attempt(request, lambda: Sampler(request, also))
    )
    return sampler if isinstance(sampler, Refusal) else sampler.serving(request)


def _inference(request: Request, sampler: Sampler, evidence: Evidence, task: Task | None = None) -> Plan:
    """In a cheap network one plan serves all calls. In another, it is fitted to what these rows read."""
    if sampler.serves_any_row:
        pattern = request.pattern
        effort = request.effort.for_share(evidence.rows)
    else:
        pattern = request.pattern.fitted(evidence)
        effort = request.effort.for_rows(evidence.rows)
    return _helper(request, task or Inference(), pattern, effort._replace(reach=tuning.FAR_REACH))


def _with_variance(request: Request, interval: Plan, evidence: Evidence) -> Plan:
    """An interval gets the exact variance if the user insists on it, or if it costs no more than the interval."""
    task = request.task
    assert isinstance(task, SameDecision)
    if isinstance(interval, Refusal) or not (task.variance and request.spec.rule.has_variance):
        return interval
    exact = request._replace(
        task=SameDecision(variance=True),
        pattern=request.pattern.fitted(evidence),
        effort=request.effort.for_rows(evidence.rows),
    )
    if task.variance is True:
        return WithVariance(request, interval, list(choose(exact, evidence)))
    budget = min(max(interval.operations, tuning.QUICK_CALL), tuning.CHEAP_VARIANCE)
    if exact.relevant_graph().cells > min(budget, tuning.ALWAYS_VARIANCE):
        return interval
    plan = batch_plan(_with(exact, ceiling=budget))
    return (
        WithVariance(request, interval, [Choice(np.arange(evidence.rows), plan)])
        if plan.operations <= budget
        else interval
    )


# What the steps share.


def _attempt(request: Request, make: Callable[[], Made]) -> Made | Refusal:
    """Here, and only here, a plan that is past the limits becomes a value."""
    try:
        return make()
    except TooLargeError as error:
        return Refusal(request, error)


def _helper(request: Request, task: Task, pattern: EvidencePattern, effort: Effort) -> Plan:
    """An exact plan for another plan to use. It sees to its own underflow."""
    plain = request._replace(task=task, pattern=pattern, effort=effort._replace(arithmetic=Arithmetic.PLAIN))
    if isinstance(plan := batch_plan(plain), Refusal):
        return plan
    extended = _with(plain, arithmetic=Arithmetic.EXTENDED, reach=0)
    return Retried(plan, _last_resort(extended, batch_plan(extended)))


def _last_resort(request: Request, plan: Plan) -> Plan:
    """A refusal that is going to be run can still answer impossible rows."""
    if not isinstance(plan, Refusal):
        return plan
    support = batch_plan(_with(request._replace(task=Inference()), arithmetic=Arithmetic.SUPPORT))
    return Refusal(request, plan.error, None if isinstance(support, Refusal) else support)


def _on_trial(request: Request) -> Request:
    """Where draws could take over, an exact plan is held to `trial_work`, or it might run for hours."""
    options = request.spec.options
    if request.task.method not in _MAY_BE_SAMPLED or options.trial_work == options.max_work:
        return request
    return request._replace(spec=request.spec.with_options(max_work=options.trial_work))


def _with(request: Request, **changes: Any) -> Request:
    return request._replace(effort=request.effort._replace(**changes))
