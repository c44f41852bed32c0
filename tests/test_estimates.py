"""The analysis calls at any size of H: `posteriors`, and estimates from draws."""

import numpy as np
import pytest

import tensorsdp as ts
from tensorsdp import tuning
from tests.oracle import add, random_case
from tests.routes import forced
from tests.test_large import naive

quietly = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning", "ignore::tensorsdp.IntervalWarning")
SURE = {"method": "sampled", "tolerance": 0.03, "confidence": 1 - 1e-6}


@quietly
@pytest.mark.parametrize("route", ["numpy", "lanes, tuned", "extended"])
def test_posteriors_agree_with_fractions(route):
    for seed in range(50):
        case = random_case(seed, soft=seed % 2 == 0, most_variables=6)
        case.health = "independent"  # The other model takes a weight of 1e-20 for 0.
        with forced(route):
            found = case.compile().posteriors(case.readings, **case.soft())
        assert list(found) == list(case.tables)
        case.chosen, case.hidden, case.sensors, case.known = None, [], [], {}
        for case.variable, table in found.items():
            for row, shares in enumerate(table):
                masses = add(case.scenarios(row)[1].values())
                expected = [float(each / sum(masses)) for each in masses] or np.nan
                np.testing.assert_allclose(shares, expected, rtol=1e-11, atol=1e-300)


def test_posteriors_of_named_variables():
    query = naive(3)
    assert {name: each.shape for name, each in query.posteriors([{}, {}], ["F2", "D"]).items()} == {
        "F2": (2, 2),
        "D": (2, 2),
    }
    assert query.posteriors({}, []) == {}
    with pytest.raises(ts.QueryError, match="variables: 'F9' is not a variable"):
        query.posteriors({}, ["F9"])


@quietly
@pytest.mark.parametrize("listed", [1024, 1])
def test_estimates_are_within_the_tolerance_of_fractions(only_draws, monkeypatch, listed):
    monkeypatch.setattr(tuning, "LISTED_OUTCOMES", listed)
    inexact = 0
    for seed in range(50):
        case = random_case(seed, soft=seed % 3 == 0, most_probable=seed % 4 == 0)
        names = [*case.hidden, *(f"{name}_health" for name in case.sensors)]
        candidates, query = [(), *((name,) for name in names), tuple(names[:2])], case.compile(**SURE)
        expected = query.expected_sdp(case.readings, candidates, **case.soft())
        curve = case.chosen and query.sdp_curve(case.readings, [0.65, 0, 0.25], **case.soft())
        for row in range(len(expected)):
            if not (cells := list(case.scenarios(row)[1].values())):
                assert np.isnan(expected[row]).all()
                continue
            errors = abs(expected[row] - [float(case.expected_sdp(row, each)) for each in candidates])
            assert errors.max() <= 0.03, seed
            inexact += errors.max() > 1e-6
            for at, threshold in enumerate([0.65, 0, 0.25] if case.chosen else []):
                assert abs(curve[row, at] - float(case.sdp(cells, threshold) / sum(add(cells)))) <= 0.03
    assert inexact > 20


CALLS = {
    "expected_sdp": lambda query: query.expected_sdp({}, ["F1", "F2"])[0, 0],
    "sdp_curve": lambda query: query.sdp_curve({}, [0.5])[0, 0],
    "select_observations": lambda query: query.select_observations({}, {"F1": 1, "F2": 1}, 1).expected_sdp,
}


@pytest.mark.parametrize("method", ["auto", "sampled"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_past_the_limits_every_call_estimates_as_evaluate_does(call, method):
    with pytest.raises(ts.TooLargeError, match="method='auto'"):
        call(naive(120, method="exact"))
    with pytest.warns(ts.IntervalWarning, match="estimated by a sampled interval, to within ±0.0[12]"):
        assert 0.5 < call(naive(120, method=method, tolerance=0.02)) < 0.7
    assert call(naive(8, method=method)) == pytest.approx(call(naive(8, method="exact")), abs=1e-12)


def test_sensor_health_warns_without_sensors():
    with pytest.warns(ts.TensorSDPWarning, match="no sensors"):
        assert naive(3).sensor_health({}).sensors == ()
