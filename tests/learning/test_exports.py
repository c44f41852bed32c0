"""Files as programs export them, through `learn` and then `run`."""

import io
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import tensorsdp as ts
from tests.cli.conftest import call, folder, start  # noqa: F401

ROWS = [[n % 4, n // 4 % 4, "yes" if n % 4 + n // 4 % 4 > 3 else "no"] for n in range(96)]
NAMES = ["Q1", "Q2", "ill"]
QUALTRICS = [
    NAMES,
    ["Sleep badly?", "Feel low?", "Diagnosed?"],
    [f'{{"ImportId":"QID{n}"}}' for n in (1, 2, 3)],
]
QUESTION = ["--most-probable", "ill", "--hidden", ""]


def save(rows, ending=".csv"):
    if ending == ".csv":
        Path("t.csv").write_text(
            "".join(pd.DataFrame([row]).to_csv(header=False, index=False) for row in rows)
        )
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save("t.xlsx")
    return f"t{ending}"


def learn_and_run(path, *flags, learn=()):
    """The network, and the results for the file that it was learned from."""
    call("learn", path, "--target", "ill", "-o", "n.bif", *flags, *learn)
    results = pd.read_csv(io.StringIO(call("run", "n.bif", path, *QUESTION, *flags).stdout))
    assert (results.status == "ok").all()
    return ts.read_network("n.bif"), results


def clean():
    return ts.learn(pd.DataFrame(ROWS, columns=NAMES), "ill")


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("title", "header"),
    [
        ([], QUALTRICS),
        ([], QUALTRICS[:2]),
        ([], [NAMES, ["-", "-", "-"]]),
        ([], [NAMES, ["Response", "Response", "Response"]]),
        (
            [["TOA5", "site", "CR1000", 1, "os", "program", 2, "Table1"]],
            [NAMES, ["mV", "Deg C", ""], ["Smp", "Avg", ""]],
        ),
    ],
)
def test_a_header_of_several_rows(title, header, ending):
    path, count = save([*title, *header, *ROWS[:50], *title, *header, *ROWS[50:]], ending), str(len(header))
    assert f"--header-rows {count}" in call("learn", path, "--target", "ill", "-o", "n.bif", status=1).stderr
    network, results = learn_and_run(path, "--header-rows", count)
    assert network == clean() and len(results) == 96
    assert f"--header-rows {count}" in call("run", "n.bif", path, *QUESTION, status=1).stderr
    assert len(ts.read_readings(path, network, header_rows=len(header))) == 96


def test_survey_monkey_s_header_has_empty_cells_in_both_rows():
    header = [["Respondent ID", "Which apply?", "", "", "ill"], ["", "Cough", "Fever", "Rash", "Response"]]
    rows = [
        [1000 + n, "Cough" * (a > 1), "Fever" * (b > 1), "Rash" * (a == b), ill]
        for n, (a, b, ill) in enumerate(ROWS)
    ]
    path, learn = save(header + rows), ["--ignore", "Respondent ID", "--unanswered", "Which*,column_*"]
    assert "--header-rows 2" in call("learn", path, "-o", "n.bif", *learn, status=1).stderr
    network, results = learn_and_run(path, "--header-rows", "2", learn=learn)
    assert network.states("column_3") == ("Fever", "unanswered") and len(results) == 96


def test_too_many_header_rows_are_not_dropped_in_silence():
    done = call("learn", save([NAMES, *ROWS]), "-o", "n.bif", "--header-rows", "2")
    assert "row 2 of the header looks like a reading" in done.stderr


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_repeated_header_is_skipped_in_a_file_and_on_a_feed(mark):
    text = pd.DataFrame(ROWS[:48], columns=NAMES).to_csv(index=False)
    Path("t.csv").write_text(2 * (mark + text), "utf-8")
    assert learn_and_run("t.csv")[0] == clean()
    answers, said = start("run", "n.bif", "-", *QUESTION).communicate(Path("t.csv").read_bytes())
    assert len(answers.splitlines()) == 97 and b"96 rows, 0 not ok" in said


def test_a_row_of_readings_that_equals_the_header_is_kept():
    ts.write_network(
        ts.Network.from_joint({"D": ["a", "b"], "cough": ["cough", "no"]}, [[0.4, 0.1], [0.1, 0.4]]), "c.bif"
    )
    Path("c.csv").write_text("cough\nno\ncough\n")
    assert "2 rows" in call("run", "c.bif", "c.csv", "--most-probable", "D", "--hidden", "").stderr


def test_a_feed_goes_on_past_any_number_of_strange_cells():
    ts.write_network(clean(), "n.bif")
    feed = start("run", "n.bif", "-", *QUESTION)
    said = feed.communicate(b"Q1\n" + b"9\n" * 150)[1]
    assert feed.returncode == 0 and b"150 invalid" in said and said.count(b"gap code,") == 1


def test_empty_header_cells_line_breaks_and_a_repeated_column():
    header = ["", "", "Other", "Other", "How do you\nsleep?", "Q2", "ill"]
    rows = [[["north", "south"][n % 2], ["am", "pm"][n // 48], "a", "b", *row] for n, row in enumerate(ROWS)]
    network, results = learn_and_run(save([header, *rows]), learn=["--ignore", "Other"])
    assert network.variables == ("ill", "_group", "column_1", "column_2", "How do you\nsleep?", "Q2")
    assert len(results) == 96 and results.iloc[0, 1:3].tolist() == ["a", "b"]


def test_a_header_with_fewer_cells_than_its_rows_is_not_passed_over():
    Path("t.csv").write_text("Q1,Q2,ill\n" + "".join(f"{a},{b},{ill},\n" for a, b, ill in ROWS))
    assert "the header has 3" in call("learn", "t.csv", "-o", "n.bif", status=1).stderr


@pytest.mark.parametrize("highest", [99, 130])
def test_percentages(highest):
    book = openpyxl.Workbook()
    book.active.append(["spo2", "ill"])
    for n in range(140):
        book.active.append([(highest - n % 14) / 100, "yes" if n % 14 > 7 else "no"])
        book.active.cell(n + 2, 1).number_format = "0%"
    book.save("t.xlsx")
    network, results = learn_and_run("t.xlsx")
    assert (results.state == results.ill).all()
    assert network.posterior("ill", {"spo2": f"{highest}%"}) == network.posterior(
        "ill", {"spo2": highest / 100}
    )


def test_points_that_may_group_digits():
    lines = [f"{kcal:,};{'yes' if kcal > 1500 else 'no'}".replace(",", ".") for kcal in range(300, 3000, 20)]
    Path("t.csv").write_text("\n".join(["kcal;ill", *lines, *lines]))
    assert "--thousands ." in call("learn", "t.csv", "-o", "n.bif", status=1).stderr
    assert "--thousands ." in call("learn", "t.csv", "-o", "n.bif", "--decimal", ",", status=1).stderr
    assert learn_and_run("t.csv", "--thousands", ".")[0].column("kcal").range == (300, 2980)
    assert "--thousands ." in call("run", "n.bif", "t.csv", *QUESTION, status=1).stderr
    Path("t.csv").write_text(
        "\n".join(["dose;kcal;ill", *(f"0.{n % 3};{line}" for n, line in enumerate(lines))])
    )
    assert learn_and_run("t.csv")[0].column("kcal").range == (
        1,
        980,
    )  # Another column shows the point to be decimal.


def test_declarations_as_flags_and_in_a_question_file():
    rows = [
        [9 if n % 10 == 0 else a, ["1:40", "1:160", ""][b % 3], ill] for n, (a, b, ill) in enumerate(ROWS)
    ]
    path = save([["Q1", "titre", "ill"], *rows])
    Path("q.toml").write_text(
        'states = {"Q*" = [0, 1, 2, 3, 4], titre = ["1:40", "1:160"]}\n'
        'missing = {"Q*" = [7, 9]}\nunanswered = ["titre"]'
    )
    flags = [
        "--states",
        r"Q*=0:1:2:3:4,titre=1\:40:1\:160",
        "--missing",
        "Q*=7,Q*=9",
        "--unanswered",
        "titre",
    ]
    for learn in (flags, ["--question", "q.toml"]):
        network = learn_and_run(path, learn=learn)[0]
        assert network.states("Q1") == tuple("01234") and network.states("titre") == (
            "1:40",
            "1:160",
            "unanswered",
        )
    said = call("learn", path, "-o", "n.bif", *flags).stderr
    assert "declared states: 0, 1, 2, 3, 4; gap codes 7, 9" in said and "categories: no, yes" in said
    assert "gap codes 7, 9" in call("info", "n.bif").stdout


def test_a_strange_reading_is_named_by_the_commands_on_one_row():
    ts.write_network(clean(), "n.bif")
    for command in (["why"], ["next"], ["plot", "-o", "p.png"], ["run"]):
        done = call(
            *command, "n.bif", "--reading", "Q1=9", "--most-probable", "ill", "--hidden", "Q2", status=1
        )
        assert "9 looks like a gap code" in done.stderr


def test_a_points_file_with_another_column_is_refused():
    ts.write_network(clean(), "n.bif")
    Path("p.csv").write_text("variable,reverse,points\nQ1,yes,1\nQ2,no,1\n")
    done = call("run", "n.bif", "--reading", "Q1=2", "--score", "p.csv", "--bands", "low=0,high=2", status=1)
    assert "column 'reverse' would not be used" in done.stderr


def test_a_pivot_is_not_guessed():
    Path("t.csv").write_text("result,_time,_value,_field\n_result,0,pos,S1\n_result,1,neg,S1\n")
    said = call("run", "net.bif", "t.csv", "--most-probable", "D", "--hidden", "", status=1).stderr
    assert "long form" in said and "pivot(" not in said
