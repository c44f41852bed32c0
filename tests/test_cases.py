import pytest

import tensorsdp as ts
from tests.cases import assert_holds, case_names, load_case
from tests.routes import forced

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

SMALL = [name for name in case_names() if not name.startswith(("large", "interval"))]


def evaluate(data, name, skip=(), **options):
    query, rows = load_case(data, name, **options)
    result = query.evaluate([row["reading"] for row in rows])
    assert_holds(result, rows, skip)
    return result


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("route", ["numpy", "lanes, tuned", "tiled", "condensed"])
def test_small_cases(data, name, route):
    with forced(route):
        evaluate(data, name)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("method", ["dense", "enumerate", "bound"])
def test_small_cases_by_the_other_methods(data, name, method):
    if name.startswith("separated") and method != "bound":
        with pytest.raises(ts.TooLargeError):
            evaluate(data, name, method=method)
        return
    query, rows = load_case(data, name, method=method)
    rows = rows[:1] if method == "enumerate" else rows
    assert_holds(query.evaluate([row["reading"] for row in rows]), rows, ["sdp"] * (method == "bound"))


@pytest.mark.parametrize("name", case_names("large-*"))
def test_large_cases(data, name):
    assert evaluate(data, name).guarantee[0] == "exact"


@pytest.mark.parametrize("name", case_names("interval-*"))
def test_interval_cases(data, name):
    with pytest.warns(ts.IntervalWarning, match="past the limit on work or memory"):
        result = evaluate(data, name)
    assert result.guarantee[0] == ("certified" if "naive" in name else "sampled")
    half_width = 1e-3 if "naive" in name else min(max((1 - result.sdp[0]) / 10, 1e-3), 1e-2)
    assert result.sdp_upper[0] - result.sdp_lower[0] <= 2 * half_width


@pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")
@pytest.mark.parametrize("name", case_names("sampled/*"))
def test_cases_with_every_leaf_hidden(data, name):
    assert evaluate(data, name, tolerance=0.02).ok.all()
