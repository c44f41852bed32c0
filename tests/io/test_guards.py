"""Readings that are easy to misread: each is read right, or refused with its cause and the way out."""

import io
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorsdp as ts
from tests.cli.conftest import call
from tests.io.ward import NETWORK, ask, probabilities, refusal, run
from tests.memory import peak_bytes


@pytest.mark.parametrize("column", ["Pulse (bpm)", "pulse[1/min]", " PULSE (bpm) "])
def test_a_name_with_a_unit_is_that_variable(column):
    assert probabilities(f"Ward 3\nid,Temp,{column}\n1,37.0,118\n2,36.6,72\n") == [0.2941, 0.0254]
    assert ask().evaluate({column: 118}).observed == ("Pulse",)


def test_a_variable_s_own_name_wins_over_one_with_a_unit():
    assert probabilities("Temp (F),Temp\n98.6,37\n") == [0.0649]
    assert "both name the variable 'Temp'" in refusal("Temp (F),Temp (C)\n98.6,37\n")


@pytest.mark.parametrize("column", ["Pusle", "Pulses", "Pulse_bpm", "Pulse/min", "Pusle (bpm)", "PulseRate"])
def test_a_column_that_resembles_a_variable_is_refused_until_it_is_settled(column):
    text = f"id,Temp,{column}\n1,37.0,118\n"
    assert f"'{column}' names no variable, but resembles 'Pulse'" in refusal(text)
    assert "resembles 'Pulse'" in refusal(json.dumps({"Temp": 37, column: 118}))
    for flags in (["--ignore", column], ["--ignore", "Pulse"], ["--observed", "Temp"]):
        assert probabilities(text, *flags) == [0.0649]
    table = ts.read_readings("readings.txt", NETWORK)
    with pytest.raises(ts.ReadingError, match="resembles 'Pulse'"):
        ask().evaluate(table)


def test_ordinary_columns_resemble_nothing():
    names = "id,time,date,name,bed,ward,unit,notes,Illness,Temp_raw,Plan,Temp"
    assert probabilities(f"{names}\n{',' * 11}37\n") == [0.0649]


@pytest.mark.parametrize("slip", ["Cultur", "culture", "Culture (lab)"])
def test_a_slip_in_ignore_is_refused(slip):
    assert "'Culture' would still be evidence" in refusal("Temp,Culture\n37,pos\n", "--ignore", slip)


def test_a_table_needs_a_column_for_each_sensor():
    flags = ["--sensors", "Oxygen,Platelets"]
    for text in ("Oxygen,count\n97,5\n", '{"Oxygen": 97}\n{"Oxygen": 90}\n'):
        assert "no column is evidence for the sensor 'Platelets'" in refusal(text, *flags)
        assert probabilities(text, *flags, "--ignore", "Platelets")[0] == 0.1364
        assert probabilities(text, *flags, "--observed", "Oxygen")[0] == 0.1364
    query = ask(sensors=["Oxygen", "Platelets"])
    for table in (pd.DataFrame({"Oxygen": [97]}), pa.table({"Oxygen": [97]}), {"Oxygen": [97], "count": [5]}):
        with pytest.raises(ts.ReadingError, match="the sensor 'Platelets'"):
            query.evaluate(table)
    for dicts in ({"Oxygen": 97}, [{"Oxygen": 97, "id": 1}], {"Oxygen": [97]}):
        assert query.evaluate(dicts).n_observed.tolist() == [1]


def test_the_decision_s_column_alone_is_no_reading():
    assert "other than the decision's" in refusal("Ill,heat\nyes,37\n")


@pytest.mark.parametrize("code", ["-999", "-999.0", "-9999", "-999.9", "9999", "999.9", "-32768"])
def test_a_gap_code_in_an_open_bin(code):
    text = f"id,Temp\n1,{code}\n2,37\n"
    assert f"row 1, column 'Temp': '{code}' looks like a gap code" in refusal(text)
    assert probabilities(text, f"--missing={code}") == [0.2, 0.0649]
    assert probabilities(text, "--missing", "") == [0.4286 if code.startswith("-") else 0.75, 0.0649]
    assert ask().evaluate(ts.read_readings("readings.txt", NETWORK, missing=code)).n_observed.tolist() == [
        0,
        1,
    ]
    numbers = [float(code), 37.0]
    for column in (
        numbers,
        np.array(numbers),
        np.float32(numbers),
        pa.array(numbers),
        pa.array([code, "37"]),
    ):
        with pytest.raises(ts.ReadingError, match="looks like a gap code"):
            ask().evaluate({"Temp": column})
        assert ask(missing=float(code)).evaluate({"Temp": column}).n_observed.tolist() == [0, 1]


def test_999_is_a_reading_where_the_bins_come_near_it():
    network = NETWORK.with_bins({"Temp": [-np.inf, 500, 800, np.inf]})
    assert network.posterior("Temp", {"Temp": 999})["high"] == 1


def test_gap_codes_may_be_texts_or_go_by_column_and_are_never_a_state():
    text = "Temp,Pulse,Pain,Culture\nnot taken,0,None,9\n"
    assert "--missing=-9" in refusal("Pulse\n-9\n")
    assert probabilities(text, "--missing", "Not taken,0", "--missing", "9") == [0.0769]
    assert probabilities(text, "--missing", "Not taken,P*e=0,Culture=8:9") == [0.0769]
    assert probabilities(text, "--missing", "Temp,Culture=9:not taken") == [
        0.0769
    ]  # A pulse of 0 says nothing.
    assert "'None' as a gap code, but that is a state of 'Pain'" in refusal(text, "--missing", "9,None")
    assert "'9' is not of the form" in run(text, "--missing", "Culture=7,9", status=2).stderr
    assert ask(missing={"T*": 37}).evaluate({"Temp": 37, "Pulse": 37}).n_observed.tolist() == [1]
    for missing, message in {"Tmp": "did you mean 'Temp'", "Culture": "state of 'Culture'"}.items():
        with pytest.raises(ts.QueryError, match=message):
            ask(missing={missing: "pos"})
    with pytest.raises(ts.QueryError, match="no gap code"):
        ask(missing=[None])


@pytest.mark.parametrize(
    "mark", [-3.4028235e38, -3.402823e38, 9.969209968386869e36, -2147483648, 65535, 1e20]
)
def test_a_raster_s_mark_for_no_data(mark):
    for column in ([mark], np.array([mark]), np.float32([mark]), pa.array([repr(mark)])):
        with pytest.raises(ts.ReadingError, match="looks like a gap code"):
            ask().evaluate({"Temp": column})
        assert ask(missing=mark).evaluate({"Temp": column}).n_observed.tolist() == [0]


@pytest.mark.parametrize("delimiter", [";", ",", "\t"])
def test_a_column_whose_every_number_could_be_grouped(delimiter):
    text = "id;Platelets\n1;250.000\n2;95.000\n3;800\n".replace(";", delimiter)
    assert "'250.000' is 250 (with --decimal .) or 250000 (with --thousands .)" in refusal(text)
    assert probabilities(text, "--thousands", ".") == [0.1364, 0.6667, 0.6667]
    assert probabilities(text, "--decimal", ".") == [0.6667] * 3
    assert probabilities(text + f"4{delimiter}0.5\n") == [0.6667] * 4
    assert probabilities(f"Temp{delimiter}Pulse\n36.600{delimiter}72.000\n") == [0.0254]


@pytest.mark.parametrize(
    ("mark", "cell"),
    [
        (",", "250,000"),
        (",", "2,50,000.5"),
        (".", "250.000,5"),
        (" ", "250\u202f000"),
        ("'", "250’000"),
        (",", ">200,000"),
    ],
)
def test_grouped_digits(mark, cell):
    text = f'id,Platelets\n1,"{cell}"\n2,95000\n'
    assert "--thousands" in refusal(text)
    assert probabilities(text, "--thousands", mark) == [0.1364, 0.6667]
    table = ts.read_readings("readings.txt", NETWORK, thousands=mark)
    assert ask().evaluate(table).probability.round(4).tolist() == [0.1364, 0.6667]


def test_a_comma_gets_both_options_named_and_a_misplaced_mark_is_a_bad_cell():
    assert "250 (with --decimal ,) or 250000 (with --thousands ,)" in refusal('Platelets\n"250,000"\n')
    assert "'25,00'" in refusal('Platelets\n"25,00"\n', "--thousands", ",")
    assert "cannot be both" in refusal("Temp\n37\n", "--thousands", ",", "--decimal", ",")


@pytest.mark.parametrize("label", ["Total", "TOTAL:", "Grand Total", "Average", "mean"])
def test_a_row_of_totals(label):
    assert "row 3 sums up other rows" in refusal(f"id,Temp\na,36.6\nb,38.5\n{label},75.1\n")
    assert "row 4 sums up other rows" in refusal(f"id,note,Temp\na,,36.6\nb,,38.5\n,,\n,{label},75.1\n")
    marked = run(f"id,Temp\na,36.6\nb,38.5\n{label},75.1\n", "--errors", "mark").stdout
    assert pd.read_csv(io.StringIO(marked))["status"].tolist() == ["ok", "ok", "invalid"]
    assert probabilities(f"rating,Temp\nGood,36.6\nPoor,37\n{label},38.5\nGood,37\n") == [
        0.0649,
        0.0649,
        0.75,
        0.0649,
    ]
    assert probabilities(f"kind,Temp\n{label},36.6\nother,38.5\n{label},37\n") == [0.0649, 0.75, 0.0649]


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_r_s_row_names(delimiter):
    assert probabilities('"id","Temp"\n"1","a",36.6\n"2","b",38.5\n'.replace(",", delimiter)) == [
        0.0649,
        0.75,
    ]


@pytest.mark.parametrize("text", ["id,Temp\n1,36,6\n2,38,5\n", '"id","Temp"\n"1","36.6",\n"2","38.5",\n'])
def test_other_rows_with_a_cell_too_many_are_not_taken_for_r_s(text):
    assert "row 1 has 3 cells" in refusal(text)


def test_a_replay_refuses_cases_with_counts():
    text, flags = "IDnum NumCases Temp Culture\n1 1 36.6 neg\n2 {} 38 pos\n", ["--min-sdp", "0.99"]
    assert "row 2 has NumCases 999" in refusal(text.format(999), *flags, command="replay")
    with pytest.raises(ts.ReadingError, match="NumCases"):
        ask(min_sdp=0.99).replay(ts.read_readings("readings.txt", NETWORK))
    assert "2 cases" in run(text.format(1), *flags, command="replay").stderr
    assert "2 cases" in run(text.format(999), *flags, "--ignore", "NumCases", command="replay").stderr


def test_a_state_that_pandas_took_for_nan():
    text = "Pain,Temp\nNone,37\nsome,37\n"
    frame = pd.read_csv(io.StringIO(text))
    records = frame.to_dict("records")
    for readings in (
        frame,
        records,
        records[0],
        records[0],
        frame.iloc[0],
        frame.to_dict("list"),
        frame.convert_dtypes(),
    ):
        with pytest.raises(
            ts.ReadingError, match=r"'Pain' has NaN, and never the state 'None'.*keep_default_na"
        ):
            ask().evaluate(readings)
    assert ask(missing=[np.nan]).evaluate(frame).n_observed.tolist() == [1, 2]
    assert ask().evaluate(pd.read_csv(io.StringIO(text), keep_default_na=False)).n_observed.tolist() == [2, 2]
    assert ask().evaluate({"Pain": ["None", np.nan]}).n_observed.tolist() == [1, 0]
    assert ask().evaluate([{"Pain": None}, {"Pain": "some"}]).n_observed.tolist() == [0, 1]


def test_a_float32_on_an_edge_stays_there_whatever_it_passes_through():
    frame = pd.DataFrame({"Temp": np.float32([36.1, 37.8])})
    assert (frame["Temp"].astype(float) < [36.1, 37.8]).all()
    for table in (frame, frame.assign(id=[1, 2]), frame.assign(id=["a", "b"])):
        rows = [table.iloc[0].to_dict(), table.iloc[1].to_dict()]
        for readings in (
            table,
            rows,
            table.to_dict("records"),
            table.astype({"Temp": float}),
            list(table.itertuples()),
        ):
            assert ask().evaluate(readings).probability.round(4).tolist() == [0.0649, 0.75]
        assert ask().evaluate(table.iloc[1]).probability.round(4).tolist() == [0.75]
    assert ask().evaluate({"Temp": np.nextafter([37.8], 0)}).probability.round(4).tolist() == [0.0649]


def test_polars_integers_of_128_bits():
    frame = pl.DataFrame(
        {"Pulse": pl.Series([118, None], dtype=pl.Int128), "t": pl.Series([0, 1], dtype=pl.Int128)}
    )
    assert ask().evaluate(frame).probability.round(2).tolist() == [0.6, 0.2]
    assert ask().over_time({"Ill": 1}, time="t").update(frame).probability[0] == pytest.approx(0.6)


@pytest.mark.parametrize("index", ["Unnamed: 0", "", "index"])
def test_a_column_that_numbers_the_utilities_is_no_action(index):
    ts.write_network(NETWORK, "ward.bif")
    Path("utilities.csv").write_text(f"{index},Ill,treat,wait\n0,yes,-10,-50\n1,no,-8,0\n")
    Path("in.csv").write_text("Temp\n36.6\n38.5\n")
    done = call("run", "ward.bif", "in.csv", "--utilities", "utilities.csv", "--hidden", "Culture")
    assert pd.read_csv(io.StringIO(done.stdout))["action"].tolist() == ["wait", "treat"]


def test_a_file_of_bins_whose_numbers_could_be_grouped():
    Path("bins.csv").write_text("variable;state;low;high\nPlatelets;low;0;150.000\n;normal;150.000;900.000\n")
    assert "line 2: the point of '150.000'" in refusal("Platelets\n250000\n", "--bins", "bins.csv")
    assert probabilities("Platelets\n250000\n", "--bins", "bins.csv", "--thousands", ".") == [0.1364]


def test_empty_header_cells_of_a_small_file_take_no_memory():
    Path("bins.csv").write_text("variable,state,low,high" + "," * 5000 + "\n" + "a\n" * 20_000)
    line, peak = peak_bytes(lambda: refusal("Temp\n37\n", "--bins", "bins.csv"))
    assert "line 2: 'a' is not a variable" in line and peak < 2**25


REAL = [f"tables/{name}.csv.gz" for name in ("heart", "mushroom", "phq9", "sick", "soybean", "vote")]
REAL += [
    f"logs/{name}.gz"
    for name in ("occupancy-datatest2.txt", "occupancy-datatraining.txt", "pump.csv", "river.csv")
]


@pytest.mark.parametrize(("name", "every"), list(itertools.product(REAL, [1, 2])))
def test_real_files_are_read_as_pandas_reads_them(data, name, every):
    """The network has a variable for every column, or for every other one."""
    path = data / "data" / name
    frame = pd.read_csv(path, sep=";" if "pump" in name else ",", na_values=[-9999], engine="python")
    tables, bins, expected = {"D": (["a", "b"], [], [0.5, 0.5])}, {}, {}
    for column in frame.columns[::every]:
        cells = frame[column]
        if cells.dtype.kind in "fi" and cells.nunique() > 10:
            bins[column] = [-np.inf, *np.unique(cells.quantile([0.25, 0.5, 0.75])), np.inf]
            codes = pd.cut(cells, bins[column], right=False).cat.codes
            states = [f"bin {at}" for at in range(len(bins[column]) - 1)]
        elif 0 < cells.nunique() < 50:
            codes, states = pd.factorize(cells)
        else:
            continue
        tables[column], expected[column] = (
            (list(map(str, states)), [], np.ones(len(states)) / len(states)),
            codes,
        )
    network = ts.Network.from_tables(tables).with_bins(bins)
    question = {
        "decision": ("D", "a"),
        "threshold": 0.5,
        "hidden": [],
        "missing": -9999 if "river" in name else None,
    }
    table = ts.read_readings(path, network)
    assert set(ts.compile(network, **question).evaluate(table).observed) == set(expected)
    found = ts.compile(network, **question, observed=list(expected)).encode(table)
    assert (found == np.column_stack(list(expected.values()))).all()
    ts.write_network(network, "real.bif")
    flags = ["--decision", "D=a", "--threshold", "0.5", "--hidden", "", "-o", "out.parquet"]
    if "river" in name and every == 1:
        assert "'-9999' looks like a gap code" in call("run", "real.bif", str(path), *flags, status=1).stderr
    done = call("run", "real.bif", str(path), *flags, *["--missing=-9999"] * ("river" in name))
    assert done.stderr.startswith(f"{len(frame):,} rows, 0 not ok")
