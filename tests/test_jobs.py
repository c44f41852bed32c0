"""What the defaults do with a long job, and with a stream of short calls."""

import threading

import numpy as np
import pytest
from scipy.stats import binom

import tensorsdp as ts
from benchmarks.test_cliffs import seeded_workload
from tensorsdp import tuning
from tensorsdp.backends import rehearsal
from tensorsdp.methods import engine
from tests.seeds import seeds
from tests.test_large import naive

TESTS = [f"F{n + 1}" for n in range(26)]
YES, NO = {"F1": "pos", "F2": "pos"}, {"F1": "neg", "F2": "neg", "F3": "neg"}


def test_a_call_spends_only_so_much_on_rows_that_cost_more_than_their_draws(monkeypatch):
    network, names = ts.examples.random_network(45, max_parents=3, seed=1), [f"V{n}" for n in range(24, 46)]
    codes = np.random.default_rng(0).integers(-12, 2, (5, len(names))).clip(-1)
    codes[-1] = 0

    def answer(rows, **options):
        question = {"decision": ("V3", "s0"), "threshold": 0.3, "hidden": names, "observed": names}
        return ts.compile(network, **question, variance=False, **options).evaluate_codes(rows)

    exact = answer(codes)
    assert set(exact.guarantee) == {"exact"}
    monkeypatch.setattr(tuning, "EXACT_JOB", 1e6)
    with pytest.warns(ts.IntervalWarning, match="method='exact'"):
        found, backwards = answer(codes), answer(codes[::-1], threads=1)
    assert "sampled" in found.guarantee and found.guarantee[-1] == "exact"
    assert (found.sdp_lower <= exact.sdp + 1e-12).all() and (exact.sdp <= found.sdp_upper + 1e-12).all()
    np.testing.assert_allclose(backwards.sdp[::-1], found.sdp, rtol=1e-9)
    np.testing.assert_allclose(answer(codes, method="exact").sdp, exact.sdp, rtol=1e-9)


@pytest.mark.parametrize("threshold", [0.5, 0.03, 0.0005])
def test_the_default_precision_follows_the_answer(threshold):
    question = {"decision": ("D", "pos"), "threshold": threshold, "hidden": TESTS, "method": "sampled"}
    found = ts.compile(ts.examples.naive_bayes(26), **question).evaluate([YES, NO])
    half, wanted = (found.sdp_upper - found.sdp_lower) / 2, np.clip((1 - found.sdp) / 10, 0.001, 0.01)
    assert (half <= wanted).all() and (half > wanted / 3)[found.sdp < 0.999].all()


@pytest.mark.parametrize(
    "question",
    [
        {"decision": ("D", "pos"), "threshold": 0.5},
        {"decision": ("D", "pos"), "threshold": 0.97},
        {"decision": ("D", "pos"), "threshold": 0.02},
        {"decision": ts.bands(("D", "pos"), {"a": 0, "b": 0.1, "c": 0.9})},
        {"decision": ts.best_action("D", {"a": [9, -3], "b": [4, 2], "c": [-5, 3]})},
    ],
    ids=["both decisions", "rare turns to yes", "rare turns to no", "bands", "utilities"],
)
def test_intervals_and_verdicts_hold_over_thousands_of_seeds(question):
    """A row's draws depend on its reading. So twelve columns that tell nothing give each row a seed of its own."""
    tables, coins = ts.examples.naive_bayes(10).to_tables(), [f"C{n}" for n in range(12)]
    network = ts.Network.from_tables(tables | dict.fromkeys(coins, (["0", "1"], [], [0.5, 0.5])))
    question = question | {"hidden": TESTS[:10], "observed": ["F1", "F2", *coins], "variance": False}
    rows = min(len(seeds(1500)), 2**12)
    for state in (0, 1):
        codes = np.column_stack([np.full((rows, 2), state), np.arange(rows)[:, None] >> np.arange(12) & 1])
        sdp = ts.compile(network, **question).evaluate_codes(codes[:1]).sdp[0]
        sampled = question | {"method": "sampled", "confidence": 0.8, "tolerance": max((1 - sdp) / 3, 1e-4)}
        for levels in ({}, {"min_sdp": min(sdp + 1e-7, 1 - 1e-9)}):
            found = ts.compile(network, **sampled, **levels).evaluate_codes(codes)
            missed = np.count_nonzero((sdp < found.sdp_lower - 1e-12) | (found.sdp_upper + 1e-12 < sdp))
            assert missed <= binom.ppf(0.999, rows, 0.2) and (found.sdp.std() > 0 or sdp > 0.9999)
            assert found.sdp.mean() == pytest.approx(sdp, abs=(1 - sdp) / 5 + 1e-4)
            assert not levels or found.stable.sum() <= missed or sdp > 1 - 1e-9


@pytest.mark.parametrize("threshold", [0, 1])
def test_thresholds_of_0_and_1_are_sampled_too(threshold):
    sure = {"X": (["pos", "neg"], ["D"], [[0.3, 0.7], [0, 1]])}
    network = ts.Network.from_tables(ts.examples.naive_bayes(3).to_tables() | sure)
    question = {"decision": ("D", "pos"), "threshold": threshold, "hidden": ["*"]}
    exact, found = (
        ts.compile(network, **question, method=each).evaluate({}) for each in ("exact", "sampled")
    )
    assert exact.sdp[0] == pytest.approx(1 - 0.55 * 0.3 * threshold)
    assert found.sdp_lower[0] <= exact.sdp[0] <= found.sdp_upper[0] <= found.sdp_lower[0] + 0.02


def test_short_calls_are_answered_while_their_preparation_is_held_up(monkeypatch):
    query, run, held, go_on = naive(6), engine.run, threading.Event(), threading.Event()

    def slow_in_the_background(*arguments):
        if threading.current_thread() is not threading.main_thread():
            held.set()
            go_on.wait(60)
        return run(*arguments)

    monkeypatch.setattr(engine, "run", slow_in_the_background)
    answers = [query.evaluate(YES).sdp[0] for _ in range(2 * tuning.REPEATED_CALLS)]
    assert held.wait(60) and rehearsal.is_going_on_elsewhere()
    answers.append(query.evaluate(YES).sdp[0])
    go_on.set()
    rehearsal.wait()
    answers.append(query.evaluate(YES).sdp[0])
    np.testing.assert_allclose(answers, naive(6, method="enumerate").evaluate(YES).sdp[0], rtol=1e-12)


def test_a_users_model_is_never_called_in_the_background():
    network, threads = ts.examples.figure1(), set()

    def model(table):
        threads.add(threading.current_thread())
        return table["S1"]

    query = ts.compile(
        network, decision=ts.predictor(model, network.sample(50).to_pandas()[["S1"]]), threads=1
    )
    assert {query.evaluate({"S2": "pos"}).action[0] for _ in range(2 * tuning.REPEATED_CALLS)} == {"pos"}
    rehearsal.wait()
    assert threads == {threading.current_thread()}


def test_rows_stay_exact_where_deciding_on_their_draws_would_cost_more(monkeypatch, data):
    work = seeded_workload(data / "networks/bnlearn/barley.bif.gz")
    monkeypatch.setattr(tuning, "EXACT_JOB", 1e6)
    assert set(work.compile().evaluate_codes(work.codes(20)).guarantee) == {"exact"}
