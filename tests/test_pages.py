"""The report, and what a notebook shows."""

import hashlib
import os
import re
import shutil
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tensorsdp.reporting import Report
from tests.learning import tables

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")

FIGURE = {"decision": ("D", "pos"), "threshold": 0.6, "sensors": ["S1", "S2"]}
OFFLINE = ["--disable-quic", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
MARKUP = '"><img src=x onerror=alert(1)><script>alert(1)</script>$x$&amp;{{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.tables, self.text, self._cell = Counter(), [], "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
        self._cell = tag in ("td", "th")

    def handle_endtag(self, tag):
        self._cell = False

    def handle_data(self, text):
        self.text += (text := text.replace("\N{NO-BREAK SPACE}", " "))
        if self._cell:
            self.tables[-1][-1][-1] += text

    def table(self, *names):
        """The first that has these columns."""
        header, *rows = next(each for each in self.tables if set(names) <= set(each[0]))
        return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture
def reported(tmp_path):
    def make(query, readings, **keywords):
        ts.report(query, readings, tmp_path / "report.html", **keywords)
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return make


def with_markup():
    """A question in which every name is markup."""
    states, copy = [f"a{MARKUP}", f"b{MARKUP}"], [[0.8, 0.2], [0.3, 0.7]]
    tests = [f"T{n}{MARKUP}" for n in range(3)]
    network = ts.Network.from_tables(
        {MARKUP: (states, [], [0.5, 0.5])} | dict.fromkeys(tests, (states, [MARKUP], copy))
    )
    cases = (
        network.sample(30)
        .to_pandas()
        .assign(**{"<script>alert(2)</script>": MARKUP + "\N{RIGHT-TO-LEFT OVERRIDE}"})
    )
    return ts.compile(network, decision=ts.most_probable(MARKUP), hidden=tests, min_sdp=0.95), cases, tests


def test_a_page_has_the_counts_the_fragile_rows_and_their_reasons(reported, tmp_path):
    (path := tmp_path / "in.csv").write_text(
        "id,name,S1,S2\n007,Ann,pos,pos\n8,Bo,pos,neg\n9,Cy,,\n10,Di,up,neg\n"
    )
    page = reported(ts.compile(ts.examples.figure1(), **FIGURE), path, errors="mark", ids=["id"])
    assert "The decision is “yes” if the probability that D is “pos” is at least 60%" in page.text
    assert page.table("Stable") == [
        {"Decision": "yes", "Rows": "2", "Stable": "1", "Fragile": "1"},
        {"Decision": "no", "Rows": "1", "Stable": "0", "Fragile": "1"},
    ]
    (row,) = page.table("Because")
    assert (row["Row"], row["id"], row["SDP"], row["Because"], row["Overturned by"]) == (
        "2",
        "8",
        "60.1%",
        "S1: pos",
        "S1: neg",
    )
    assert page.table("Reasons") == [{"Reasons": "S1: pos", "Rows": "2", "Share": "100%"}]
    assert "1 row with a cell that could not be read. It is row 4." in page.text and "Bo" not in page.text
    assert {"Input": "in.csv", "SHA-256": hashlib.sha256(path.read_bytes()).hexdigest()} in page.table(
        "SHA-256"
    )
    assert ts.__version__ in page.text and str(tmp_path) not in page.text and page.tags["img"] == 1


def test_a_page_shows_no_other_column_unless_it_is_named(reported):
    rows = pd.DataFrame(
        {"ssn": ["000-00"], "name": ["Ann"], "S1": ["pos"], "S2": ["neg"]}, pd.Index(["K7"], name="key")
    )
    query = ts.compile(ts.examples.figure1(), **FIGURE, ignore=["ssn"])
    assert not re.search("000-00|Ann|K7", reported(query, rows).text)
    assert reported(query, rows, ids=["key", "name"]).table("Because")[0]["name"] == "Ann"


def test_batches_give_the_page_that_one_table_does(reported, tmp_path):
    network = ts.examples.figure2()
    rows = network.sample(3000).to_pandas().filter(like="S").rename_axis("case")
    query = ts.compile(network, decision=("D", "pos"), threshold=0.3, sensors=list(rows), min_sdp=0.999)
    in_steps = Report(query, tmp_path / "steps.html", ids="case")
    for start in range(0, 3000, 700):
        in_steps.add(rows[start : start + 700])
    in_steps.write()
    page, result = reported(query, rows, ids="case"), query.evaluate(rows)
    assert page.tables[:-1] == Page((tmp_path / "steps.html").read_text("utf-8")).tables[:-1]
    lowest = np.argsort(np.where(result.stable, 2, result.sdp.round(12)), kind="stable")[:12]
    assert [row["case"] for row in page.table("Because")] == list(map(str, lowest))
    assert (
        f"Of 3,000 decisions, {result.stable.sum():,} " in page.text
        and "a random 500 of the 3,000" in page.text
    )


@pytest.mark.parametrize("timed", [True, False])
def test_a_logs_episodes_run_across_its_batches(tmp_path, timed):
    bins = {"S1": {"pos": (0, 1), "neg": (-1, 0)}, "S2": {"pos": (0, 1), "neg": (-1, 0)}}
    query = ts.compile(ts.examples.figure1().with_bins(bins), **FIGURE, health=ts.stuck(0.01))
    random, sign = np.random.default_rng(0), np.where(np.arange(600) // 150 % 2, 1, -1)
    log = pd.DataFrame(
        {name: sign * random.uniform(0.1, 0.9, 600) for name in bins} | {"t": range(600), "bed": [1, 2] * 300}
    )
    log.loc[330:440, "S1"], log.loc[470:590, "S2"] = -0.5, np.nan
    tracker = query.over_time({"S1_health": 500, "S2_health": 500}, unit="bed", time="t" if timed else None)
    in_steps = Report(tracker, tmp_path / "steps.html")
    for start in range(0, 600, 35):
        in_steps.add(log[start : start + 35])
    in_steps.write()
    page = Page((tmp_path / "steps.html").read_text("utf-8"))
    assert not tracker.units and page.tags["img"] == 3
    episodes = tracker.update(log).episodes().to_pandas()
    assert set(episodes.kind) == {"decision", "stuck", "silent"}
    shown = [
        (row[0], int(row[3]) - (not timed)) for table in page.tables if "To" in table[0] for row in table[1:]
    ]
    assert sorted(shown) == sorted(zip(map(str, episodes.unit), map(int, episodes.end), strict=True))
    assert {"Episode": "The decision is “yes”", "Times": "4", "Rows in all": "300"} in page.table("Times")


def test_the_heart_table_with_its_replay(reported, data):
    table, tests = (
        tables.load(data, "heart"),
        {("thalach", "exang", "oldpeak", "slope"): 87, "ca": 101, "thal": 103},
    )
    hidden = ["thalach", "exang", "oldpeak", "slope", "ca", "thal"]
    query = ts.compile(
        ts.learn(table[::2], "label"), decision=("label", ">50_1"), threshold=0.5, hidden=hidden, min_sdp=0.9
    )
    page = reported(query, table[1:80:2].drop(columns=hidden), cases=table[1::2], costs=tests)
    summary = query.replay(table[1::2], tests).summary()
    assert (
        page.table("Stopping early")[1]["Stopping early"] == f"{summary.mean_cost:.4g}"
        and page.tags["img"] == 2
    )
    assert {row["Next test"] for row in page.table("Because")} <= {
        "thalach + exang + oldpeak + slope",
        "ca",
        "thal",
    }
    assert re.search(r"age: \d\d \((under \d\d|\d\d or more|\d\d to under \d\d)\)", page.text)


def test_a_score_and_rows_that_are_impossible(reported):
    network = ts.Network.from_tables(
        {"A": (["0", "1"], [], [0.5, 0.5]), "B": (["0", "1"], ["A"], [[1, 0], [0.4, 0.6]])}
    )
    query = ts.compile(network, decision=ts.score({"A": 1, "B": 1}, {"low": 0, "high": 2}))
    page = reported(query, [{"A": "1"}, {"A": "0", "B": "1"}, {"A": "0", "B": "0"}])
    assert "“low” from 0, “high” from 2" in page.text and page.table("Because")[0]["Next test"] == "B"
    assert "1 row with findings that the network says cannot occur together. It is row 2." in page.text
    assert "It is row 1." in reported(query, [{"A": "0", "B": "1"}]).text


@pytest.mark.parametrize(
    ("readings", "name", "keywords", "message"),
    [
        ([], "out.html", {}, "no rows to report on"),
        ({"S1": "pos"}, "none/out.html", {}, "there is no folder"),
        ({"S1": "pos"}, "out.csv", {}, "must end with .html"),
        ([{"S1": "pos", "id": 1}], "out.html", {"ids": ["ID"]}, "did you mean 'id'"),
        ([{"S1": "pos"}], "out.html", {"cases": [{"S1": "pos"}]}, "min_sdp"),
        ([{"S1": "pos"}, {"S1": "up"}], "out.html", {}, "row 2, column 'S1'"),
    ],
)
def test_a_wrong_call_writes_nothing(tmp_path, readings, name, keywords, message):
    with pytest.raises(ts.TensorSDPError, match=message):
        ts.report(ts.compile(ts.examples.figure1(), **FIGURE), readings, tmp_path / name, **keywords)
    assert not list(tmp_path.iterdir())


def test_in_a_browser_nothing_is_fetched_and_markup_stays_text(tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        assert not os.environ.get("TENSORSDP_EXPECT_BROWSER"), "chromium is not installed"
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    (query, cases, tests), path, events = with_markup(), tmp_path / "report.html", []
    ts.report(
        query,
        cases.drop(columns=tests[1:]),
        path,
        cases=cases,
        costs=dict.fromkeys(tests, 2),
        ids=cases.columns[-1],
    )
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=OFFLINE) as browser,
    ):
        for width in (360, 1280):
            tab = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
            tab.on("request", lambda request: events.append(request.url))
            tab.on(
                "console", lambda message: events.append(message.text)
            )  # It tells of what the page's policy blocks.
            tab.goto(path.as_uri())
            assert tab.locator("script, link[href^=http], img:not(figure img)").count() == 0
            assert tab.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True, True]
            assert tab.evaluate("document.documentElement.scrollWidth") == width
            assert MARKUP + r"\u202e" in tab.locator("td").all_inner_texts()
    assert {each for each in events if not each.startswith("data:")} == {path.as_uri()}


def test_all_that_a_notebook_shows_is_compact_and_keeps_names_as_text():
    query, cases, tests = with_markup()
    rows, one = cases.drop(columns=tests[1:]), {tests[0]: cases[tests[0]][0]}
    replay = query.replay(cases)
    shown = [
        query.network,
        query,
        query.evaluate(rows),
        query.reasons(rows),
        query.rank_observations(rows),
        replay,
    ]
    shown += [
        replay.summary(),
        query.why(one),
        query.influence(rows),
        query.mechanisms(one),
        query.network.sample(99),
    ]
    for each in shown:
        page = Page(each._repr_html_())
        assert MARKUP in page.text and not {"script", "img"} & page.tags.keys(), type(each)
        assert 0 < max(map(len, page.tables)) <= 11


def test_a_table_in_a_notebook_leaves_out_what_is_empty():
    query = ts.compile(ts.examples.figure1(), **FIGURE, variance=False)
    page = Page(query.evaluate([{"S1": "pos", "S2": "pos"}, {"S1": "up"}] * 9, errors="mark")._repr_html_())
    good, bad, *_ = page.table("sdp")
    assert (good["sdp"], good["decision"], bad["sdp"], bad["decision"]) == ("0.975", "True", "", "")
    assert "variance" not in good and "18 lines" in page.text
    assert "0 lines" in query.evaluate([])._repr_html_()


def test_a_bad_case_costs_the_curve_no_point(tmp_path):
    network = ts.examples.naive_bayes(8)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=["*"], min_sdp=0.7)
    cases = network.sample(300).to_pandas().astype(object)
    points = []
    for table in (cases, pd.concat([cases, cases[:1].assign(F1="typo")])):
        page = Report(query, tmp_path / "page.html", errors="mark")
        page.add_cases(table)
        points.append(list(page._summaries))
    assert points[0] == points[1] and len(points[0]) > 2


def test_a_fragile_row_shows_its_sdp_and_not_the_end_of_a_verdicts_interval(reported):
    tests = [f"F{n}" for n in range(1, 61)]
    query = ts.compile(
        ts.examples.naive_bayes(60), decision=("D", "pos"), threshold=0.5, hidden=tests, min_sdp=0.95
    )
    row = {"F1": "pos", "F2": "neg"}
    true = query.replace(min_sdp=None, method="certified").evaluate(row).sdp[0]
    assert query.evaluate(row).sdp_lower[0] < true - 0.05
    assert float(reported(query, [row]).table("SDP")[0]["SDP"][:-1]) == pytest.approx(100 * true, abs=1.1)


def test_the_cost_curve_has_intervals_and_the_promised_share():
    from tensorsdp import plot

    network = ts.examples.naive_bayes(5)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=["*"])
    replay = query.calibrate(network.sample(500), miss=0.2).replay
    ax = plot.cost_curve({"rule": replay})
    missed = replay.summary().missed[True]
    assert ax.collections[1].get_segments()[0][:, 1].tolist() == [missed.lower, missed.upper]
    assert list(ax.lines[-1].get_ydata()) == [0.2, 0.2]
