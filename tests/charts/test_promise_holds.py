"""The promise of the chart itself, over hundreds of samples. The true shares of misses are summed exactly."""

import numpy as np
import pytest
from scipy.stats import binom

from tests.observing import worlds
from tests.observing.test_promise_holds import KINDS, chances, drawn
from tests.seeds import seeds


@pytest.mark.parametrize(
    ("kind", "costs"),
    [("threshold", None), ("bands", worlds.COSTS), ("predictor", worlds.COSTS), ("score", None)],
)
def test_the_promise_holds_although_the_network_is_wrong(kind, costs):
    query, weights = worlds.query(kind), chances(0.35)
    worst = []
    for seed in seeds(100, kind):
        past = drawn(weights, 600, np.random.default_rng(seed))
        replay = query.chart(past, costs, miss=0.15, confidence=0.7).replay(KINDS)
        of_each = (replay.full_decision == each for each in set(replay.full_decision))
        worst.append(max(np.average(~replay.agrees[own], weights=weights[own]) for own in of_each))
    assert (
        np.count_nonzero(np.array(worst) > 0.15) <= binom.ppf(0.99, len(worst), 0.3) and np.mean(worst) > 0.07
    )
