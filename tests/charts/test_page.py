"""The page, in a real browser."""

import os
import re
import shutil

import pandas as pd
import pytest

from tests.charts import forms
from tests.test_pages import OFFLINE

# It answers from a row, with the page's own controls, until the page asks nothing. It gives what the page then says.
ANSWER = """(row) => {
  const press = (text) => [...document.querySelectorAll("button")].find((each) => each.textContent.startsWith(text));
  press("Start again").click();
  const asked = [];
  while (document.querySelector("#now button")) {
    asked.push(document.querySelector("#now h2").textContent);
    const cell = row[asked.at(-1)], input = document.querySelector("#now input");
    if (input && cell !== null) input.value = cell;
    press(cell === null ? "Cannot be had" : input ? "Next" : cell).click();
  }
  return [asked, document.querySelector("#now h2").textContent, document.querySelectorAll("#trail li").length];
}"""


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        assert not os.environ.get("TENSORSDP_EXPECT_BROWSER"), "chromium is not installed"
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=OFFLINE) as found:
        yield found


@pytest.fixture
def show(browser, tmp_path):
    """It opens a chart at a phone's width. Afterward, the page must have fetched nothing, and logged nothing."""
    path, events = tmp_path / "chart.html", []

    def opened(chart, **options):
        chart.save(path)
        tab = browser.new_page(viewport={"width": 360, "height": 700}, offline=True, **options)
        tab.on("request", lambda request: events.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda each: events.append(str(each)))
        tab.goto(path.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        return tab

    yield opened
    assert set(events) == {path.as_uri()}


def as_typed(row):
    return {name: None if pd.isna(cell) else str(cell) for name, cell in row.items()}


def test_the_page_decides_as_the_replay_does_and_keeps_markup_as_text(show, tmp_path):
    _, chart = forms.triage()
    tab, new, whole = show(chart), forms.patients(150, 2), forms.as_json(chart, tmp_path)
    for row, action in zip(new.to_dict("records"), chart.replay(new).outcome, strict=True):
        asked, decision = forms.walk(whole, row)
        ending = f"Decision: {action}" if decision else "These answers do not settle it"
        assert tab.evaluate(ANSWER, as_typed(row)) == [asked, ending, len(asked)]
    assert tab.locator("img, b").count() == 0 and tab.locator("script").count() == 2
    assert tab.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0


def test_the_page_finishes_a_score_and_so_does_its_printed_table(show):
    _, chart = forms.questionnaire()
    tab, new = show(chart), forms.answers(200, 2)
    replay = chart.replay(new)
    for row, action, taken in zip(new.to_dict("records"), replay.action, replay.taken, strict=True):
        assert tab.evaluate(ANSWER, as_typed(row))[:2] == [list(taken), f"Decision: {action}"]
    zeros = dict.fromkeys(new, "0")
    assert tab.evaluate(ANSWER, zeros | {replay.taken[0][0]: None})[1] == "Decision: low"
    assert tab.evaluate(ANSWER, zeros | {replay.taken[0][0]: "None of these"})[1].endswith("do not settle it")
    assert not tab.locator("#paper").is_visible()
    tab.emulate_media(media="print")
    assert not tab.locator("#ask").is_visible()
    head, *lines = (each.split("\t") for each in tab.locator("table").first.locator("tr").all_inner_texts())
    for row, action, full in zip(new.to_dict("records"), replay.action, replay.full_decision, strict=True):
        assert by_the_table(head, lines, row) in (f"Stop: “{action}”", "Ask all the rest" * (action == full))


def by_the_table(head, lines, row):
    total = 0
    for question, *cells in lines:
        name = question.split()[-1]
        total += row[name] * (0.5 if name == "Q7" else 1)
        for end, cell in zip(head[1:], cells, strict=True):
            for low, word, high in re.findall(r"([\d.]+)( or less| or more| to )?([\d.]*)", cell):
                is_above = word == " or less" or total >= float(low)
                if is_above and (word == " or more" or total <= float(high or low)):
                    return end
            if cell == "any":
                return end
    raise AssertionError("the table does not end")


def test_it_works_by_keyboard_and_goes_back(show):
    tab = show(forms.triage()[1])
    heading = tab.locator("#now h2")
    seen = []
    while tab.locator("#now button").count():
        assert heading.inner_text() not in seen
        seen.append(heading.inner_text())
        if tab.locator("#now input").count():
            tab.keyboard.type("1,500")
            tab.keyboard.press("Enter")
            assert (
                heading.inner_text() == seen[-1] and "Type a number" in tab.get_by_role("alert").inner_text()
            )
            tab.keyboard.press("Control+A")
            tab.keyboard.type("37,4")
        else:
            tab.keyboard.press("Tab")
        tab.keyboard.press("Enter")
    assert "heat" in seen
    for question in reversed(seen):
        tab.get_by_role("button", name="Back").click()
        assert heading.inner_text() == question


def test_with_no_script_it_is_the_numbered_steps(show):
    _, chart = forms.triage()
    tab = show(chart, java_script_enabled=False)
    assert tab.locator("#steps > li:visible").count() == len(chart) and not tab.locator("#ask").is_visible()
    assert "at most 5% of such cases" in tab.locator(".promise").inner_text()
