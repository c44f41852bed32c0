"""A tracker is never surer of a sensor than the row alone; and the user's own doubts and faults."""

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tests.tracking import logs
from tests.tracking.test_frozen import noise, plant, watch

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

FIELDS = ("probability", "sdp", "variance", "log_evidence")


def fire():
    tables = {"Fire": (["no", "yes"], [], [0.9, 0.1])}
    tables["A"] = ["low", "high"], ["Fire"], [[0.999, 0.001], [0.01, 0.99]]
    tables |= {name: (["low", "high"], ["Fire"], [[0.95, 0.05], [0.02, 0.98]]) for name in "BC"}
    network = ts.Network.from_tables(tables).with_bins({name: [-np.inf, 60, np.inf] for name in "ABC"})
    return ts.compile(
        network, decision=("Fire", "yes"), threshold=0.5, sensors=list("ABC"), health=ts.stuck(0.01)
    )


def quiet(rows):
    return pd.DataFrame(np.random.default_rng(0).normal(20, 1, (rows, 3)), columns=list("ABC"))


def faults_of(result, **options):
    episodes = result.episodes(**options).to_pandas().query("kind != 'decision'")
    return episodes[["kind", "name", "start", "end"]].values.tolist()


def assert_same(found, expected, rows=slice(None)):
    for field in FIELDS:
        assert getattr(found, field)[rows] == pytest.approx(getattr(expected, field)[rows], abs=1e-12), field


@pytest.mark.parametrize("sensors", [1, 3, 12])
def test_where_no_number_repeats_a_row_has_the_result_of_evaluate(sensors):
    query, log = plant(sensors), pd.DataFrame(noise(300, sensors))
    log = log.mask(np.random.default_rng(1).random(log.shape) < 0.2)
    assert_same(watch(query).update(log), query.evaluate(log))


@pytest.mark.parametrize("fault", ["offset", "drift", "garbage"])
def test_faults_in_a_real_log_leave_the_result_of_evaluate(data, fault):
    training, log, query = logs.air(data)
    sensors, random = [f"S{n}" for n in range(1, 6)], np.random.default_rng(0)
    clean, tracker = query.evaluate(log), watch(query, 48)
    tracker.update(training)
    errors = {"offset": 600, "drift": np.linspace(0, 1200, 300), "garbage": random.uniform(-600, 1200, 300)}
    log.loc[1100:1399, "S2"] += errors[fault]
    found, alone = tracker.update(log), query.evaluate(log)
    is_new = (log[sensors] != log[sensors].ffill().shift()).all(axis=1).to_numpy()
    assert_same(found, alone, is_new)
    assert (found.decision != clean.decision)[is_new].sum() > 10


def test_a_wrong_number_is_doubted_for_its_row_alone():
    log = quiet(100)
    log.loc[50:59, "A"] += 700
    log.loc[80, "A"] += 700
    result = watch(fire()).update(log)
    assert_same(result, fire().evaluate(log))
    assert faults_of(result) == [["doubted", "A", 50, 59], ["doubted", "A", 80, 80]]
    assert faults_of(result, min_rows=3) == [["doubted", "A", 50, 59]]


def test_a_sensor_that_never_repeated_is_named_soon_in_a_bin_that_it_has_not_seen():
    log = quiet(3200)
    log.loc[3000:, ["B", "C"]] += 700  # So that the other sensors give it no cause for doubt.
    log.loc[3000:, "A"] = 700.5
    result = watch(fire()).update(log)
    assert 3000 < np.argmax(result.health.truthful[:, 0] < 0.5) <= 3006
    assert faults_of(result) == [["stuck", "A", 3000, 3199]]


def test_a_column_of_doubts_is_each_rows_rate():
    query, log = plant(3), pd.DataFrame(noise(6, 3))
    doubts = [0.9, None, 0, 1, 0.001, None]
    result = watch(query).update(log.assign(S1_doubt=doubts))
    for row, doubt in enumerate(doubts):
        cells, rates = log.iloc[row].to_dict(), dict.fromkeys(log, 0.01)
        if doubt in (0, 1):
            cells["S1_health"] = "stuck" if doubt else "truthful"
        elif doubt is not None:
            rates["S1"] = doubt
        alone = ts.compile(
            query.network, decision=("D", "yes"), threshold=0.5, sensors=list(log), health=ts.stuck(rates)
        ).evaluate(cells)
        assert [result.probability[row], result.sdp[row]] == pytest.approx([*alone.probability, *alone.sdp])
    assert faults_of(result) == [["doubted", "S1", 0, 0], ["doubted", "S1", 3, 3]]


def test_a_small_doubt_does_not_clear_a_frozen_sensor():
    log = quiet(600).assign(A_doubt=0.0)
    log.loc[500:, "A"] = 20.5
    assert faults_of(watch(fire()).update(log)) == [["stuck", "A", 500, 599]]


@pytest.mark.parametrize("cell", [1.5, -0.1, "high", 90])
def test_a_doubt_that_is_no_probability(cell):
    log = {"S0": [0.1, 0.2], "S1": [0.1, 0.2], "S1_doubt": [0.5, cell]}
    with pytest.raises(ts.ReadingError, match=r"row 2, column 'S1_doubt': .* is no probability"):
        watch(plant()).update(log)
    assert watch(plant()).update(log, errors="mark").status.tolist() == ["ok", "invalid"]


def test_the_belief_about_a_fault_of_the_users_own():
    tables = {"D": (["yes", "no"], [], [0.3, 0.7]), "Offset": (["none", "high"], [], [0.9, 0.1])}
    tables["A"] = ["lo", "hi"], ["Offset", "D"], [[[0.2, 0.8], [0.9, 0.1]], [[0.05, 0.95], [0.1, 0.9]]]
    query = ts.compile(
        ts.Network.from_tables(tables), decision=("D", "yes"), threshold=0.5, hidden=["Offset"]
    )
    cells = ["hi", "hi", None, "hi", "lo", "hi"]
    result = query.over_time({"Offset": 20}).update({"A": cells}, posteriors=["Offset"])
    prior, keep = np.array([0.9, 0.1]), np.exp(-1 / 20)
    belief, likelihoods = prior, np.einsum("d,oda->ao", [0.3, 0.7], np.array(tables["A"][2]))
    for row, cell in enumerate(cells):
        belief = (keep * belief + (1 - keep) * prior) * (likelihoods[["lo", "hi"].index(cell)] if cell else 1)
        belief /= belief.sum()
        assert result.posteriors["Offset"][row] == pytest.approx(belief)
    assert result.to_pandas()["Offset_high"].tolist() == result.posteriors["Offset"][:, 1].tolist()
    with pytest.raises(ts.QueryError, match="posteriors: 'D' is not a variable that lasts"):
        query.over_time({"Offset": 20}).update({"A": cells}, posteriors=["D"])


def test_the_belief_about_a_lasting_decision_takes_the_doubts_in():
    query, log = plant(3), pd.DataFrame(noise(50, 3)).round(0).assign(S0_doubt=[0.7, None] * 25)
    tracker = query.over_time({"*_health": 20, "D": 10})
    result = tracker.update(log, posteriors=["D", "S0_health"])
    assert result.posteriors["D"][:, 0] == pytest.approx(result.probability)
    assert result.posteriors["S0_health"][:, 0] == pytest.approx(result.health.truthful[:, 0])
