"""The guarantees themselves, over hundreds of samples, with a network that is wrong on purpose.

The world has few enough kinds of cases that the true share of misses can be summed exactly.
"""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import tensorsdp as ts
from tests.observing.worlds import TESTS, network

KINDS = pd.DataFrame(itertools.product((0, 1), repeat=7), columns=["age", *TESTS])


def chances(noise, copies=0.05):
    """Of each of the `KINDS`, where each test errs so often, but T1 nearly copies T0."""
    given = [np.where(KINDS.drop(columns="T1") == truth, 1 - noise, noise).prod(axis=1) for truth in (0, 1)]
    return (given[0] + given[1]) / 2 * np.where(KINDS.T0 == KINDS.T1, 1 - copies, copies)


def drawn(weights, count, random):
    return KINDS.iloc[random.choice(len(KINDS), count, p=weights)]


def true_misses(replay, weights):
    return [
        np.average(~replay.agrees[own], weights=weights[own])
        for own in (replay.full_decision, ~replay.full_decision)
    ]


@pytest.fixture(scope="module")
def query():
    return ts.compile(network(), decision=("D", "1"), threshold=0.5, hidden=TESTS, threads=1)


def test_with_groups_all_the_shares_hold_together(query):
    sites = {name: chances(noise) for name, noise in {"a": 0.2, "b": 0.3, "c": 0.4, "d": 0.5}.items()}
    random = np.random.default_rng(0)
    worst = []
    for _ in range(200):
        past = pd.concat([drawn(weights, 200, random).assign(site=name) for name, weights in sites.items()])
        rule = query.calibrate(past, miss=0.2, confidence=0.7, groups="site").query
        worst.append(
            max(max(true_misses(rule.replay(KINDS.assign(site=name)), each)) for name, each in sites.items())
        )
    assert np.count_nonzero(np.array(worst) > 0.2) <= binom.ppf(0.999, 200, 0.3) and np.mean(worst) > 0.12


@pytest.fixture(scope="module")
def rule(query):
    past = drawn(chances(0.25), 2000, np.random.default_rng(0))
    return query.calibrate(
        pd.concat([past.assign(site=name) for name in "abc"]), miss=0.05, groups="site"
    ).query


def missing_just(rule, shares):
    """Chances of the `KINDS` under which the two full decisions are equally likely, and are missed just so often."""
    replay = rule.replay(KINDS.assign(site="a"))
    weights = np.zeros(len(KINDS))
    for decision, share in zip((True, False), shares, strict=True):
        for agrees, part in ((True, 1 - share), (False, share)):
            own = (replay.full_decision == decision) & (replay.agrees == agrees)
            weights[own] = part / 2 / own.sum()
    return weights, replay.full_decision


def test_a_promise_that_is_just_kept_is_seldom_called_broken(rule):
    weights, _ = missing_just(rule, (0.05, 0.05))
    random = np.random.default_rng(1)
    samples = (drawn(weights, 1800, random).assign(site=random.choice(list("abc"), 1800)) for _ in range(300))
    verdicts = [rule.check(each).verdict for each in samples]
    assert 5 <= verdicts.count("broken") <= binom.ppf(0.99, 300, 0.1) and "kept" not in verdicts


def test_a_share_of_twice_the_promise_is_found_in_nine_of_ten_samples(query):
    random = np.random.default_rng(2)
    rule = query.calibrate(drawn(chances(0.25), 2000, random), miss=0.05).query
    weights, is_yes = missing_just(rule, (0.1, 0.02))
    halves = [weights * own * 2 for own in (is_yes, ~is_yes)]
    verdicts = [
        rule.check(pd.concat([drawn(each, 300, random) for each in halves])).verdict for _ in range(300)
    ]
    assert verdicts.count("broken") >= 270 and "kept" not in verdicts
