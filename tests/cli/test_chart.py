import pytest

import tensorsdp as ts
from tests.cli.conftest import call
from tests.observing import worlds

CHART = ["chart", "world.bif", "past.csv", "--decision", "D=1", "--threshold", "0.5", "--hidden", "T*"]


@pytest.fixture(autouse=True)
def _files(folder):
    ts.write_network(worlds.network(), "world.bif")
    worlds.cases(1500, 0).to_csv("past.csv", index=False)


def test_it_writes_the_chart_of_the_library_and_compares_its_cost(folder):
    said = call(*CHART, "--miss", "0.1", "--costs", "T*=1,T5=8", "-o", "a.json", "-o", "a.html").stderr
    costs = dict.fromkeys(worlds.TESTS, 1) | {"T5": 8}
    query, past = worlds.query("threshold"), worlds.cases(1500, 0)
    chart = query.chart(past, costs, miss=0.1)
    assert repr(ts.read_chart("a.json")) == repr(chart) and (folder / "a.html").exists()
    own, other = (
        each.summary().mean_cost
        for each in (chart.replay(past), query.calibrate(past, costs, miss=0.1).replay)
    )
    assert f"is {own:.4g}, against {other:.4g} under `calibrate`" in " ".join(said.split())
    assert call(*CHART).stdout.startswith("1. ")


def test_a_refusal_writes_nothing(folder):
    worlds.cases(4000, 0, noise=0.5).to_csv("past.csv", index=False)
    assert "Raise --steps" in call(*CHART, "--miss", "0.01", "--steps", "1", "-o", "a.html", status=1).stderr
    assert "end its name with" in call(*CHART, "-o", "a.html", "-o", "a.pdf", status=1).stderr
    assert not list(folder.glob("a.*"))
