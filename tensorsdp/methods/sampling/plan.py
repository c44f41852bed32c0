"""The plan that estimates a task's column "sdp" from draws, for any number of rows."""

import math

import numpy as np

from tensorsdp import tuning
from tensorsdp.backends.workers import Workers
from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.methods.columns import Collector, Columns, with_interval
from tensorsdp.methods.combined import InferredPlan
from tensorsdp.methods.protocols import Inferred, Plan, Request, ScenarioTask
from tensorsdp.methods.same_decision import SameDecision
from tensorsdp.methods.sampling.sampler import Sampler, Tally
from tensorsdp.methods.sampling.stopping import Aim, Estimate, draw_until_enough, most_draws
from tensorsdp.text import show_count


def chance_of_error(request: Request) -> float:
    """How often one row's interval may miss."""
    looks = request.task.looks if isinstance(request.task, SameDecision) else 1
    return (1 - request.spec.options.confidence) / looks


def usual_draws(request: Request) -> int:
    """About how many draws a row takes, if it can afford them. It does not depend on the level of a verdict."""
    spec = request.spec
    is_sdp = isinstance(request.task, SameDecision)
    if is_sdp and spec.levels is not None:
        return tuning.TYPICAL_DRAWS
    most = most_draws(spec.tolerance(0.5, spec.levels and max(spec.levels)), chance_of_error(request))
    return most // tuning.DRAWS_SAVED + 1 if is_sdp else most


class SampledPlan(InferredPlan):
    """`scorer` is the plan that decides on each draw. The task says what counts as a success among them."""

    method = "sampled"

    def __init__(self, request: Request, inference: Plan, sampler: Sampler, scorer: Plan) -> None:
        super().__init__(request, inference)
        self.sampler = sampler
        self.scorer = scorer
        self.error = chance_of_error(request)
        self.memory = max(sampler.memory, scorer.memory)
        self.row_bytes = sampler.row_bytes
        self.count_work(sampler.forward, sampler.each + (0 if sampler.serves_any_row else scorer.operations))

    def count_work(self, once: float, each: float) -> None:
        """Set what a row can afford, from the operations that it takes once and for each draw."""
        self.once = once
        self.each = each
        self.affordable = int(min(max(1, (self.request.spec.options.draw_work - once) // each), 1e15))
        self.usual = min(usual_draws(self.request), self.affordable)
        self.operations = once + each * self.usual

    def describe(self) -> str:
        draws = show_count(self.usual)
        return (
            f"About {draws} exact draws from Pr(H | s), each with its exact Q(h), give a confidence interval."
        )

    def answer(self, rows: Inferred, workers: Workers) -> Columns:
        """`estimate`, in chunks that share out among the threads."""
        count = rows.evidence.rows
        collector = Collector(rows.evidence.rows)
        columns = self.request.task.zeros(self.request.spec, 1).values()
        row_bytes = self.row_bytes + 8 * max(column.nbytes for column in columns)
        # Short chunks keep the progress true, since a row's number of draws is only guessed beforehand.
        operations = self.once + self.usual * (self.sampler.drawing + self.scorer.operations_as_run())
        size = min(
            max(tuning.SAMPLED_WORK / operations, tuning.SAMPLED_ROWS),
            min(workers.memory / (4 * workers.threads), tuning.SAMPLED_BYTES) / row_bytes,
            math.ceil(count / (1 if workers.threads == 1 else 4 * workers.threads)),
        )

        def estimate(some: slice, workers: Workers) -> None:
            progress = _Progress(workers, some.stop - some.start, self.usual)
            collector.put(some, self.estimate(rows.take(some), progress.workers))
            progress.finish()

        workers.map(estimate, spans(count, size), 2 * (max(1, size) * row_bytes + self.scorer.memory))
        return collector.columns

    def estimate(self, rows: Inferred, workers: Workers) -> Columns:
        """The columns of some rows. Progress counts draws."""
        task = self.request.task
        assert isinstance(task, ScenarioTask)
        return self.to_tolerance(rows, lambda draws: task.tally(rows.decided, draws), workers)

    def to_tolerance(self, rows: Inferred, tally: Tally, workers: Workers) -> Columns:
        """Each entry of a tally of successes, to within the tolerance."""
        spec = self.request.spec
        size = rows.evidence.rows
        entries = self.request.task.zeros(spec, 1)["sdp"].size
        successes = self.sampler.counter(rows, self.scorer, tally, workers, entries)

        def failures(some: Ints, starts: Ints, stops: Ints) -> Floats:
            return (stops - starts)[:, None] - successes(some, starts, stops)

        aim = Aim(np.ones((size, 1)), lambda sdp: spec.tolerance(sdp, spec.levels and max(spec.levels)))
        most = np.full(size, self.affordable)
        return self.columns_of(draw_until_enough(failures, np.arange(size), entries, aim, self.error, most))

    def columns_of(self, estimate: Estimate) -> Columns:
        shape = self.request.task.zeros(self.request.spec, len(estimate.draws))["sdp"].shape
        share, lower, upper = (each.reshape(shape) for each in estimate[:3])
        return with_interval({"sdp": share, "draws": estimate.draws}, lower, upper, self.method)


class _Progress:
    """Turns a count of draws into progress in rows, though their final number is not known."""

    def __init__(self, workers: Workers, rows: int, usual: int) -> None:
        self._outer = workers
        self._left = float(rows)
        self._each = 1 / usual
        self.workers = workers.reporting(self._drawn)

    def _drawn(self, draws: float) -> None:
        amount = min(draws * self._each, self._left / 2)
        self._left -= amount
        self._outer.advance(amount)

    def finish(self) -> None:
        self._outer.advance(self._left)
