"""Some scenarios of one reading, drawn where there are too many to go through. Each has its exact probabilities."""

from typing import NamedTuple

import numpy as np

from tensorsdp.backends.workers import working
from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.marginals import Classes
from tensorsdp.methods.protocols import Draws, Inferred
from tensorsdp.methods.routes.drawn import samplers
from tensorsdp.methods.same_decision import Inference
from tensorsdp.model.rules.base import SLACK, Decided
from tensorsdp.tasks.joint import Axes, open_axes
from tensorsdp.tasks.mechanisms import Mechanisms, as_mechanisms

DRAWS = 4096


class DrawnScenarios(NamedTuple):
    """They are distinct, and the likeliest is first."""

    decided: Decided
    axes: Axes
    states: Ints
    """(variables, scenarios)."""
    posteriors: Floats
    """(classes, scenarios): Pr(class | s, h)."""
    masses: Floats
    """Pr(h | s)."""

    def likeliest(self, top: int, flipping: bool) -> Mechanisms:
        rule, (action,), _ = self.decided
        chosen = np.flatnonzero((rule.choose(self.posteriors) != action) | (not flipping))[:top]
        masses = self.posteriors[:, chosen] * np.maximum(self.masses[chosen], 1e-300)
        return as_mechanisms(rule, self.axes, self.states[:, chosen], masses, action)

    def stable_thresholds(self) -> Floats:
        """The range between the nearest Q(h) on each side of the threshold. The true range lies within it."""
        rule, _, reported = self.decided
        values = np.append(self.posteriors[0], reported)
        reaches = values >= rule.thresholds[0] * SLACK
        return np.array([values[~reaches].max(initial=-np.inf), values[reaches].min(initial=1)])


def draw_scenarios(engine: Engine, reader: EvidenceReader) -> DrawnScenarios:
    """Half are drawn given the rivals of the decision, since those that would change it may be rare."""
    spec = engine.spec
    pattern = reader.pattern
    row = reader.one_row("why")
    drawn = list[Codes]()
    ((_, sampler),) = samplers(engine.request(Inference(), pattern, 1), row)

    def keep(draws: Draws) -> Ints:
        drawn.append(draws.evidence.codes)
        return np.zeros((len(draws.firsts), 1), np.int64)

    with working(spec) as workers:
        now = engine.run(Inference(), row, workers)
        first = np.zeros(1, np.int64)
        decided = Decided(spec.rule, now["action"], now["reported"])
        workers = workers.scaled(0)
        classes = engine.run(Classes(), row, workers)["classes"]
        rivals = spec.rule.rivals(now["action"][0])[0][None]
        if not (sampler.takes_classes and classes[rivals].sum() > 0):
            rivals = np.ones_like(rivals)
        for start, given in ((first, np.ones_like(rivals)), (first + DRAWS // 2, rivals)):
            confined = Inferred(row, decided, now["log_evidence"] + np.log(classes[given].sum()))
            sampler.counter(confined, None, keep, workers, 1, given)(first, start, start + DRAWS // 2)
        codes = np.hstack(drawn)
        scenarios, _ = row.drawn(np.zeros(codes.shape[1], int), sampler.pattern.observed, codes).distinct()
        columns = len(sampler.pattern.observed)
        with_h = sampler.pattern._replace(
            read=(*sampler.pattern.read[:columns], *pattern.read[len(pattern.observed) :])
        )
        found = engine.run(Classes(), scenarios, workers, with_h)
    axes = open_axes(spec, row)
    order = np.argsort(-found["log_evidence"], kind="stable")
    states = scenarios.read_all(axes.variables)
    masses = np.exp(found["log_evidence"] - now["log_evidence"])
    return DrawnScenarios(decided, axes, states[:, order], found["classes"][order].T, masses[order])
