"""A chart for people: its numbered steps, a score's table, and the page that asks one question at a time."""

import base64
import hashlib
from collections import defaultdict
from importlib.resources import files
from itertools import groupby

from markupsafe import Markup

from tensorsdp.charts.contents import TIE, Contents
from tensorsdp.charts.flow import REST, deciding
from tensorsdp.charts.json_file import as_json
from tensorsdp.model.network import labels_of
from tensorsdp.pages import Grid, render
from tensorsdp.tasks.observing.candidates import members
from tensorsdp.text import as_read, exactly, in_a_sentence

_NO_ANSWER = "cannot be had, or none of these"
_TAKE_THE_REST = "take all the remaining tests, and decide by the full rule"


def numbered_steps(contents: Contents) -> list[str]:
    """For people, the steps count from 1."""
    lines = []
    for number, (question, ways) in enumerate(_steps(contents), 1):
        lines += [f"{number}. {question}", *(f"     {answers}: {then}" for answers, then in ways)]
    return lines


def html_of(contents: Contents) -> str:
    script = files("tensorsdp.pages").joinpath("chart.js").read_text("utf-8")
    names = contents.variables.variables
    promise, basis = contents.promise.sentences()
    for_the_script = {
        "labels": {name: _answers(contents, name) for name in names},
        "gaps": {name: contents.gap_codes(name) for name in names},
        "signed": [name for name in names if _may_be_negative(contents, name)],
        "tie": TIE,
    }
    return render(
        "chart.html",
        data=as_json(contents) | for_the_script,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        promise=promise.partition(": ")[2],
        about=[basis, contents.rule and f"The full rule: {contents.rule}", _tests(contents)],
        steps=_steps(contents),
        tables=_score_tables(contents),
    )


def _steps(contents: Contents) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each step's question; and its answers, put together by where they lead."""
    found = []
    for at, targets in zip(contents.flow.asks.tolist(), contents.flow.targets.tolist(), strict=True):
        name = contents.menu.variables[at]
        answers = defaultdict(list)
        for answer, target in (
            *zip(_answers(contents, name), targets, strict=False),
            (_NO_ANSWER, targets[-1]),
        ):
            answers[target].append(answer)
        found.append(
            (_title(contents, name), [("; ".join(each), _then(contents, to)) for to, each in answers.items()])
        )
    return found


def _then(contents: Contents, target: int) -> str:
    if target >= 0:
        return f"go to {target + 1}"
    return _TAKE_THE_REST if target == REST else f"decide “{contents.decisions[deciding(target)]}”"


def _title(contents: Contents, name: str) -> str:
    return contents.variables.title(name) or name


def _answers(contents: Contents, name: str) -> list[str]:
    labels = labels_of(contents.variables, name)
    states = contents.variables.states(name)
    shown = [
        title or as_read(state)
        for state, title in zip(states, labels.state_titles or [""] * len(states), strict=True)
    ]
    for at, interval in enumerate(labels.bins.intervals if labels.bins else ()):
        if shown[at] == states[at]:  # Its name does not tell its numbers.
            shown[at] += f" ({as_read(str(interval))})"
    return shown


def _may_be_negative(contents: Contents, name: str) -> bool:
    """A phone's keypad for decimals may have no minus."""
    column = contents.variables.column(name)
    if column is not None and column.range is not None:
        return column.range[0] < 0
    return any(each.low < 0 for each in (contents.variables.bins(name) or {}).values())


def _tests(contents: Contents) -> str:
    tests = (" + ".join(_title(contents, name) for name in members(test)) for test in contents.promise.costs)
    return f"All the tests are: {'; '.join(tests)}."


def _score_tables(contents: Contents) -> list[Grid]:
    """For a score that is asked in one order: the totals at which to stop, and the key. Otherwise nothing."""
    key = contents.key
    # Nobody could add up points such as a ninth without an error.
    if key is None or any(round(each, 6) != each for own in key.points.values() for each in own):
        return []
    rows = []
    asked: list[str] = []
    reached = {0.0: 0}  # The step of each running total.
    while reached:
        names = {contents.menu.variables[contents.flow.asks[step]] for step in reached.values()}
        if len(names) > 1 or not names <= key.points.keys():
            return []
        asked += names
        leads: dict[float, int] = {}
        for total, step in reached.items():
            *targets, blank = contents.flow.targets[step].tolist()
            for points, target in zip(key.points[asked[-1]], targets, strict=False):
                if leads.setdefault(round(total + points, 9), target) != target or blank != REST:
                    return []
        rows.append(_totals_by_end(leads))
        reached = {total: target for total, target in leads.items() if target >= 0}
    ends = sorted(
        {end for row in rows for end in row} - {0}, key=lambda end: (end == REST, key.bounds[deciding(end)])
    )
    names_of_ends = [
        "Ask all the rest" if end == REST else f"Stop: “{contents.decisions[deciding(end)]}”" for end in ends
    ]
    lines = [
        (f"{number}. {_title(contents, name)}", *(in_a_sentence(row.get(end, [])) for end in ends))
        for number, (name, row) in enumerate(zip(asked, rows, strict=True), 1)
    ]
    items = [
        (_title(contents, name), _points_in_words(_answers(contents, name), key.points[name]))
        for name in dict.fromkeys((*asked, *key.points))
    ]
    return [
        Grid(["After this question", *names_of_ends], lines, title="The total so far"),
        Grid(["Question", "Points of each answer"], items, title="The key"),
    ]


def _points_in_words(answers: list[str], points: tuple[float, ...]) -> str:
    spelt = list(map(exactly, points))
    if answers == spelt:
        return f"the answer itself: {', '.join(answers)}"
    return "; ".join(f"{each} for “{answer}”" for answer, each in zip(answers, spelt, strict=True))


def _totals_by_end(leads: dict[float, int]) -> dict[int, list[str]]:
    """For each target that ends the chart, its runs of totals in words. All that go on are under 0."""
    runs = [(end, list(totals)) for end, totals in groupby(sorted(leads), lambda total: min(leads[total], 0))]
    found = defaultdict(list)
    for at, (end, totals) in enumerate(runs):
        low, high = exactly(totals[0]), exactly(totals[-1])
        if len(runs) == 1:
            found[end].append("any")
        elif at == len(runs) - 1:
            found[end].append(f"{low} or more")
        elif at == 0:
            found[end].append(f"{high} or less")
        else:
            found[end].append(low if low == high else f"{low} to {high}")
    return found
