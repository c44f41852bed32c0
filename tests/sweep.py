"""Random questions on public networks. Every call must answer or refuse, and all answers must agree.

`tests/test_sweep.py` runs a few of these, and `scripts/sweep` runs many.
"""

import contextlib
import functools
import random
import re
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.testing import assert_allclose

import tensorsdp as ts
from benchmarks.workloads import draw as forward_samples
from tensorsdp.query import spec_of

NETWORKS = [
    *("alarm", "andes", "asia", "barley", "cancer", "child", "diabetes", "earthquake", "hailfinder"),
    *("hepar2", "insurance", "link", "mildew", "munin", "pathfinder", "pigs", "sachs", "survey", "water"),
    "win95pts",
]
METHODS = ("auto", "exact", "dense", "enumerate", "bound", "certified", "sampled")
CLOSE = {"atol": 1e-9, "rtol": 1e-9}


@functools.cache
def load(data, name):
    return ts.read_network(data / "networks" / "bnlearn" / f"{name}.bif.gz")


@dataclass
class Trial:
    """One question, some readings, and a record of how each call ended."""

    network: ts.Network
    question: dict
    limits: dict
    readings: list
    likelihoods: dict
    draw: random.Random
    endings: Counter = field(default_factory=Counter)
    errors: Counter = field(default_factory=Counter)
    """The most by which each call's answers may be off."""
    seconds: dict = field(default_factory=dict)

    def compile(self, **changes):
        return ts.compile(self.network, **self.question | self.limits | changes)

    def call(self, name, *arguments, rows=slice(None), options=None, **keywords):
        """The answer of a new query's call, or None if it is refused."""
        label = " ".join([name, *map(str, (options or {}).values())])
        soft = {variable: values[rows] for variable, values in self.likelihoods.items()}
        start, answer = time.perf_counter(), None
        try:
            call = getattr(self.compile(**options or {}), name)
            with warnings.catch_warnings(record=True, action="always", category=ts.IntervalWarning) as caught:
                answer = call(self.readings[rows], *arguments, likelihoods=soft, **keywords)
            # An estimate and the true value both lie in an interval whose half-width the warning gives, rounded.
            widths = [
                float(found) for each in caught for found in re.findall(r"±([\d.e-]*\d)", str(each.message))
            ]
            self.errors[name] = max(self.errors[name], 2.2 * max(widths, default=0), 1e-9)
        except ts.TooLargeError:
            pass
        except ts.QueryError as error:
            if "needs a threshold" not in str(error) or "threshold" in self.question:
                raise
        self.seconds[label] = time.perf_counter() - start
        self.endings[name, "refused" if answer is None else "answered"] += 1
        return answer


def random_trial(network, name, seed, *, most_work, most_rows, tight_limits=True):
    draw = random.Random(f"{name} {seed}")
    parents = {parent for name in network.variables for parent in network.parents(name)}
    variable = draw.choice(sorted(parents) if draw.random() < 0.85 else network.variables)
    others = [name for name in network.variables if name != variable]
    leaves = [name for name in others if name not in parents]

    def some(names, count):
        return draw.sample(names, min(len(names), count))

    near = [v for v in others if v in network.parents(variable) or variable in network.parents(v)]
    hidden = draw.choice(
        [
            [],
            some(near, 3),
            some(others, 4),
            some(leaves, 8),
            some(others, 15),
            some(leaves, len(leaves) // 2),
        ]
        + [leaves] * 3
    )
    simple = [name for name in others if network.table(name)[..., 0].size <= 6]
    sensors = draw.choice([[], [], some(simple, 2), some([name for name in simple if name in leaves], 9)])
    observed = draw.choice([leaves, some(leaves, 10), some(others, 6), leaves + some(others, 3)])
    observed = list(dict.fromkeys([*observed, *sensors]))
    question = {"hidden": hidden, "sensors": sensors, "observed": draw.choice([observed, None])}
    if (kind := draw.random()) < 0.2:
        question["decision"] = ts.most_probable(variable)
    elif kind < 0.3:
        bounds = {"low": 0, "middle": draw.random() / 2, "high": 0.5}
        question["decision"] = ts.bands((variable, draw.choice(network.states(variable))), bounds)
    elif kind < 0.45:
        utilities = {action: {s: draw.gauss(0, 1) for s in network.states(variable)} for action in "abc"}
        question["decision"] = ts.best_action(variable, utilities)
    else:
        question["decision"] = variable, some(network.states(variable), draw.choice([1, 1, 2]))
        question["threshold"] = draw.choice([0, 1, 0.5, 0.1, draw.random(), draw.random() ** 4])
        question["variance"] = draw.choice(["auto", "auto", False, True])

    question["health"] = draw.choice(["independent", ts.stuck(0.02)])
    rows, numbers = draw.choice([1, 1, 3, most_rows]), np.random.default_rng(seed)
    codes = forward_samples(network, observed, rows, draw.choice([0, 0.2, 0.75, 0.75, 0.95]), numbers)
    readings = [
        {name: network.states(name)[code] for name, code in zip(observed, row, strict=True) if code >= 0}
        for row in codes.tolist()
    ]
    if draw.random() < 0.3:  # States that were not drawn from the network are often impossible together.
        readings[-1] = {name: draw.choice(network.states(name)) for name in readings[-1]}
    unread = [name for name in others if name not in observed]
    likelihoods = {
        name: numbers.random((rows, len(network.states(name))))
        for name in some(unread, draw.choice([0, 0, 0, 2]))
    }
    limits = {
        "memory_limit": draw.choice(["1GiB", "1GiB", "64MiB", "4MiB", "200KiB"]),
        "max_work": most_work * draw.choice([1, 1, 1, 1e-2, 1e-4]),
        "threads": draw.choice([1, 2]),
        "tolerance": 0.1,
        "confidence": 1 - 1e-9,
    }
    if not tight_limits:
        limits |= {"memory_limit": "1GiB", "max_work": most_work}
    return Trial(network, question, limits, readings, likelihoods, draw)


def answered_share(endings):
    """A sweep in which every call is refused would check nothing."""
    return sum(count for (_, ending), count in endings.items() if ending == "answered") / endings.total()


def run(trial):
    """Make every call, and check the answers against each other."""
    with warnings.catch_warnings(action="ignore", category=ts.TensorSDPWarning):
        with contextlib.suppress(ts.TooLargeError):
            assert str(trial.compile().explain())
        results = {}
        for method in METHODS:
            rows = slice(None if method in ("auto", "exact", "dense") else 2)
            if (result := trial.call("evaluate", rows=rows, options={"method": method})) is not None:
                results[method] = result
        for method in ("auto", "sampled"):
            options = {"method": method, "min_sdp": trial.draw.choice([0.5, 0.9, 0.99])}
            if (result := trial.call("evaluate", options=options)) is not None:
                results[f"verdict {method}"] = result
        for result in results.values():
            for other in results.values():
                _check_results(result, other)
        if results:
            _check_inference(trial, next(iter(results.values())))
        if "auto" in results and (alone := trial.call("evaluate", rows=slice(1))) is not None:
            _check_results(alone, results["auto"])
        exact = next((results[each] for each in ("exact", "dense", "enumerate") if each in results), None)
        _check_thresholds(trial, exact)
        _check_observations(trial, exact)
        _check_scenarios(trial, exact)


def _check_results(one, other):
    rows = slice(min(len(one), len(other)))
    assert one.status[rows].tolist() == other.status[rows].tolist()
    assert one.outcome[rows].tolist() == other.outcome[rows].tolist()
    assert_allclose(one.probability[rows], other.probability[rows], **CLOSE)
    assert_allclose(one.log_evidence[rows], other.log_evidence[rows], **CLOSE)
    ok = one.ok[rows]
    if hasattr(one, "regret"):
        assert one.action[rows].tolist() == other.action[rows].tolist()
        assert_allclose(one.expected_utility[rows], other.expected_utility[rows], **CLOSE)
        exact = (one.guarantee[rows] == "exact") & (other.guarantee[rows] == "exact")
        assert_allclose(one.regret[rows][exact], other.regret[rows][exact], **CLOSE)
    assert (one.sdp_lower[rows] <= other.sdp_upper[rows] + 1e-9)[ok].all()
    assert ((one.sdp_lower[rows] >= 0) & (one.sdp_upper[rows] <= 1 + 1e-12))[ok].all()
    assert not (np.abs(one.variance[rows] - other.variance[rows]) > 1e-9).any()


def _check_inference(trial, result):
    """Against `Network.posterior`, which shares no planner or kernel with a query."""
    decision = trial.question["decision"]
    has_faults = trial.question["sensors"] and trial.question["health"] != "independent"
    if trial.likelihoods or not result.ok[0] or hasattr(result, "action") or has_faults:
        return
    try:
        variable, states = decision if isinstance(decision, tuple) else (decision.variable, result.state[:1])
        posterior = trial.network.posterior(variable, trial.readings[0])
    except ts.TooLargeError:
        return
    assert_allclose(result.probability[0], sum(posterior[state] for state in states), **CLOSE)
    if (found := trial.call("posteriors", [variable, *trial.question["hidden"][:20]])) is not None:
        assert_allclose(found[variable][0], list(posterior.values()), **CLOSE)


def _check_thresholds(trial, exact):
    threshold = trial.question.get("threshold", 0.5)
    curve, ends = trial.call("sdp_curve", [threshold, 0.3]), trial.call("stable_thresholds")
    entries = trial.call("sensitivity", rows=slice(1), top=3)
    assert entries is None or not (np.abs(entries.flips_at - 0.5) > 0.5).any()
    if exact is not None and curve is not None:
        assert_allclose(curve[: len(exact), 0], exact.sdp, atol=trial.errors["sdp_curve"])
    if ends is not None:
        assert not (ends[:, 0] >= threshold).any() and not (ends[:, 1] < threshold * (1 - 2e-12)).any()


def _check_observations(trial, exact):
    names = [*trial.question["hidden"], *(f"{name}_health" for name in trial.question["sensors"])]
    names = trial.draw.sample(names, min(3, len(names)))
    expected = trial.call("expected_sdp", [(), *names, tuple(names[:2])])
    best = trial.call("select_observations", dict.fromkeys(names, 1), 1, rows=slice(1))
    if expected is not None and exact is not None:
        assert_allclose(expected[: len(exact), 0], exact.sdp, atol=trial.errors["expected_sdp"])
    ranking = trial.call("rank_observations", names, options={"min_sdp": 0.9})
    if ranking is not None and expected is not None:
        assert not (ranking.expected_sdp_lower > expected[:, 1:-1] + trial.errors["expected_sdp"]).any()
        assert not (ranking.expected_sdp_upper < expected[:, 1:-1] - trial.errors["expected_sdp"]).any()
    trial.call("influence")
    trial.call("select_observations", dict.fromkeys(names, 1), 1, rows=slice(1), rethreshold=True)
    levels = dict.fromkeys(spec_of(trial.compile()).rule.actions, 0.9)
    if (replay := trial.call("replay", dict.fromkeys(names, 1), options={"min_sdp": levels})) is not None:
        assert not (replay.cost > len(names)).any()
    if expected is not None and best is not None:
        assert_allclose(
            best.expected_sdp,
            expected[0, :-1].max(),
            atol=trial.errors["expected_sdp"] + trial.errors["select_observations"],
        )


def _check_scenarios(trial, exact):
    first = {"rows": slice(1)}
    joint, table = trial.call("joint", **first), trial.call("mechanisms", top=5, **first)
    flipping, health = trial.call("mechanisms", flipping=True, **first), trial.call("sensor_health")
    if flipping is not None and exact is not None and exact.ok[0]:
        assert flipping.posterior.sum() <= 1 - exact.sdp[0] + 1e-9 and not flipping.same_decision.any()
    if joint is None or not joint.total.sum() > 1e-250:
        return
    shares = joint.total / joint.total.sum()
    if table is not None:
        assert_allclose(table.posterior, np.sort(shares[shares > 0])[::-1][:5], **CLOSE)
    for axis, (name, labels) in enumerate(zip(joint.variables, joint.states, strict=True)):
        if health is not None and name not in trial.network:
            found = health.posterior(name)
            wanted = np.moveaxis(shares, axis, 0).reshape(len(labels), -1).sum(axis=1)
            assert_allclose([found[label][0] for label in labels], wanted, **CLOSE)
