"""Cases from a known world, a network that is wrong about it on purpose, and a query under every kind of decision."""

import numpy as np
import pandas as pd

import tensorsdp as ts

TESTS = [f"T{n}" for n in range(6)]
COSTS = {("T0", "T1"): 3.0, "T2": 1.0, "T3": 2.0, "T4": 1.5, "T5": 8.0}
YES = {"decision": ("D", "1"), "threshold": 0.5, "hidden": TESTS, "threads": 1}
KINDS = ("threshold", "bands", "most probable", "utilities", "diagram", "score", "predictor")


def network():
    """It takes the tests to be independent, and the last to be nearly certain."""
    accuracies = {"age": 0.6, **dict(zip(TESTS, (0.8, 0.78, 0.75, 0.72, 0.7, 0.9), strict=True))}
    tables = {name: (["0", "1"], ["D"], [[p, 1 - p], [1 - p, p]]) for name, p in accuracies.items()}
    return ts.Network.from_tables({"D": (["0", "1"], [], [0.55, 0.45])} | tables)


def cases(count, seed, noise=None):
    """T1 nearly copies T0, and every test is noisier in the south."""
    random = np.random.default_rng(seed)
    site = random.choice(["north", "south"], count)
    truth = random.random(count) < 0.5
    noise = np.where(site == "south", 0.4, 0.15) if noise is None else noise
    columns = {name: truth ^ (random.random(count) < noise) for name in ("age", *TESTS)}
    columns["T1"] = columns["T0"] ^ (random.random(count) < 0.05)
    return pd.DataFrame({"D": truth} | columns).astype(int).assign(site=site)


def model(table):
    return sum(np.asarray(table[name], int) for name in ("T0", "T2", "T3", "T4", "T5")) >= 3


def background():
    return cases(200, 99)[TESTS]


def query(kind, folder=None):
    given = network()
    if kind == "score":
        return ts.compile(
            given, decision=ts.score(dict.fromkeys(TESTS, 1), {"low": 0, "mid": 2, "high": 5}), ignore=["D"]
        )
    if kind == "predictor":
        return ts.compile(given, decision=ts.predictor(model, background()), ignore=["D"])
    if kind == "diagram":
        given = ts.Network.from_tables(given.to_tables() | {"act": (["wait", "treat"], [], [0.5, 0.5])})
        whole = ts.Model(given, {"act": ()}, {"gain": _utility(given)}, {})
        return ts.compile(given, decision=whole.best_action("act"), hidden=TESTS, ignore=["D"])
    decision = {
        "threshold": YES,
        "bands": {"decision": ts.bands(("D", "1"), {"home": 0, "watch": 0.2, "treat": 0.8})},
        "most probable": {"decision": ts.most_probable("D")},
        "utilities": {
            "decision": ts.best_action("D", {"wait": {"0": 5, "1": -4}, "treat": {"0": 0, "1": 3}})
        },
    }
    return ts.compile(given, **{"hidden": TESTS} | decision[kind])


def _utility(given):
    from tensorsdp.model.rules.diagram import Utility

    return Utility({name: given.states(name) for name in ("act", "D")}, np.array([[5.0, -4], [0, 3]]))


def live_loop(rule, table, known=("age", "site")):
    """Ask `next` until it is done. Gives each case's tests that could be had, and the last advice."""
    whole = table.to_dict("records")
    rows = [{name: case[name] for name in known} for case in whole]
    taken = [[] for _ in rows]
    while any((advice := rule.next(rows)).test):
        for row, case, own, test in zip(rows, whole, taken, advice.test, strict=True):
            names = [name for name in ((test,) if isinstance(test, str) else test or ()) if name not in row]
            row |= {name: "unavailable" if pd.isna(case[name]) else case[name] for name in names}
            own += [test] * any(row[name] != "unavailable" for name in names)
    return list(map(tuple, taken)), advice


def with_gaps(table, share, names=("T2", "T0"), seed=0):
    table = table.astype(dict.fromkeys(names, float))
    for at, name in enumerate(names):
        table.loc[np.random.default_rng([seed, at]).random(len(table)) < share, name] = np.nan
    return table
