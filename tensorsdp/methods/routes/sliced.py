"""One table over H for all the rows that agree on everything outside H. Each row takes its slice of it."""

from collections.abc import Iterator

from tensorsdp import tuning
from tensorsdp.contraction.arrays import Ints
from tensorsdp.contraction.steps import Arithmetic
from tensorsdp.methods.combined import Refusal
from tensorsdp.methods.exact import ExactPlan
from tensorsdp.methods.exact_plans import attempt, batch_plan, helper_plan, on_trial
from tensorsdp.methods.protocols import Choice
from tensorsdp.methods.routes import prices
from tensorsdp.methods.routes.quotes import Order, Quote
from tensorsdp.methods.same_decision import Inference, SameDecision
from tensorsdp.methods.sliced import CELL_BYTES, SlicedPlan, WholeTable, without_h


def quote(order: Order) -> Quote | None:
    request = order.request
    spec = request.spec
    if (
        not isinstance(request.task, SameDecision)
        or not request.task.merges
        or request.task.method == "dense"
    ):
        return None
    if request.effort.arithmetic is not Arithmetic.PLAIN or not order.is_worth_a_search(tuning.SLICED_ROW):
        return None
    is_forced = request.effort.route == "sliced"
    may_read = request.fitted(order.evidence).pattern.may_read()
    sensors = {sensor.name for sensor in spec.sensors}
    sliced = tuple(name for name in spec.hidden if name in may_read and name not in sensors)
    shared, _ = without_h(order.evidence, sliced).distinct()
    if shared.rows * tuning.ROWS_A_TABLE > order.rows and not is_forced:
        return None
    task = WholeTable(sliced)
    for_tables = on_trial(request).fitted(shared)._replace(task=task)
    needs = attempt(request, lambda: task.needs(for_tables))
    if isinstance(needs, Refusal):
        return None
    classes = spec.rule.class_count
    cells = needs.graph.cells
    if CELL_BYTES * classes * cells > spec.options.working_memory:
        return None
    share = shared.rows / order.rows
    each = tuning.SLICED_ROW + tuning.SLICED_CELL * classes * prices.open_cells(request, order.evidence)
    if not order.is_worth_a_search(each + tuning.SLICED_CELL * classes * cells * share):
        return None
    table = batch_plan(for_tables)
    if not isinstance(table, ExactPlan):
        return None

    def plans(rows: Ints) -> Iterator[Choice]:
        fitted = request.fitted(order.evidence.take(rows))
        effort = fitted.effort._replace(reach=tuning.FAR_REACH)
        inference = helper_plan(request, Inference(), fitted.pattern, effort)
        is_refused = isinstance(inference, Refusal)
        yield Choice(rows, inference if is_refused else SlicedPlan(request, inference, table, sliced))

    return Quote(prices.making(request), each + table.operations * share, plans)
