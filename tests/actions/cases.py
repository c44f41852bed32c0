"""The oracle's random problems, decided by bands or by utilities."""

import functools
import random
from dataclasses import dataclass
from fractions import Fraction

import tensorsdp as ts
from tests import test_methods
from tests.oracle import SLACK, Case, add, random_case

BANDS = {"discharge": 0, "test": 0.2, "treat": 0.8}
UTILITIES = {
    "treat": {"pos": 10, "neg": -8},
    "test": {"pos": 4, "neg": 0},
    "discharge": {"pos": -20, "neg": 2},
}


def figure1(decision, **options):
    return ts.compile(ts.examples.figure1(), decision=decision, **{"hidden": ["S1", "X2"]} | options)


@dataclass
class ActionCase(Case):
    bounds: list | None = None  # Of the first state, for each action.
    utilities: list | None = None  # For each action, for each state.

    def compile(self, **options):
        states = self.tables[self.variable][0]
        if self.bounds:
            decision = ts.bands(
                (self.variable, states[0]), {f"a{n}": float(b) for n, b in enumerate(self.bounds)}
            )
        else:
            given = {f"a{n}": dict(zip(states, row, strict=True)) for n, row in enumerate(self.utilities)}
            decision = ts.best_action(self.variable, given)
        keywords = {"hidden": self.hidden, "sensors": self.sensors, "observed": self.observed}
        return ts.compile(self.network(), decision=decision, health=self.health, **keywords, **options)

    def scores(self, masses):
        return [sum(u * mass for u, mass in zip(row, masses, strict=True)) for row in self.utilities]

    def decide(self, masses, threshold=None):
        if self.bounds:
            return self.bounds.index(max(b for b in self.bounds if masses[0] >= b * SLACK * sum(masses)))
        scores, span = self.scores(masses), max(map(max, self.utilities)) - min(map(min, self.utilities))
        return next(
            n for n, score in enumerate(scores) if score >= max(scores) - (1 - SLACK) * span * sum(masses)
        )

    def answer(self, row):
        cells = list(self.scenarios(row)[1].values())
        if not cells:
            return {"status": "impossible"}
        masses = add(cells)
        total, choice = sum(masses), self.decide(masses)
        fields = {"status": "ok", "action": f"a{choice}", "sdp": self.sdp(cells) / total}
        if self.bounds:
            return fields | {"probability": masses[0] / total}
        own = self.scores(masses)[choice] / total
        knowing = sum(max(self.scores(each)) for each in cells) / total
        return fields | {"expected_utility": own, "regret": knowing - own}


@functools.cache
def solved(seed):
    """Small whole utilities, so with ties and dominated actions; and bounds that lie on a Q(h)."""
    plain, draw = random_case(seed, soft=seed % 3 == 0, most_probable=True), random.Random(seed)
    case, states = ActionCase(**vars(plain)), plain.tables[plain.variable][0]
    if seed % 2:
        ties = [each[0] / sum(each) for each in case.scenarios(0)[1].values()]
        ties = [each for each in ties if 1e-6 < each < 1 - 1e-6]
        wanted = [*draw.sample(ties, min(len(ties), 2)), Fraction(draw.randint(1, 10), 10)]
        case.bounds = list({round(float(each), 9): each for each in [*wanted, Fraction(0)]}.values())
        draw.shuffle(case.bounds)
    else:
        case.utilities = [[draw.randint(-3, 3) for _ in states] for _ in range(draw.randint(1, 4))]
    return case, [case.answer(row) for row in range(len(case.readings))]


check = functools.partial(test_methods.check, solve=solved)
