"""Does `"auto"` choose well? Each job is timed under it, and under each route when that is forced.

    python -m benchmarks.routes [PATTERN]

Every time is that of a new query on one thread, with the kernels loaded. Only routes that give the same guarantees as
`"auto"` compete with it. A route is given up once it has clearly lost.
"""

import gc
import multiprocessing
import os
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import tensorsdp as ts
from benchmarks.cohorts import DECISIONS, leaves
from benchmarks.workloads import draw
from tensorsdp.methods import choose, effort, engine
from tests.test_reach import classifier

D = {"decision": ("D", "pos"), "threshold": 0.5}
_ROUNDS = 6


def jobs(data):
    """`{name: (network, the keywords of compile, the columns, rows, the share of blank cells)}`."""

    def with_leaves(name, question, hidden, rows, blank_share):
        network = ts.read_network(data / f"networks/bnlearn/{name}.bif.gz")
        tests = [each for each in leaves(network) if each != getattr(question["decision"], "variable", None)]
        chosen = np.random.default_rng(0).permutation(tests)[:hidden].tolist()
        return network, question | {"hidden": chosen}, tests, rows, blank_share

    def features(count, states, rows, blank_share, question=D, **more):
        network, names = classifier(count, states)
        return network, question | {"hidden": names} | more, names, rows, blank_share

    def sensors(network, rows):
        names = [name for name in network.variables if name[0] in "SF"]
        return network, D | {"sensors": names, "health": ts.stuck(0.02)}, names, rows, 0.1

    def score(name, items, rows):
        network = ts.read_network(data / f"networks/bnlearn/{name}.bif.gz")
        tests = leaves(network)
        points = {
            each: {state: at for at, state in enumerate(network.states(each))} for each in tests[:items]
        }
        return network, {"decision": ts.score(points, {"low": 0, "high": items // 2 + 1})}, tests, rows, 0.6

    hepar2 = DECISIONS["hepar2"]
    utilities = {"decision": ts.best_action("D", {"a": [9, -3], "b": [4, 2], "c": [-5, 3]})}
    return {
        "hepar2, 15 hidden, 2,000 rows": with_leaves("hepar2", hepar2, 15, 2000, 0.75),
        "hepar2, 16 hidden, half read, 1,000 rows": with_leaves("hepar2", hepar2, 16, 1000, 0.5),
        "hepar2, 20 hidden, 30 rows": with_leaves("hepar2", hepar2, 20, 30, 0.75),
        "hepar2, all hidden, most read, 3,000 rows": with_leaves("hepar2", hepar2, 99, 3000, 0.12),
        "hepar2, all hidden, 1,000 rows": with_leaves("hepar2", hepar2, 99, 1000, 0.75),
        "andes, 20 hidden, 200 rows": with_leaves("andes", DECISIONS["andes"], 20, 200, 0.5),
        "win95pts, all hidden, 5,000 rows": with_leaves(
            "win95pts", {"decision": ts.most_probable("PrtOn")}, 99, 5000, 0.75
        ),
        "alarm, all hidden, 20,000 rows": with_leaves(
            "alarm", {"decision": ("LVFAILURE", "TRUE"), "threshold": 0.1}, 99, 20_000, 0.5
        ),
        "hailfinder, all hidden, 500 rows": with_leaves(
            "hailfinder", {"decision": ts.most_probable("Scenario")}, 99, 500, 0.3
        ),
        "pathfinder, 8 hidden, 500 rows": with_leaves("pathfinder", DECISIONS["pathfinder"], 8, 500, 0.5),
        "30 features, a fifth missing, 2,000 rows": features(30, 4, 2000, 0.2),
        "30 features, two fifths missing, 200 rows": features(30, 4, 200, 0.4, variance=False),
        "200 features, few missing, 5,000 rows": features(200, 2, 5000, 0.02),
        "24 features, utilities, 1,000 rows": features(24, 2, 1000, 0.6, utilities),
        "40 features, all missing, one row": features(40, 2, 1, 1),
        "a chain of 20 sensors, 20 rows": sensors(ts.examples.chain(20), 20),
        "18 sensors, 2,000 rows": sensors(ts.examples.naive_bayes(18), 2000),
        "80 sensors, 2,000 rows": sensors(ts.examples.naive_bayes(80), 2000),
        "a score of 3 items on insurance, 5,000 rows": score("insurance", 3, 5000),
        "a score of 14 items on hepar2, 2,000 rows": score("hepar2", 14, 2000),
        "a score of 8 items on alarm, 300 rows": score("alarm", 8, 300),
    }


def timed(job, route, most_seconds):
    """The best time, the exact rows and the routes used; or None. It runs in a child process, which can be stopped."""
    network, question, observed, rows, blank_share = job
    codes = draw(network, observed, rows, blank_share, np.random.default_rng(0))
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        effort.USUAL = effort.USUAL._replace(route=route)
        used = set()
        engine.choose = lambda *given: (used.add(each.route) or each for each in choose.choose(*given))
        for _ in range(_ROUNDS):
            gc.collect()
            start = time.process_time()
            result = ts.compile(network, **question, observed=observed, threads=1).evaluate_codes(codes)
            sender.send((time.process_time() - start, (result.guarantee == "exact").tobytes(), used))

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    found = []
    while len(found) < _ROUNDS and sum(each[0] for each in found[1:]) < 2 and receiver.poll(most_seconds):
        found.append(receiver.recv())
    child.kill()
    child.join()
    return min(found, default=None)


def main(pattern=""):
    warnings.simplefilter("ignore")
    every = jobs(Path(os.environ["TENSORSDP_DATA"]))
    network, question, observed, rows, blank_share = every["18 sensors, 2,000 rows"]
    codes = draw(network, observed, 10 * rows, blank_share, np.random.default_rng(1))
    ts.compile(network, **question, observed=observed, threads=1).evaluate_codes(codes)
    assert "numba" in sys.modules, "the kernels are not loaded"

    for name, job in every.items():
        if not re.search(pattern, name):
            continue
        tiers = (choose.OWN_EXACT,) if "score" in name else (choose.EXACT, choose.DRAWN)
        seconds, exact, used = timed(job, None, 120)
        forced = {route: timed(job, route, seconds + 2) for tier in tiers for route in tier}
        alike = {
            route: found[0]
            for route, found in forced.items()
            if found and found[1] == exact and route in found[2]
        }
        ratio = seconds / min(alike.values(), default=seconds)
        times = ", ".join(
            f"{route} {each:.2f}" for route, each in sorted(alike.items(), key=lambda each: each[1])
        )
        share = np.frombuffer(exact, bool).mean()
        print(
            f"{ratio:5.2f}  {name}: {seconds:.2f} s by {'+'.join(used) or 'shared'}, {share:.0%} exact; {times}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
