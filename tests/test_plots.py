import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import tensorsdp as ts
from tensorsdp import plot
from tensorsdp.plot.canvas import FRAGILE, STABLE

READING = {"S1": "pos", "S2": "neg"}


@pytest.fixture
def ax():
    return Figure().subplots()


def figure1(threshold=0.6, **keywords):
    network = ts.examples.figure1()
    return ts.compile(network, decision=("D", "pos"), threshold=threshold, sensors=["S1", "S2"], **keywords)


def bayes(tests, **keywords):
    hidden = [f"F{at + 1}" for at in range(tests)]
    network = ts.examples.naive_bayes(tests)
    return ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=hidden, **keywords)


def certain(threshold):
    """X settles D, so Q is 0 or 1; and S = off is impossible."""
    network = ts.Network.from_tables(
        {
            "D": (["y", "n"], [], [0.3, 0.7]),
            "X": (["a", "b"], ["D"], [[1, 0], [0, 1]]),
            "S": (["on", "off"], [], [1, 0]),
        }
    )
    return ts.compile(network, decision=("D", "y"), threshold=threshold, hidden=["X"])


def mass(ax, colour):
    return sum(bar.get_height() for bar in ax.patches if to_hex(bar.get_facecolor()) == colour)


def line(ax, start):
    (found,) = (each for each in ax.lines if each.get_label().startswith(start))
    return found.get_xydata()[0]


def dots(ax, colour):
    return np.vstack([c.get_offsets() for c in ax.collections if to_hex(c.get_facecolor()[0]) == colour])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


# Some Q(h) are 0.5, 0.82 and 0.9 exactly; at 0.7 and above, the decision is no.
@pytest.mark.parametrize("threshold", [0, 0.001, 0.5, 0.6, 0.613, 0.7, 0.82, 0.9, 0.999, 1])
def test_each_bar_holds_its_scenarios(ax, threshold):
    query = figure1(threshold)
    assert plot.distribution(query, READING, ax=ax) is ax
    table, result = query.mechanisms(READING), query.evaluate(READING)
    q = table.probability + 1e-10
    for bar in ax.patches:
        inside = (bar.get_x() <= q) & (q < bar.get_x() + bar.get_width())
        assert bar.get_height() == pytest.approx(table.posterior[inside].sum(), abs=1e-12)
    assert (mass(ax, STABLE), mass(ax, FRAGILE)) == pytest.approx((result.sdp[0], 1 - result.sdp[0]))
    assert (line(ax, "T =")[0], line(ax, "Pr(d")[0]) == pytest.approx((threshold, result.probability[0]))


@pytest.mark.parametrize(("threshold", "sdp"), [(0, 1), (1e-30, 0.3), (0.3, 0.3), (0.5, 0.7), (1, 0.7)])
def test_mass_at_the_ends_of_the_scale_is_visible(ax, threshold, sdp):
    plot.distribution(certain(threshold), {}, ax=ax)
    bars = sorted((bar for bar in ax.patches if bar.get_height() > 1e-12), key=lambda bar: bar.get_x())
    assert [bar.get_height() for bar in bars] == pytest.approx([0.7, 0.3])
    assert min(bar.get_width() for bar in bars) > 0.009
    assert mass(ax, STABLE) == pytest.approx(sdp)


def test_the_curve_is_the_sdp_at_each_threshold(ax):
    query = figure1()
    plot.sdp_curve(query, READING, ax=ax)
    table, result = query.mechanisms(READING), query.evaluate(READING)
    for side, reaches in zip(ax.lines[:2], (True, False), strict=True):
        thresholds, sdp = side.get_data()
        same = (table.probability >= thresholds[:, None] * (1 - 1e-12)) == reaches
        assert sdp == pytest.approx(same @ table.posterior)
        assert thresholds[[0, -1]] == pytest.approx(sorted([0 if reaches else 1, result.probability[0]]))
    assert line(ax, "SDP at T") == pytest.approx([0.6, result.sdp[0]])


def test_scenarios_that_cannot_be_listed():
    reading = {f"S{at}": "pos" if at % 3 else "neg" for at in range(1, 31)}
    query = ts.compile(ts.examples.chain(30), decision=("D", "pos"), threshold=0.6, sensors=list(reading))
    with pytest.raises(ts.TooLargeError):
        query.mechanisms(reading)
    left, right = Figure().subplots(1, 2)
    sdp = query.evaluate(reading).sdp[0]
    assert mass(plot.distribution(query, reading, ax=left), STABLE) == pytest.approx(sdp)
    assert line(plot.sdp_curve(query, reading, ax=right), "SDP at T")[1] == pytest.approx(sdp)


def test_soft_evidence(ax):
    soft = {"likelihoods": {"X1": [[1, 4]]}}
    plot.distribution(figure1(), READING, bins=10, ax=ax, **soft)
    assert len(ax.patches) == 10
    assert mass(ax, STABLE) == pytest.approx(figure1().evaluate(READING, **soft).sdp[0])


@pytest.mark.parametrize("method", ["auto", "bound"])
def test_fragile_rows(ax, method):
    with pytest.warns(ts.RowWarning):
        result = figure1(method=method).evaluate(
            [{"S1": "pos", "S2": "pos"}, READING, READING, {"S1": "oops"}], errors="mark"
        )
    plot.fragile_rows(result, below=0.7, ax=ax)
    points = np.column_stack([result.probability, result.sdp_lower])
    assert (dots(ax, STABLE).tolist(), dots(ax, FRAGILE).tolist()) == (
        points[:1].tolist(),
        points[1:2].tolist(),
    )
    assert legend(ax) == ["SDP ≥ 0.7: 1 of 3", "fragile, SDP < 0.7: 2 of 3", "T = 0.6"]
    assert ("interval" in ax.get_ylabel()) == (method == "bound")


def test_a_million_rows_keep_their_counts_and_their_worst(ax):
    query = bayes(9, observed=[f"F{at + 1}" for at in range(9)])
    result = query.evaluate_codes(np.random.default_rng(0).integers(-1, 2, (10**6, 9), dtype=np.int8))
    plot.fragile_rows(result, ax=ax)
    fragile, stable = dots(ax, FRAGILE), dots(ax, STABLE)
    assert f"fragile, SDP < 0.9: {(result.sdp < 0.9).sum():,} of 1,000,000" in legend(ax)
    assert fragile[:, 1].max() < 0.9 <= stable[:, 1].min()
    assert fragile[:, 1].min() == result.sdp.min()
    drawn, rows = np.vstack([fragile, stable]) @ [1, 1j], np.unique(result.probability + 1j * result.sdp)
    assert len(drawn) < 20_000
    assert np.isin(drawn, rows).all()
    assert np.abs(rows[::50, None] - drawn).min(axis=1).max() < 0.006


def test_no_rows_and_no_threshold(ax):
    query = ts.compile(ts.examples.figure1(), decision=ts.most_probable("D"), sensors=["S1", "S2"])
    assert not plot.fragile_rows(query.evaluate([]), ax=ax).collections
    assert legend(plot.fragile_rows(query.evaluate(READING), ax=ax)) == ["fragile, SDP < 0.9: 1 of 1"]
    with pytest.raises(ts.QueryError, match="needs a threshold"):
        plot.distribution(query, READING, ax=ax)


@pytest.mark.parametrize("draw", [plot.distribution, plot.sdp_curve])
def test_names_stay_text(ax, draw):
    name, states = "_cost $\\oops{", ["$5_\x1b", "b", "c"]
    network = ts.Network.from_tables({name: (states, [], [0.5, 0.3, 0.2])})
    draw(ts.compile(network, decision=(name, states[:2]), threshold=0.5, hidden=[]), {}, ax=ax)
    assert "_cost $\\oops{=$5_\\x1b or b" in ax.get_xlabel()
    ax.figure.savefig(io.BytesIO(), format="svg")  # As mathtext, the label would not parse.


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda ax: plot.distribution(figure1(), [READING] * 2, ax=ax),
            ts.ReadingError,
            "one reading, not 2",
        ),
        (lambda ax: plot.sdp_curve(certain(0.5), {"S": "off"}, ax=ax), ts.ReadingError, "impossible"),
        (lambda ax: plot.distribution(figure1(), READING, bins=0, ax=ax), ts.QueryError, "bins is 0"),
        (lambda ax: plot.distribution(figure1(), READING, bins=10**9, ax=ax), ts.QueryError, "at most"),
        (lambda ax: plot.sdp_curve(figure1(), READING, ax=[ax]), ts.QueryError, "one matplotlib Axes"),
        (lambda ax: plot.sdp_curve(READING, READING, ax=ax), ts.QueryError, "takes a Query"),
        (lambda ax: plot.fragile_rows(figure1(), ax=ax), ts.QueryError, "takes a Result"),
        (lambda ax: plot.fragile_rows(figure1().evaluate({}), below=90, ax=ax), ts.QueryError, "below is 90"),
        (
            lambda ax: plot.distribution(bayes(60, method="exact"), {}, ax=ax),
            ts.TooLargeError,
            "max_work|memory_limit",
        ),
    ],
)
def test_refusals_draw_nothing(ax, call, error, message):
    with pytest.raises(error, match=message):
        call(ax)
    assert not ax.has_data()


def test_without_axes_the_figure_is_pyplots():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    ax = plot.sdp_curve(figure1(), READING)
    assert pyplot.gca() is ax
    pyplot.close(ax.figure)


def test_matplotlib_is_needed_only_to_draw():
    code = "import sys; sys.modules['matplotlib'] = None; import tensorsdp.cli, tensorsdp.plot as p; "
    done = subprocess.run(
        [sys.executable, "-c", code + "p.fragile_rows(None)"], capture_output=True, text=True
    )
    assert "TensorSDPError: plots need matplotlib: pip install matplotlib" in done.stderr.splitlines()[-1]
