"""Episodes for an operator: blind stretches, and a log that comes in several calls."""

import itertools

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tests.seeds import seeds
from tests.tracking.test_doubts import faults_of, fire, quiet
from tests.tracking.test_frozen import plant, watch

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")


def test_rows_with_nothing_read_are_one_episode_and_never_stable():
    log = quiet(300)
    log.loc[100:149] = log.loc[200:259, "B"] = np.nan
    result = watch(fire()).update(log)
    assert faults_of(result) == [["blind", "", 100, 149], ["silent", "B", 200, 259]]
    result = watch(plant(min_sdp=0.5)).update({"S0": [0.1, None, 0.2], "S1": [0.1, None, None]})
    assert result.sdp[1] == 1 and result.stable.tolist() == [True, False, True]


def troubled_log(seed, rows=400):
    """Two units, with freezes, offsets, outages, doubts, inspections and bad cells."""
    random = np.random.default_rng(seed)
    log = pd.DataFrame(random.normal(20, 1, (rows, 3)), columns=list("ABC"))
    log = log.assign(
        B_doubt=np.nan, C_health=None, bed=random.choice(["a", "b"], rows), t=np.arange(rows) * 1.0
    )
    log.loc[20:39, ["A", "B"]] += 700
    for _ in range(14):
        start, name = random.integers(rows), random.choice(list("ABC"))
        span = slice(start, start + random.choice([0, 2, 10, 50]))
        match random.integers(7):
            case 0 | 1:
                log.loc[span, name] = random.choice([20.5, 700.5])
            case 2:
                log.loc[span, random.permutation(list("ABC"))[: random.integers(1, 4)]] += 700
            case 3:
                log.loc[span, name] = np.nan
            case 4:
                log.loc[span, list("ABC")] = np.nan
            case 5:
                log.loc[span, "B_doubt"] = random.choice([0.95, 7])
            case 6:
                log.loc[span, "C_health"] = random.choice(["stuck", "truthful"])
    return log


def in_order(table):
    return sorted(map(tuple, table.values.tolist()))


@pytest.mark.parametrize("seed", seeds(30))
def test_a_log_in_any_pieces_has_the_episodes_of_one_call(seed):
    log, random = troubled_log(seed), np.random.default_rng(seed)
    timing = {"unit": "bed", "time": "t" if seed % 2 else None}
    duration, least = "60s" if seed % 2 else 30, int(random.choice([1, 3]))
    expected = watch(fire(), duration, **timing).update(log, errors="mark").episodes(least).to_pandas()
    tracker, episodes = watch(fire(), duration, **timing), ts.EpisodeLog(least)
    cuts = [0, *np.sort(random.choice(len(log), random.choice([3, 60]))), len(log)]
    parts = [episodes.add(tracker.update(log[a:b], errors="mark")) for a, b in itertools.pairwise(cuts)]
    found = [line for part in (*parts, episodes.ongoing()) for line in in_order(part.to_pandas())]
    assert sorted(found) == in_order(expected) != []


def test_an_episode_is_given_by_the_row_that_ends_it():
    log, tracker, episodes = quiet(520), watch(fire()), ts.EpisodeLog()
    log.loc[500:514, "A"] = 20.5
    assert not len(episodes.add(tracker.update(log[:515])))
    assert episodes.ongoing().kind.tolist() == ["stuck"]
    assert in_order(episodes.add(tracker.update(log[515:516])).to_pandas()) == [
        (None, "stuck", "A", 500, 514, 15)
    ]
    assert not len(episodes.ongoing())
