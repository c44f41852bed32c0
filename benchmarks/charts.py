"""Charts beside `calibrate`, at the same promise, on held-out rows: `python -m benchmarks.charts [PATTERN]`.

Each figure is a mean over five random divisions into thirds, but for loans, which has one.
For a score, cut-offs on the running total are a rival.
"""

import os
import re
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom, gmean
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import tensorsdp as ts
from benchmarks.cohorts import cohort
from tests.learning import tables

SPLITS = 5
MOST_ROWS = 18_000


def thirds(table, seed):
    shuffled = table.sample(frac=1, random_state=seed)[:MOST_ROWS]
    return shuffled[0::3], shuffled[1::3], shuffled[2::3]


def scored(answers, cut, miss, seed):
    learning, past, new = thirds(answers, seed)
    rule = ts.score(dict.fromkeys(answers, 1), {"negative": 0, "positive": cut})
    return ts.compile(ts.learn(learning), decision=rule, threads=1), past, new, {"miss": miss}, cut


def phq9(data, seed):
    answers = tables.load(data, "phq9").filter(regex=r"^Q\d$")
    answers = answers[answers.isin(range(4)).all(axis=1)].astype(int)
    return scored(answers, 10, {"negative": 0.01, "positive": 0.05}, seed)


def dark_triad(scale, data, seed):
    """The highest quarter of the totals is positive."""
    answers = pd.read_csv(data / "data/tables/sd3.tsv.gz", sep="\t").filter(regex=rf"^{scale}\d$")
    answers = answers[(answers > 0).all(axis=1)]
    return scored(
        answers, int(answers.sum(axis=1).quantile(0.75)), {"negative": 0.05, "positive": 0.05}, seed
    )


def labelled(name, miss, data, seed):
    learning, past, new = thirds(tables.load(data, name), seed)
    network = ts.learn(learning, "label")
    tests = [each for each in network.variables if each not in ("label", "_group")]
    query = ts.compile(network, decision=ts.most_probable("label"), hidden=tests, threads=1)
    return query, past, new, {"miss": miss, "gaps": "unavailable"}, None


def simulated(name, decision, data, seed):
    work = cohort(data, name, decision, blank_share=0)
    _, past, new = thirds(work.table(work.codes(6000)).to_pandas(), seed)
    return work.compile(), past, new, {"miss": 0.05}, None


def loans(data, seed):
    """A gap is an answer, which the model gets as it is."""
    table = tables.load(data, "loans").astype({"Reason": "category", "Job": "category"})
    learning, past, new = thirds(table, seed)
    inputs = learning.drop(columns="Default")
    rule = ts.predictor(HistGradientBoostingClassifier(random_state=0).fit(inputs, learning.Default), inputs)
    network = ts.learn(learning, "Default", unanswered=["*"], missing=[])
    return ts.compile(network, decision=rule, ignore=["Default"], threads=1), past, new, {"miss": 0.1}, None


JOBS = {
    "PHQ-9": phq9,
    **{f"sd3 {scale}": partial(dark_triad, scale) for scale in "MNP"},
    "vote": partial(labelled, "vote", 0.1),
    "mushroom": partial(labelled, "mushroom", 0.02),
    "hepar2": partial(simulated, "hepar2", None),
    "win95pts": partial(simulated, "win95pts", {"decision": ("PrtDriver", "Yes"), "threshold": 0.9}),
    "boosting on loans": loans,
}


def with_cut_offs(past, new, cut, miss):
    """The mean items asked in one order, until the running total leaves the band that a calibration gives.

    A total is held against the same part of the cut-off. Each decision's margin is as narrow as its misses allow.
    """
    order = past.corrwith(past.sum(axis=1)).sort_values(ascending=False).index
    near = past[(past.sum(axis=1) - cut + 0.5).abs() <= 1.5][order]
    left = np.sqrt(np.arange(len(order))[::-1] + 1e-9)

    def leads(table):
        return ((table[order].cumsum(axis=1) - near.mean().cumsum()).to_numpy() / left)[:, :-1]

    margins = []
    for sign, own in ((1, past.sum(axis=1) < cut), (-1, past.sum(axis=1) >= cut)):
        worst = np.sort((sign * leads(past[own])).max(axis=1))[::-1]
        share = miss["negative" if sign == 1 else "positive"]
        margins.append(worst[np.count_nonzero(binom.cdf(range(len(worst)), len(worst), share) <= 0.05) - 1])
    stops = (leads(new) > margins[0]) | (-leads(new) > margins[1])
    return np.where(stops.any(axis=1), stops.argmax(axis=1) + 1, len(order)).mean()


def timed(call, *arguments, **keywords):
    start = time.perf_counter()
    return call(*arguments, **keywords), time.perf_counter() - start


def figures(job, is_unequal, data, seed):
    query, past, new, wishes, cut = job(data, seed)
    prices = np.random.default_rng(seed).choice([1, 2, 5, 10, 20], len(query.hidden)).tolist()
    costs = dict(zip(query.hidden, prices, strict=True)) if is_unequal else None
    chart, to_build = timed(query.replace().chart, past, costs, **wishes)
    calibration, to_calibrate = timed(query.replace().calibrate, past, costs, **wishes)
    by_chart, walking = timed(chart.replay, new)
    by_query, replaying = timed(calibration.query.replay, new)
    of_chart, of_query = by_chart.summary(), by_query.summary()
    return {
        "chart": of_chart.mean_cost,
        "calibrate": of_query.mean_cost,
        "cut-offs": with_cut_offs(past, new, cut, wishes["miss"]) if cut and not is_unequal else np.nan,
        "steps": len(chart),
        "missed/allowed": max(
            float(share) / chart.promise.miss[key] for key, share in of_chart.missed.items()
        ),
        "s to build": to_build,
        "s to calibrate": to_calibrate,
        "replay, times": replaying / walking,
    }


def main(pattern=""):
    data = Path(os.environ["TENSORSDP_DATA"])
    figures(JOBS["hepar2"], False, data, SPLITS)  # It loads the kernels.
    for is_unequal in (False, True):
        lines = {
            name: pd.DataFrame(
                [figures(job, is_unequal, data, seed) for seed in range(1 if job is loans else SPLITS)]
            ).mean()
            for name, job in JOBS.items()
            if re.search(pattern, name) and not (is_unequal and job is loans)
        }
        if lines:
            table = pd.DataFrame(lines).T.assign(ratio=lambda table: table.chart / table.calibrate)
            print(table.round(2).to_string())
            overall = gmean(table.ratio.drop("boosting on loans", errors="ignore"))
            print(
                f"{'Unequal' if is_unequal else 'Equal'} costs, the geometric mean without loans: {overall:.2f}\n"
            )


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(*sys.argv[1:])
