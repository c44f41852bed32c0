"""Tables with a twist, in a cell or above the rows, that could be misread in silence."""

from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import tensorsdp as ts
from tensorsdp.integrations.sklearn import SDPClassifier
from tests.cli.conftest import call

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.ReadingWarning")


def some(values, rows=200, seed=0):
    return [values[at] for at in np.random.default_rng(seed).integers(0, len(values), rows)]


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_text(text)
        return ts.read_readings(tmp_path / name, **options)

    return read


def test_the_bands_of_pandas_cut_reach_a_model_as_they_are():
    age = np.array(some(range(18, 90)))
    table = pd.DataFrame({"band": pd.cut(age, [0, 40, 65, 120]), "z": some([0, 1], seed=1)})
    model = HistGradientBoostingClassifier(max_iter=10).fit(table, age > 65)
    result = ts.compile(ts.learn(table), decision=ts.predictor(model, table)).evaluate(table)
    assert result.action.tolist() == (age > 65).astype(str).tolist()


@pytest.mark.parametrize(
    ("background", "cell", "given"),
    [
        (pd.DataFrame({"x": some([0, 1])}), True, 1),
        (pd.DataFrame({"x": some([Decimal("1.10"), Decimal("2.25")])}), Decimal("1.10"), Decimal("1.10")),
        (pl.DataFrame({"x": some([Decimal("1.1"), Decimal("2.3")])}), 2.55, Decimal("2.55")),
        (pd.DataFrame({"x": some([b"a", b"b"])}), b"c", b"c"),
        (pd.DataFrame({"x": np.linspace(0, 9, 200)}), "<=0.01", 0.01),
        (pa.table({"x": pa.array(some([1, 2, 3])).dictionary_encode()}), 2, pa.scalar(2)),
    ],
)
def test_what_a_model_gets_for_a_cell(background, cell, given):
    seen = []

    def model(table):
        seen.extend(getattr(each, "value", each) for each in table["x"])
        return np.zeros(len(table), int)

    query = ts.compile(ts.learn(background), decision=ts.predictor(model, background))
    seen.clear()
    query.evaluate({"x": [cell]})
    assert seen == [given]


def test_the_classifier_takes_any_gap():
    table = np.c_[some([0, 1]), np.linspace(-1, 1, 200)]
    fitted = SDPClassifier().fit(table, table[:, 1] > 0)
    assert fitted.sdp(np.ma.array(table[:3], mask=True)) == pytest.approx(fitted.sdp(table[:3] * np.nan))
    table = pd.DataFrame({"pain": some(["None", "Mild"]), "z": some([0, 1], seed=1)})
    assert SDPClassifier().fit(table, table.z).predict(table[:5].assign(pain=np.nan)).tolist() == [
        *table.z[:5]
    ]


def test_a_number_with_no_state_is_shown_as_it_was_read_and_has_no_code():
    network = ts.learn({name: some(range(4), seed=ord(name)) for name in "abc"})
    rule, row = ts.score(dict.fromkeys("abc", 1), {"lo": 0, "hi": 6}), {"a": 6, "b": 0, "c": 0}
    query = ts.compile(network, decision=rule, observed=list("abc"))
    assert query.reasons([row]).reading[0] == {"a": "6"} and "a=6" in str(query.why(row))
    with pytest.raises(ts.ReadingError, match=r"row 1, column 'a'.*a code would lose"):
        query.encode([row])
    assert query.encode([row | {"a": 3}]).tolist() == [[3, 0, 0]]


def test_a_band_between_the_totals():
    network = ts.learn({"c": some(range(3)), "d": some(range(3), seed=1)})
    with pytest.raises(ts.QueryError, match="no total can reach the band 'mid'"):
        ts.compile(network, decision=ts.score({"c": 2, "d": 2}, {"lo": 0, "mid": 3, "hi": 4}))


def test_a_copy_of_a_target_with_rare_classes():
    classes = [*some([f"c{n}" for n in range(14)], 600), "r1", "r2", "r3"]
    with pytest.raises(ts.ReadingError, match="'name' matches the target"):
        ts.learn({"y": classes, "name": [f"name {each}" for each in classes], "z": some([1, 2], 603)}, "y")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            [
                *(f"{n / 10}" for n in range(40, 90)),
                *["hemolyzed", "clotted", "QNS", "a", "b", "c", "d", "e", "f", "g", "h"],
            ]
            * 3,
            "mixed",
        ),
        ([*map(str, range(40)), "12A"], "looks like an id"),
        (some(["0", "1", "2+", "-"]), "'-' stands in place of a value"),
        (some(["0", "1", "2", "999", "refused"]), "999 looks like a gap code"),
        (some(["01", "02", "03", "99"]), "99 looks like a gap code"),
        (np.array([-999.9] * 20 + list(range(100)), np.float32), "-999.9 looks like a gap code"),
    ],
)
def test_marks_and_codes_are_no_states(cells, message):
    with pytest.raises(ts.ReadingError, match=message):
        ts.learn({"x": cells})


def test_a_new_band_among_categories_that_are_bands_costs_only_its_row():
    network = ts.learn({"income": some(["[0, 10)", "[10, 20)"]), "y": some("pn", seed=1)}, "y")
    query = ts.compile(network, decision=ts.most_probable("y"), hidden=[])
    with pytest.warns(ts.RowWarning):
        assert query.evaluate({"income": ["[0, 10)", "[20, Inf)"]}).status.tolist() == ["ok", "invalid"]


def test_dates_can_be_declared_as_states():
    days = ["2020-01-01", "2021-01-01"]
    assert list(ts.learn({"wave": pd.to_datetime(some(days))}, states={"wave": days}).states("wave")) == days


def test_a_limit_in_a_workbooks_column_of_percentages(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["spo2"])
    for row, percent in enumerate(some(range(80, 100)), 2):
        book.active.cell(row, 1, percent / 100).number_format = "0%"
    book.active.append(["<70%"])
    book.save(tmp_path / "table.xlsx")
    assert ts.learn(ts.read_readings(tmp_path / "table.xlsx")).column("spo2").range == (0.7, 0.99)


def test_rows_with_every_box_ticked_are_no_header(read):
    table = pd.DataFrame(
        {name: some([name, name, ""], seed=len(name)) for name in ("Email", "Telephone", "Post")}
    )
    assert len(read(table.to_csv(index=False))) == len(table.loc[: table.ne("").any(axis=1)[::-1].idxmax()])
    learned = ts.learn(table, unanswered=["*"]).posterior("Email", {})["Email"]
    assert learned == pytest.approx((table.Email != "").mean(), abs=0.01)


@pytest.mark.parametrize("more", ["1. Little interest,2. Feeling down,3. Sleep", "1/min,mmol,C"])
def test_more_header_that_starts_with_a_digit(read, more):
    with pytest.raises(ts.ReadingError, match="header_rows=2"):
        read(f"a,b,c\n{more}\n" + "0,1,2\n3,2,1\n" * 20)


@pytest.mark.parametrize(
    "title", ["Site,Oslo,2024,", "# made by us, on Monday, in Oslo, Norway", "Trial,wave 2,,"]
)
def test_a_title_as_wide_as_the_table(read, title):
    table = read(f"{title}\nage,k,sex,Response\n" + "50,4.1,m,p\n61,5.2,f,n\n" * 20)
    assert table.column_names == ["age", "k", "sex", "Response"] and len(table) == 40


def test_an_outcome_called_response_is_no_header():
    network = ts.learn({"age": [50, 61, 47] * 6, "outcome": ["Stable", "Response", *["Stable", "Worse"] * 8]})
    assert network.states("outcome") == ("Response", "Stable", "Worse")


def test_joined_exports(read):
    rows = "m,p\nf,n\n" * 20
    assert len(read(f"Export Jan,\nsex,y\n{rows}Export Feb,\nsex,y\n{rows}")) == 80
    with pytest.raises(ts.ReadingError, match="row 41 repeats the header in another order"):
        ts.learn(read(f"sex,y\n{rows}y,sex\n{rows}"))


@pytest.mark.parametrize(
    ("names", "delimiter"),
    [
        (["Weight, kg", "y"], "\t"),
        (["age, years", "k, mmol, serum", "sex (m, f)"], ";"),
        (["Body weight"], ","),
    ],
)
def test_the_delimiter_is_one_that_the_rows_have_too(read, names, delimiter):
    assert (
        read(delimiter.join(names) + f"\n{delimiter.join(['70.5'] * len(names))}" * 9).column_names == names
    )


def test_half_floats_with_gap_codes(tmp_path):
    pq.write_table(pa.table({"x": np.array([0.5, 9], np.float16)}), tmp_path / "table.parquet")
    assert ts.read_readings(tmp_path / "table.parquet", missing=[9])["x"].to_pylist() == [0.5, None]


def test_the_advice_on_a_code_can_be_pasted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"Cried, often?": some([0, 1, 2, 9]), "y": some("pn")}).to_csv("table.csv", index=False)
    advice = (
        call("learn", "table.csv", "-o", "net.bif", status=1).stderr.split("--missing '")[1].split("'")[0]
    )
    call("learn", "table.csv", "-o", "net.bif", "--missing", advice)
    assert ts.read_network("net.bif").states("Cried, often?") == ("0", "1", "2")


def test_a_cell_may_have_a_columns_name_among_its_words(read, tmp_path):
    table = read("note,War,y\nBig Indian a,none,p\n" + "a,The War of,n\nb,Civil War too,p\n" * 9)
    assert len(ts.read_readings(tmp_path / "table.csv", ts.learn(table, "y", ignore=["note"]))) == 19
