"""Tracking by its definition: a table over every variable and fault of two successive rows, with no shortcut.

Nothing here comes from the package but its public constructors.
"""

import itertools
import math
import random
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

import tensorsdp as ts
from tests.oracle import random_case

SLACK = 1 - 1e-12


class PlainFilter:
    """One sensor's prior of being faulty, from a list of all its runs that have ended."""

    def __init__(self, rate, duration):
        self.rate, self.duration, self.chance = rate, duration, rate
        self.ended, self.number, self.state, self.length = defaultdict(list), None, None, 0

    def goes_on(self):
        low = 2 ** int(math.log2(self.length))
        chance = self.length / (self.length + 1.5 + math.log(1 + sum(map(len, self.ended.values()))) / 2)
        elsewhere = [run for state, runs in self.ended.items() if state != self.state for run in runs]
        for runs in (elsewhere, self.ended[self.state]):
            outcomes = [run > r for run in runs for r in range(low, 2 * low) if run >= r]
            chance = (sum(outcomes) + chance) / (len(outcomes) + 1)
        return chance

    def take(self, gap, cell, state, inspection=None):
        keep = 0 if gap is None else math.exp(-gap / self.duration)
        before, self.chance = self.chance, keep * self.chance + (1 - keep) * self.rate
        self.chance = max(self.chance, before * (self.length > 1))
        if cell is not None and cell == self.number:
            self.chance = 1 - (1 - before) * (1 - (1 - keep) * self.rate)
            self.chance /= self.chance + (1 - self.chance) * self.goes_on()
            self.length += 1
        elif isinstance(cell, float):
            if self.length:
                self.ended[self.state].append(self.length)
                self.chance = 0
            self.number, self.state, self.length = cell, state, 1
        self.chance = {"truthful": 0, "stuck": 1}.get(inspection, self.chance)
        return self.chance if inspection else max(self.chance, self.rate)


@dataclass
class Story:
    network: ts.Network
    question: dict
    timing: dict
    rows: list
    chances: dict = field(default_factory=dict)
    """For each sensor with bins whose health lasts, its chance of being frozen in the present row."""

    def tracker(self, **options):
        return ts.compile(self.network, **self.question, **options).over_time(**self.timing)

    def faults(self, name):
        """{fault: prior}. A fault is None for a truthful sensor, or its output under each configuration."""
        table, health = (
            self.network.table(name).reshape(-1, len(self.network.states(name))),
            self.question["health"],
        )
        configurations, states = table.shape
        if health != "independent":
            rate = self.chances.get(name, health.rate)
            return {None: 1 - rate} | {(s,) * configurations: rate / states for s in range(states)}
        outputs = itertools.product(range(states), repeat=configurations)
        return {each: math.prod(table[range(configurations), each]) for each in outputs}

    def step(self, belief, gap, reading):
        """{(world, faults): mass} after a row, from the same before it. A world gives each variable's state."""
        network, sensors, lasts = self.network, self.question["sensors"], self.timing.get("lasts", {})
        transitions, names, after = self.timing.get("transitions", {}), network.variables, defaultdict(float)
        priors = {name: self.faults(name) for name in sensors}
        lasts = {
            name: each for name, each in lasts.items() if name.removesuffix("_health") not in self.chances
        }
        choices = [
            [network.states(n).index(reading[n])] if n in reading else range(len(network.states(n)))
            for n in names
        ]

        def aged(name, prior, same):
            keep = math.exp(-gap / lasts[name]) if name in lasts and gap is not None else 0
            return keep * same + (1 - keep) * prior

        # Only what lasts or is a parent matters later, so the rest of the earlier row is summed out first.
        linked = {
            p.variable for parents, _ in transitions.values() for p in parents if not isinstance(p, str)
        }
        past = defaultdict(float)
        for (world, faults), mass in belief.items():
            kept = tuple(s if n in linked or n in lasts else None for n, s in zip(names, world, strict=True))
            past[
                kept, tuple(f if f"{n}_health" in lasts else 0 for n, f in zip(sensors, faults, strict=True))
            ] += mass
        for (before, old_faults), mass in past.items():
            earlier = dict(zip(names, before, strict=True))
            for faults in itertools.product(*priors.values()):
                fault, weight = dict(zip(sensors, faults, strict=True)), mass
                for name, old in zip(sensors, old_faults, strict=False):
                    weight *= aged(f"{name}_health", priors[name][fault[name]], fault[name] == old)
                    told = "truthful" if fault[name] is None else "stuck"
                    weight *= reading.get(f"{name}_health", told) == told
                for world in itertools.product(*choices) if weight else ():
                    now, product = dict(zip(names, world, strict=True)), weight
                    for name in names:
                        parents, table = network.parents(name), network.table(name)
                        if name in transitions and gap is not None:
                            parents, table = transitions[name]
                        at = tuple(now[p] if isinstance(p, str) else earlier[p.variable] for p in parents)
                        if fault.get(name) is None:
                            product *= aged(name, table[(*at, now[name])], now[name] == earlier[name])
                        elif len(set(fault[name])) == 1:
                            product *= fault[name][0] == now[name]
                        else:
                            product *= fault[name][np.ravel_multi_index(at, table.shape[:-1])] == now[name]
                    if product:
                        after[world, faults] += product
        return after

    def answers(self):
        """For each row its fields, or else its status."""
        beliefs, times, network, sensors = {}, {}, self.network, self.question["sensors"]
        start, seen = {((None,) * len(network.variables), (0,) * len(sensors)): 1}, set()
        lasts, rate = self.timing.get("lasts", {}), getattr(self.question["health"], "rate", None)
        watched = [name for name in sensors if rate and network.bins(name) and f"{name}_health" in lasts]
        filters = {
            (unit, name): PlainFilter(rate, lasts[f"{name}_health"]) for name in watched for unit in "ab"
        }
        for row in self.rows:
            if self.timing.get("time") and frozenset(row.items()) in seen:
                yield "repeated"
                continue
            seen.add(frozenset(row.items()))
            unit, cells = row["unit"], {k: v for k, v in row.items() if k not in ("unit", "time")}
            reading = {k: v if isinstance(v, str) else network.states(k)[int(v)] for k, v in cells.items()}
            gap = None if unit not in times else row["time"] - times[unit] if self.timing.get("time") else 1
            times[unit], before = row["time"], beliefs.get(unit, start)
            chances = {
                name: filters[unit, name].take(
                    gap, cells.get(name), reading.get(name), cells.get(f"{name}_health")
                )
                for name in watched
            }
            self.chances = dict.fromkeys(watched, rate)
            steps = max(1, round(gap / self.timing["step"])) if gap and "step" in self.timing else 1
            for _ in range(steps - 1):
                before = self.step(before, gap / steps, {})
            gap = gap and gap / steps
            if_impossible, self.chances = self.chances, chances
            after, self.chances = self.step(before, gap, reading), if_impossible
            total, after = sum(after.values()), after or self.step(before, gap, {})
            beliefs[unit] = {key: mass / sum(after.values()) for key, mass in after.items()}
            yield (
                self.report(beliefs[unit], reading) | {"log_evidence": math.log(total)}
                if total
                else "impossible"
            )

    def report(self, belief, reading):
        network, question, is_stuck = self.network, self.question, self.question["health"] != "independent"
        decision = question["decision"]
        variable = (
            decision[0]
            if isinstance(decision, tuple)
            else getattr(decision, "variable", None) or decision.variables[0]
        )
        cells, truthful = (
            defaultdict(lambda: np.zeros(len(network.states(variable)))),
            np.zeros(len(question["sensors"])),
        )
        for (world, faults), mass in belief.items():
            now = dict(zip(network.variables, world, strict=True))
            mechanisms = [
                fault is None if is_stuck else tuple(output == now[name] for output in fault)
                for name, fault in zip(question["sensors"], faults, strict=True)
                if name in reading
            ]
            cells[(*mechanisms, *(now[name] for name in question["hidden"]))][now[variable]] += mass
            truthful += [mass * (fault is None) for fault in faults]
        masses = np.array(list(cells.values()))
        shares, posterior = masses.sum(axis=1), masses.sum(axis=0)
        found = {"truthful": truthful} if is_stuck else {}
        if isinstance(decision, tuple):
            q, p, cutoff = masses[:, 0] / shares, posterior[0], question["threshold"] * SLACK
            found |= {"probability": p, "variance": shares @ (q - p) ** 2}
            return found | {"sdp": shares[(q >= cutoff) == (p >= cutoff)].sum()}
        weights = (
            np.array(list(decision.utilities.values()))
            if hasattr(decision, "utilities")
            else np.eye(len(posterior))
        )
        scores, own = masses @ weights.T, (weights @ posterior).round(11).argmax()
        found["sdp"] = shares[(scores / shares[:, None]).round(11).argmax(axis=1) == own].sum()
        if not hasattr(decision, "utilities"):
            return found | {"probability": posterior[own]}
        value = scores[:, own].sum()
        return found | {"expected_utility": value, "regret": scores.max(axis=1).sum() - value}


def random_story(seed, rows=8):
    """Tables with zeros; sensors that have children or are hidden; interleaved units, gaps and equal times."""
    case, draw, numbers = (
        random_case(seed, most_variables=5),
        random.Random(seed),
        np.random.default_rng(seed),
    )
    network, variable = case.network(), case.variable
    is_stuck, others = seed % 4 != 3, [name for name in case.tables if name != variable]
    small = [name for name in others if is_stuck or network.table(name).size <= 6]
    sensors = draw.sample(small, min(len(small), draw.choice([1, 2])))
    question = {
        "hidden": case.hidden[:2],
        "sensors": sensors,
        "health": ts.stuck(0.2) if is_stuck else "independent",
    }
    question |= draw.choice(
        [{"decision": (variable, "s0"), "threshold": draw.random()}] * 2
        + [
            {"decision": ts.most_probable(variable)},
            {
                "decision": ts.best_action(
                    variable, {a: numbers.normal(size=len(network.states(variable))) for a in "abc"}
                )
            },
        ]
    )
    transitions = {}
    for name in draw.sample(list(case.tables), draw.choice([0, 0, 1, 2])):
        states = len(network.states(name))
        if name in sensors and not is_stuck:
            continue
        if draw.random() < 0.3:
            transitions[name] = [ts.previous(name)], np.eye(states)
            continue
        earlier = draw.choice([name, name, draw.choice(list(case.tables))])
        parents = network.parents(name)[:1]
        shape = [len(network.states(each)) for each in (*parents, earlier)]
        transitions[name] = [*parents, ts.previous(earlier)], numbers.dirichlet([1] * states, shape)
    roots = [
        name for name in case.tables if not network.parents(name) and name not in (*sensors, *transitions)
    ]
    may_last = [*roots, *(f"{name}_health" for name in sensors)]
    lasts = {
        name: draw.choice([1, 5, math.inf]) for name in may_last if draw.random() < 0.75 or not transitions
    }
    if not lasts and not transitions:
        return random_story(seed + 1000, rows)
    timing = {
        "lasts": lasts,
        "transitions": transitions,
        "time": draw.choice(["time", "time", None]),
        "unit": "unit",
    }
    if transitions and timing["time"]:
        timing["step"] = 3
    binned = sensors[: seed % 3] if is_stuck else []  # A state's bin is [its position, one more).
    network = network.with_bins({name: range(len(network.states(name)) + 1) for name in binned})
    log, clock, numbers = [], 0, {}
    for _ in range(rows):
        clock += draw.choice([0, 0.25, 1, 7])
        row = {
            name: draw.choice(network.states(name))
            for name in others
            if draw.random() < (0.7 if name in sensors else 0.15)
        }
        row |= {
            f"{name}_health": draw.choice(["truthful", "stuck"])
            for name in sensors
            if is_stuck and draw.random() < 0.2
        }
        for name in filter(row.__contains__, binned):
            if name not in numbers or draw.random() < 0.3:
                numbers[name] = network.states(name).index(row[name]) + draw.choice([0.25, 0.5])
            row[name] = numbers[name] if draw.random() < 0.85 else row[name]
        log.append(row | {"unit": draw.choice("aab"), "time": clock})
    return Story(network, question, timing, log)


def assert_tracks(result, answers, close=1e-10):
    for row, expected in enumerate(answers):
        assert result.status[row] == (expected if isinstance(expected, str) else "ok"), row
        for name, value in () if isinstance(expected, str) else expected.items():
            found = (result.health.truthful if name == "truthful" else getattr(result, name))[row]
            np.testing.assert_allclose(found, value, atol=close, rtol=0, err_msg=f"row {row}, {name}")
