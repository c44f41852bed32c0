"""Every method and runner against enumeration in exact fractions, on random networks with zeros and ties."""

import functools

import numpy as np
import pytest

from tensorsdp.model.options import METHODS
from tests.oracle import assert_agrees, random_case
from tests.routes import ROUTES, forced
from tests.seeds import SEEDS, seeds

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

NO_VARIANCE = ("variance", "chebyshev_bound")


@functools.cache
def solved(seed):
    case = random_case(seed, soft=seed % 3 == 0, most_probable=seed % 5 == 0)
    return case, [case.answer(row) for row in range(len(case.readings))]


def check(seed, skip=(), solve=solved, **options):
    case, answers = solve(seed)
    result = case.compile(**options).evaluate(case.readings, **case.soft())
    for row, expected in enumerate(answers):
        try:
            assert_agrees(result, row, expected, skip)
        except AssertionError as error:
            error.add_note(f"seed {seed}, row {row}")
            raise
    return result, answers


@pytest.mark.filterwarnings("ignore::tensorsdp.IntervalWarning")
@pytest.mark.parametrize("method", METHODS)
def test_every_method_agrees_with_fractions(method):
    exact = method not in ("bound", "certified", "sampled")
    for seed in SEEDS:
        if method in ("bound", "certified") and solved(seed)[0].chosen is None:
            continue
        options = {"tolerance": 0.05, "confidence": 1 - 1e-9} if method == "sampled" else {}
        result, answers = check(seed, () if exact else ("sdp",), method=method, **options)
        for row in np.flatnonzero(result.ok):
            assert result.sdp_lower[row] - 1e-12 <= answers[row]["sdp"] <= result.sdp_upper[row] + 1e-12, seed
            assert result.guarantee[row] == ("exact" if exact else method.replace("bound", "certified"))
            assert not exact or result.sdp_lower[row] == result.sdp[row] == result.sdp_upper[row]
            assert not result.chebyshev_bound[row] > answers[row]["sdp"] + 1e-7
        assert method != "bound" or np.isnan(result.sdp).all()


@pytest.mark.parametrize("variance", [True, False])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_agrees_with_fractions(route, variance):
    with forced(route):
        for seed in seeds(10 if "thorough" in route else 25, f"{route} {variance}"):
            result, _ = check(seed, () if variance else NO_VARIANCE, method="exact", variance=variance)
            assert variance or np.isnan(result.variance).all()


@pytest.mark.parametrize(
    ("route", "where"),
    [
        ("lanes", "tensorsdp.backends.numba.lanes.fused"),
        ("circuit", "tensorsdp.backends.numba.lanes.lower_circuit"),
        ("extended", "tensorsdp.contraction.extended.ExtendedFloat.__truediv__"),
        ("tiled", "tensorsdp.backends.numba.backend.tiled_sweep"),
        ("sorted", "tensorsdp.backends.numba.backend.sorted_sweep"),
        ("condensed", "tensorsdp.methods.exact_row.plan.ExactRowPlan.answer"),
        ("sliced", "tensorsdp.methods.exact_row.slices.spans"),
    ],
)
def test_forcing_a_route_takes_it(route, where):
    taken = 0
    with forced(route) as patch:
        patch.setattr(where, lambda *_: 1 / 0)
        for seed in range(60):
            try:
                check(seed, NO_VARIANCE, method="exact", variance=False)
            except ZeroDivisionError:
                taken += 1
    assert taken >= 8


@pytest.mark.parametrize("method", ["exact", "dense", "enumerate"])
def test_extended_arithmetic_agrees_with_fractions(method):
    with forced("extended"):
        for seed in SEEDS[::3]:
            check(seed, method=method)


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_each_row_alone_agrees_with_fractions(method):
    for seed in SEEDS[::2]:
        case, answers = solved(seed)
        for row, expected in enumerate(answers):
            observed, case.observed = case.observed, None
            query, case.observed = case.compile(method=method), observed
            assert_agrees(query.evaluate(case.readings[row], **case.soft([row])), 0, expected)


def test_health_variables_leave_every_posterior_unchanged():
    for seed in SEEDS:
        case = random_case(seed, most_probable=True)
        network = case.network()
        if any(0 < each < 1e-12 for name in case.sensors for each in network.table(name).flat):
            case.health = "independent"  # The other model takes so small a weight for 0.
        for name in set(case.tables) - {*case.hidden, *case.observed}:
            case.variable = name
            result = case.compile().evaluate(case.readings)
            for row in np.flatnonzero(result.ok):
                plain = network.posterior(name, case.readings[row])
                assert result.probability[row] == pytest.approx(plain[result.state[row]], abs=1e-12)
