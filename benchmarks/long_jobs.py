"""Long jobs with every default, in inferences a row: `python -m benchmarks.long_jobs [PATTERN]`.

Each distinct row has read a quarter of the leaves. Each job compiles a new query, so its planning counts.
"""

import os
import re
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import tensorsdp as ts
from benchmarks.cohorts import cohort


def with_hidden(name, hidden, rows, data):
    """With only the first so many leaves hidden."""
    work = cohort(data, name)
    work.keywords["hidden"] = work.observed[:hidden]
    return work, rows


def at_random(name, seed, rows, data):
    """On a random inner variable: by a threshold for an odd seed, and else its likeliest state."""
    work = cohort(data, name, {"decision": ("", "")})
    inner = [
        each for each in work.network.variables if each not in work.observed and work.network.parents(each)
    ]
    variable = np.random.default_rng(seed).choice(inner).item()
    by_threshold = {"decision": (variable, work.network.states(variable)[0]), "threshold": 0.5}
    work.keywords |= by_threshold if seed % 2 else {"decision": ts.most_probable(variable)}
    return work, rows


JOBS = {
    **{
        f"hepar2, {hidden} hidden": partial(with_hidden, "hepar2", hidden, 20_000)
        for hidden in (15, 20, 30, 41)
    },
    "pathfinder": lambda data: (cohort(data, "pathfinder"), 5000),
    **{f"andes {seed}": partial(at_random, "andes", seed, 2000) for seed in range(5, 15)},
    **{
        f"{name} {seed}": partial(at_random, name, seed, 2000)
        for name in ("hailfinder", "win95pts")
        for seed in (1, 2)
    },
}
_WITH_AND_WITHOUT_A_LEVEL = [
    *(("hepar2", hidden) for hidden in (8, 12, 15, 41)),
    ("andes", 15),
    ("andes", 20),
    ("pathfinder", 4),
]


def timed(query, codes):
    start = time.perf_counter()
    return query.evaluate_codes(codes), time.perf_counter() - start


def main(pattern=""):
    data = Path(os.environ["TENSORSDP_DATA"])
    for name, job in JOBS.items():
        if re.search(pattern, name):
            work, rows = job(data)
            codes = work.codes(rows, distinct=True)
            result, seconds = timed(work.compile(), codes)
            each = seconds / rows / work.inference_seconds()
            exact = np.mean(result.guarantee == "exact")
            print(
                f"{name:<22}{each:6.2f} inferences a row; {exact:4.0%} exact; {result.draws.mean():,.0f} draws a row"
            )
    for name, rows in {"hepar2": 20_000, "pathfinder": 3000, "pigs": 200}.items():
        if re.search(pattern, f"verdicts on {name}"):
            work = cohort(data, name)
            codes = work.codes(rows, distinct=True)
            queries = [work.compile(min_sdp=0.9, threads=threads) for threads in (1, 2)]
            one, two = np.min([[timed(query, codes)[1] for query in queries] for _ in range(4)], axis=0)
            each = one / rows / work.inference_seconds()
            print(
                f"verdicts on {name}: {each:.2f} inferences a row; two threads are {one / two:.2f} times as fast"
            )
    for name, hidden in _WITH_AND_WITHOUT_A_LEVEL:
        if re.search(pattern, title := f"a level on {name}, {hidden} hidden"):
            work, rows = with_hidden(name, hidden, 2000, data)
            codes = work.codes(rows, distinct=True)
            default, verdict = (
                min(timed(work.compile(**level), codes)[1] for _ in range(3))
                for level in ({}, {"min_sdp": 0.9})
            )
            print(f"{title}: the verdict takes {verdict / default:.2f} times as long as the default")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(*sys.argv[1:])
