"""The SDP by its definition, in exact fractions, and random small problems to try it on.

Nothing here comes from the package but the constructor of networks.
"""

import itertools
import math
import random
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

import tensorsdp as ts

SLACK = 1 - Fraction(1, 10**12)


@dataclass
class Case:
    tables: dict  # name: (states, parents, {parents' states: [Fraction]})
    variable: str
    chosen: list | None  # None under most_probable.
    threshold: Fraction | None
    hidden: list
    sensors: list
    observed: list
    health: str = "independent"
    readings: list = field(default_factory=list)
    likelihoods: dict = field(default_factory=dict)  # name: for each reading, [Fraction] or None
    known: dict = field(default_factory=dict)

    def network(self):
        tables = {}
        for name, (states, parents, rows) in self.tables.items():
            shape = [len(self.tables[parent][0]) for parent in parents]
            tables[name] = (states, parents, np.array(list(rows.values()), float).reshape(*shape, -1))
        return ts.Network.from_tables(tables)

    def compile(self, **options):
        if self.chosen is None:
            options["decision"] = ts.most_probable(self.variable)
        else:
            options |= {"decision": (self.variable, self.chosen), "threshold": float(self.threshold)}
        keywords = {"hidden": self.hidden, "sensors": self.sensors, "observed": self.observed}
        return ts.compile(self.network(), health=self.health, **keywords, **options)

    def soft(self, rows=slice(None)):
        """The keyword for the likelihoods of some readings."""
        arrays = {
            name: np.array([each or [np.nan] * len(self.tables[name][0]) for each in values], float)[rows]
            for name, values in self.likelihoods.items()
        }
        return {"likelihoods": arrays} if arrays else {}

    def scenarios(self, row):
        key = row, self.variable
        if key not in self.known:
            self.known[key] = self._scenarios(row)
        return self.known[key]

    def _scenarios(self, row):
        """The open variables of H, and {h: Pr(class, h, s) for each class}, for the possible h.

        A mechanism is the set of parent configurations that give the reading.
        """
        reading = self.readings[row]
        read = [name for name in self.sensors if name in reading]
        unread = [name for name in self.hidden if name not in reading]
        mechanisms = {name: self._mechanisms(name, reading[name]) for name in read}
        states = self.tables[self.variable][0]
        masses = defaultdict(lambda: [Fraction(0)] * (len(states) if self.chosen is None else 2))
        choices = [[reading[name]] if name in reading else table[0] for name, table in self.tables.items()]
        for assignment in itertools.product(*choices):
            world = dict(zip(self.tables, assignment, strict=True))
            weight, options = Fraction(1), []
            for name, (own, parents, rows) in self.tables.items():
                if name not in read:
                    weight *= rows[tuple(world[parent] for parent in parents)][own.index(world[name])]
                if name in self.likelihoods and self.likelihoods[name][row]:
                    weight *= self.likelihoods[name][row][own.index(world[name])]
            if not weight:
                continue
            for name in read:
                configuration = tuple(world[parent] for parent in self.tables[name][1])
                options.append([each for each in mechanisms[name].items() if configuration in each[0]])
            state = world[self.variable]
            c = states.index(state) if self.chosen is None else int(state not in self.chosen)
            for picked in itertools.product(*options):
                h = (*(members for members, _ in picked), *(world[name] for name in unread))
                masses[h][c] += weight * math.prod(prior for _, prior in picked)
        return [f"{name}_health" for name in read] + unread, dict(masses)

    def _mechanisms(self, name, state):
        """Every function from the parents to the sensor, added up by where it gives this state."""
        states, _, rows = self.tables[name]
        found = defaultdict(Fraction)
        if self.health == "independent":
            functions = {
                outputs: math.prod(row[output] for row, output in zip(rows.values(), outputs, strict=True))
                for outputs in itertools.product(range(len(states)), repeat=len(rows))
            }
        else:
            (a, b), (c, d) = rows.values()
            truthful, fn, fp = ((0, 1), b, c) if b + c <= 1 else ((1, 0), d, a)
            functions = {truthful: 1 - fp - fn, (0, 0): fp, (1, 1): fn}
            functions = {outputs: prior for outputs, prior in functions.items() if prior > 1e-12}
        for outputs, prior in functions.items():
            members = frozenset(x for x, output in zip(rows, outputs, strict=True) if states[output] == state)
            if prior:
                found[members] += prior
        return found

    def decide(self, masses, threshold=None):
        if self.chosen is None:
            return next(c for c, mass in enumerate(masses) if mass >= max(masses) * SLACK)
        threshold = self.threshold if threshold is None else threshold
        return int(masses[0] < threshold * SLACK * sum(masses))

    def sdp(self, scenarios, threshold=None):
        """The mass of the scenarios that decide as they all do together. It is not divided by their total."""
        choice = self.decide(add(scenarios), threshold)
        return sum(sum(each) for each in scenarios if self.decide(each, threshold) == choice)

    def expected_sdp(self, row, names):
        variables, scenarios = self.scenarios(row)
        outcomes = defaultdict(list)
        for h, masses in scenarios.items():
            outcomes[tuple(state for name, state in zip(variables, h, strict=True) if name in names)].append(
                masses
            )
        return sum(map(self.sdp, outcomes.values())) / sum(add(scenarios.values()))

    def answer(self, row):
        variables, scenarios = self.scenarios(row)
        if not scenarios:
            return {"status": "impossible"}
        cells, masses = list(scenarios.values()), add(scenarios.values())
        total, choice = sum(masses), self.decide(masses)
        soft = sum(values[row] is not None for values in self.likelihoods.values())
        fields = {
            "status": "ok",
            "sdp": self.sdp(cells) / total,
            "log_evidence": math.log(total.numerator) - math.log(total.denominator),
            "n_observed": len(self.readings[row]) + soft,
            "n_hidden": len(variables),
        }
        if self.chosen is None:
            state = self.tables[self.variable][0][choice]
            return fields | {"probability": masses[choice] / total, "state": state}
        p = masses[0] / total
        variance = sum(sum(each) * (each[0] / sum(each) - p) ** 2 for each in cells) / total
        spread = variance + (p - self.threshold * SLACK) ** 2
        bound = 1 - variance / spread if spread else Fraction(1)
        return fields | {
            "probability": p,
            "decision": not choice,
            "variance": variance,
            "chebyshev_bound": bound,
        }


def add(scenarios):
    return [sum(column) for column in zip(*scenarios, strict=True)]


def random_case(seed, *, rows=4, shape=None, soft=False, most_probable=False, most_variables=7, hiding=0.6):
    """Tables in tenths, so with zeros and ties; some with ratios of 1e20; and thresholds that lie on a Q(h)."""
    draw = random.Random(seed)
    shape = shape or draw.choice(["any", "any", "star", "chain"])
    extreme, tables = draw.random() < 0.25, {}
    for at in range(draw.randint(2 if shape == "any" else 4, most_variables)):
        size = draw.choice([1, 2, 2, 2, 2, 3, 3] if shape == "any" else [2, 2, 2, 2, 3])
        if shape == "any":
            parents = draw.sample(list(tables), min(at, draw.choice([0, 1, 1, 2, 2])))
        else:
            parents = [f"V{0 if shape == 'star' or at < 2 else (at - 2) | 1 if at % 2 else at - 1}"][:at]
        configurations = itertools.product(*(tables[parent][0] for parent in parents))
        table = {each: _distribution(draw, size, extreme) for each in configurations}
        tables[f"V{at}"] = ([f"s{n}" for n in range(size)], parents, table)
        if shape == "star" and at > 1 and draw.random() < 0.3:
            tables[f"V{at}"] = tables[f"V{at - 1}"]
    variable = draw.choice(list(tables)) if shape == "any" else "V0"
    others = [name for name in tables if name != variable]
    health = draw.choice(["independent", "independent", "no-lying"])
    fit = [
        name
        for name in others
        if (
            len(tables[name][2]) <= 3
            if health == "independent"
            else len(tables[name][0]) == len(tables[name][2]) == 2
        )
    ]
    sensors = [name for name in fit if draw.random() < 0.4][:3]
    hidden = [name for name in others if draw.random() < (0.15 if name in sensors else hiding)]
    observed = [name for name in others if name in sensors or draw.random() < 0.5]
    states = tables[variable][0]
    chosen = None if most_probable else draw.sample(states, draw.choice([1, 1, 1, min(2, len(states))]))
    case = Case(tables, variable, chosen, None, hidden, sensors, observed, health)
    shares = {name: draw.choice([0.3, 0.8, 1]) if name not in hidden else 0.3 for name in observed}
    for _ in range(rows):
        case.readings.append(
            {name: draw.choice(tables[name][0]) for name in observed if draw.random() < shares[name]}
        )
    for name in tables:
        if soft and name not in sensors and draw.random() < 0.4:
            case.likelihoods[name] = [
                None
                if name in reading or draw.random() < 0.3
                else [Fraction(draw.randint(0, 8), 2) for _ in tables[name][0]]
                for reading in case.readings
            ]
    if not most_probable:
        cells = list(case.scenarios(0)[1].values())
        ties = [each[0] / sum(each) for each in [*cells, add(cells)] if each] or [Fraction(1, 2)]
        rounds = [Fraction(0), Fraction(1), Fraction(1, 2), Fraction(draw.randint(1, 99), 100)]
        case.threshold = draw.choice(draw.choice([ties, ties, rounds]))
    return case


def _distribution(draw, size, extreme):
    cuts = sorted(draw.randint(0, 10) for _ in range(size - 1))
    row = [Fraction(high - low, 10) for low, high in zip([0, *cuts], [*cuts, 10], strict=True)]
    if extreme and size > 1 and draw.random() < 0.5:
        small, large = row.index(min(row)), size - 1 - row[::-1].index(max(row))
        row[large] += row[small] - Fraction(1, 10**20)
        row[small] = Fraction(1, 10**20)
    return row


def assert_agrees(result, row, expected, skip=()):
    """A row of a Result against `Case.answer`."""
    if expected["status"] != "ok":
        assert result.status[row] == expected["status"]
        assert not result.ok[row] and not result.outcome[row] and result.guarantee[row] == "none"
        for name in (
            "probability",
            "sdp",
            "sdp_lower",
            "sdp_upper",
            "variance",
            "chebyshev_bound",
            "log_evidence",
        ):
            assert np.isnan(getattr(result, name)[row]), name
        return
    for name, value in expected.items():
        if name not in skip:
            found = getattr(result, name)[row]
            if isinstance(value, Fraction | float):
                assert abs(found - float(value)) <= (1e-4 if name == "chebyshev_bound" else 1e-12), (
                    name,
                    found,
                    float(value),
                )
            else:
                assert found == value, (name, found, value)
