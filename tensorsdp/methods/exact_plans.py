"""The exact plan for any rows of a pattern. Every route is built from such plans."""

from collections.abc import Callable
from typing import TypeVar

from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.errors import TooLargeError
from tensorsdp.methods.candidates.sweeps import ExpectedSdp, SweepsPlan
from tensorsdp.methods.combined import Refusal, Retried
from tensorsdp.methods.dense import DensePlan
from tensorsdp.methods.effort import Effort
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.outputs import OutputsPlan, OutputsTask
from tensorsdp.methods.protocols import MAY_BE_SAMPLED, Plan, Request, ScenarioTask, Task
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.graphs import EvidencePattern

Made = TypeVar("Made")


def batch_plan(request: Request) -> Plan:
    """The exact plan for any rows of the request's pattern, or its refusal."""
    task = request.task

    def make() -> Plan:
        if isinstance(task, OutputsTask):
            return OutputsPlan(request, task)
        if isinstance(task, ExpectedSdp):
            return SweepsPlan(on_trial(request), task)
        if task.method == "dense":
            return DensePlan(request, task)
        assert isinstance(task, ScenarioTask)
        return ExactPlan(on_trial(request), task)

    return request.cache.get((task, request.pattern, request.effort), lambda: attempt(request, make))


def helper_plan(request: Request, task: Task, pattern: EvidencePattern, effort: Effort) -> Plan:
    """An exact plan for another plan to use. It sees to its own underflow."""
    plain = request._replace(task=task, pattern=pattern, effort=effort._replace(arithmetic=Arithmetic.PLAIN))
    plan = batch_plan(plain)
    if isinstance(plan, Refusal):
        return plan
    extended = plain.with_effort(arithmetic=Arithmetic.EXTENDED, reach=0)
    return Retried(plan, last_resort(extended, batch_plan(extended)))


def attempt(request: Request, make: Callable[[], Made]) -> Made | Refusal:
    """Here a plan that is past the limits becomes a value."""
    try:
        return make()
    except TooLargeError as error:
        return Refusal(request, error)


def last_resort(request: Request, plan: Plan) -> Plan:
    """A refusal that is going to be run can still answer impossible rows."""
    if not isinstance(plan, Refusal):
        return plan
    support = batch_plan(request._replace(task=Inference()).with_effort(arithmetic=Arithmetic.SUPPORT))
    return Refusal(request, plan.error, None if isinstance(support, Refusal) else support)


def on_trial(request: Request) -> Request:
    """Where draws could take over, an exact plan is held to `trial_work`, or it might run for hours."""
    options = request.spec.options
    if request.task.method not in MAY_BE_SAMPLED or options.trial_work == options.max_work:
        return request
    return request._replace(spec=request.spec.with_options(max_work=options.trial_work))
