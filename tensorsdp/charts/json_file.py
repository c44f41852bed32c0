"""A chart's JSON. It is stored data, and `docs/charts.md` describes it.

Only `format`, `version`, the promise's `miss` and `confidence`, and `steps` are needed to read one.
"""

import graphlib
import hashlib
import json
import math
import os
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tensorsdp.charts.contents import Contents, Key
from tensorsdp.charts.flow import REST, Flow, deciding
from tensorsdp.errors import QueryError, TensorSDPError
from tensorsdp.io.networks.properties import column_from, column_text
from tensorsdp.model.arguments import is_number
from tensorsdp.model.bins import Bins, Interval
from tensorsdp.model.cells import Labels
from tensorsdp.model.gaps import Missing, check_missing
from tensorsdp.model.network import Network, labels_of
from tensorsdp.model.nodes import Node
from tensorsdp.model.promise import Promise
from tensorsdp.model.rules.base import Rule
from tensorsdp.model.spec import QuerySpec
from tensorsdp.questions.promise_table import costs_in, table_of
from tensorsdp.text import listing, printable, quote

FORMAT = "tensorsdp chart"
VERSION = 1
MOST_STEPS = 5000
_LARGEST = 2**24
_MOST_BRANCHES = 2**22


def text_of(contents: Contents) -> str:
    """With a line for each step."""
    whole = as_json(contents)
    steps = ",\n".join(f"  {json.dumps(each, allow_nan=False)}" for each in whole.pop("steps"))
    others = "".join(
        f" {json.dumps(key)}: {json.dumps(each, allow_nan=False)},\n" for key, each in whole.items()
    )
    text = f'{{\n{others} "steps": [\n{steps}\n ]\n}}\n'
    if len(text) > _LARGEST:
        raise QueryError(f"this chart is past the limit of {_LARGEST:,} characters of JSON; lower its steps")
    return text


def as_json(contents: Contents) -> dict[str, Any]:
    variables = {name: _variable(contents, name) for name in contents.variables.variables}
    steps = []
    for at, targets in zip(contents.flow.asks.tolist(), contents.flow.targets.tolist(), strict=True):
        name = contents.menu.variables[at]
        leads = [_lead(contents, each) for each in targets]
        answers = [answer | lead for answer, lead in zip(variables[name]["answers"], leads, strict=False)]
        title = {"title": variables[name]["title"]} if "title" in variables[name] else {}
        gaps = {"gaps": codes} if (codes := contents.gap_codes(name)) else {}
        steps.append({"ask": name, **title, **gaps, "answers": answers, "blank": leads[-1]})
    whole: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "promise": table_of(contents.promise),
        "rule": {
            "words": contents.rule,
            "checksum": contents.rule_checksum,
            "yes_or_no": True in contents.promise.miss,
        },
        "variables": variables,
    }
    if contents.key is not None:
        bounds = (None if each == -math.inf else each for each in contents.key.bounds)
        whole["score"] = {
            "points": contents.key.points,
            "bands": dict(zip(contents.decisions, bounds, strict=True)),
        }
    return whole | {"checksum": _checksum(whole, steps), "steps": steps}


def _variable(contents: Contents, name: str) -> dict[str, Any]:
    labels = labels_of(contents.variables, name)
    answers: list[dict[str, Any]] = [{"state": state} for state in contents.variables.states(name)]
    for answer, title in zip(answers, labels.state_titles, strict=False):
        answer |= {"title": title} if title else {}
    for answer, interval in zip(answers, labels.bins.intervals if labels.bins else (), strict=False):
        low = interval.low if interval.holds_low else math.nextafter(interval.low, math.inf)
        high = math.nextafter(interval.high, math.inf) if interval.holds_high else interval.high
        answer["low"] = None if interval.low == -math.inf else low
        answer["high"] = None if high == math.inf else high
    named = contents.missing.of(name)
    found = {
        "title": labels.title or None,
        "answers": answers,
        "learned": labels.column and column_text(labels.column),
        "missing": named
        and [each if isinstance(each, str) or math.isfinite(each) else str(each) for each in named],
    }
    return {key: value for key, value in found.items() if value is not None}


def _lead(contents: Contents, target: int) -> dict[str, Any]:
    if target >= 0:
        return {"go": target}
    return {"rest": True} if target == REST else {"decide": contents.decisions[deciding(target)]}


def _checksum(whole: dict[str, Any], steps: list[dict[str, Any]]) -> str:
    """Of what the chart does and promises. Stored files have it, so this must never change. Titles may be edited."""

    def of_answer(answer: dict[str, Any]) -> list[Any]:
        ends = (None if answer.get(key) is None else float(answer[key]) for key in ("low", "high"))
        return [*(answer.get(key) for key in ("state", "go", "decide", "rest")), *ends]

    leads = [[step["ask"], *map(of_answer, (*step["answers"], step["blank"]))] for step in steps]
    promise = whole["promise"]
    score = whole.get("score", {"points": {}, "bands": {}})
    points = sorted((name, list(map(float, own))) for name, own in score["points"].items())
    bands = sorted((name, None if low is None else float(low)) for name, low in score["bands"].items())
    shares = sorted((name, float(share)) for name, share in promise["miss"].items())
    return hashlib.sha256(
        json.dumps([shares, float(promise["confidence"]), leads, points, bands]).encode()
    ).hexdigest()


def read(path: Any, spec: QuerySpec | None) -> Contents:
    """A `spec` orders the decisions; and its hidden variables are the tests, unless the file names those."""
    if not isinstance(path, str | os.PathLike):
        raise QueryError(f"read_chart takes the path of a .json file, not {quote(path)}")
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_LARGEST + 1)
        if len(text) > _LARGEST:
            raise ValueError(f"it is past the limit of {_LARGEST:,} characters")
        return _contents(json.loads(text), spec)
    except OSError as error:
        cause = f"cannot be read ({error.strerror or error})"
    except json.JSONDecodeError as error:
        cause = f"it is not JSON, or is cut short: {error}"
    except KeyError as error:
        cause = f"it is damaged: the key {error} is missing"
    except (ValueError, TensorSDPError) as error:
        cause = str(error)
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        cause = f"it is damaged: a value is of the wrong kind ({error})"
    raise QueryError(printable(f"{os.fsdecode(path)}: {cause}"))


def _contents(whole: Any, spec: QuerySpec | None) -> Contents:
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise ValueError(f'it is no chart, since it lacks "format": "{FORMAT}"')
    if whole["version"] != VERSION:
        raise ValueError(
            f"it has the format version {quote(whole['version'])}, and this release reads only version {VERSION}; "
            "upgrade tensorsdp"
        )
    steps = whole["steps"]
    if not isinstance(steps, list) or not 0 < len(steps) <= MOST_STEPS:
        raise ValueError(f"its steps must be a list of 1 to {MOST_STEPS:,}")
    described = dict(whole.get("variables", {}))
    for step in steps:
        described.setdefault(step["ask"], step)
    if spec is not None and "costs" not in whole["promise"]:
        for name in spec.hidden:
            described.setdefault(name, {"answers": [{"state": state} for state in spec.given.states(name)]})
    promise = _promise(whole, None if spec is None else spec.rule, tuple(described))
    variables = Network({name: _node(each) for name, each in described.items()})
    about = whole.get("rule", {})
    missing = {name: each["missing"] for name, each in described.items() if "missing" in each}
    contents = Contents(
        Flow(np.zeros(0, int), np.zeros((0, 1), int)),
        variables,
        check_missing(missing, variables.variables) if missing else Missing(),
        promise,
        str(about.get("words", "")),
        str(about.get("checksum", "")),
    )
    for name in set(contents.menu.variables) - set(described):
        raise ValueError(f"its promise names {quote(name)}, which is none of its variables")
    flow = _flow(steps, contents)
    if whole.get("checksum", found := _checksum(whole, steps)) != found:
        raise ValueError(
            "its steps, its score or its promise have been edited, so the promise would not hold; make it again"
        )
    return replace(contents, flow=flow, key=_key(whole["score"], contents) if "score" in whole else None)


def _promise(whole: dict[str, Any], rule: Rule | None, tests: tuple[str, ...]) -> Promise:
    table = whole["promise"]
    miss = dict(table["miss"])
    if not all(is_number(each) and 0 < each <= 1 for each in (*miss.values(), table["confidence"])):
        raise ValueError("the shares and the confidence of its promise must be numbers above 0, and up to 1")
    if rule is not None and set(miss) == set(rule.actions):
        miss = {decision: miss[name] for decision, name in zip(rule.decisions, rule.actions, strict=True)}
    elif whole.get("rule", {}).get("yes_or_no", set(miss) == {"yes", "no"}):
        miss = {True: miss["yes"], False: miss["no"]}
    known = tuple(table.get("known", ()))
    return Promise(
        miss,
        table["confidence"],
        costs_in(table) if "costs" in table else {name: 1.0 for name in tests if name not in known},
        "chart",
        known,
        table.get("gaps"),
        tuple(table.get("unavailable", ())),
        None,
        int(table.get("cases", 0)),
        {"": (0.0,) * len(miss)},
        str(table.get("cases-digest", "")),
        float(table.get("exhausted", 0)),
        {name: float(share) for name, share in table.get("blanks", {}).items()},
    )


def _node(variable: dict[str, Any]) -> Node:
    answers = variable["answers"]
    states = tuple(each["state"] for each in answers)
    if not states or not all(isinstance(each, str) for each in states):
        raise ValueError(f"the states {listing(states)} must be one or more texts")
    intervals = [_interval(each) for each in answers if "low" in each or "high" in each]
    ends = sorted(each[:2] for each in intervals if each.low < each.high)
    if any(before[1] > after[0] for before, after in pairwise(ends)):
        raise ValueError(f"the ranges of the answers {listing(states)} overlap")
    titles = tuple(str(each.get("title", "")) for each in answers)
    labels = Labels(
        Bins(intervals, exact=True) if intervals else None,
        str(variable.get("title", "")),
        titles if any(titles) else (),
        column=column_from(variable["learned"], states) if "learned" in variable else None,
    )
    if intervals and len(intervals) != len(labels.binned(states)):
        raise ValueError(f"only some of the answers {listing(states)} have a low and a high")
    return Node(states, (), np.full(len(states), 1 / len(states))).labelled(labels)


def _interval(answer: dict[str, Any]) -> Interval:
    low = -math.inf if answer["low"] is None else float(answer["low"])
    high = math.inf if answer["high"] is None else float(answer["high"])
    return Interval(low, high, True, high == math.inf)


def _flow(steps: list[dict[str, Any]], contents: Contents) -> Flow:
    names = {name: at for at, name in enumerate(contents.menu.variables)}
    width = 1 + max(len(step["answers"]) for step in steps)
    if len(steps) * width > _MOST_BRANCHES:
        raise ValueError(f"its steps times their most answers are past the limit of {_MOST_BRANCHES:,}")
    targets = np.full((len(steps), width), REST)
    for at, step in enumerate(steps):
        states = tuple(each["state"] for each in step["answers"])
        if step["ask"] not in names or states != contents.variables.states(step["ask"]):
            raise ValueError(
                f"step {at} asks for {quote(step['ask'])}, which has other answers or no cost elsewhere"
            )
        leads = [
            _target(each, at, len(steps), contents.decisions) for each in (*step["answers"], step["blank"])
        ]
        targets[at, : len(states)] = leads[:-1]
        targets[at, -1] = leads[-1]
    try:
        graphlib.TopologicalSorter(
            {at: set(line[line >= 0].tolist()) for at, line in enumerate(targets)}
        ).prepare()
    except graphlib.CycleError as error:
        raise ValueError(f"the steps {listing(error.args[1][::-1])} lead to each other in a cycle") from None
    return Flow(np.array([names[step["ask"]] for step in steps]), targets)


def _target(answer: dict[str, Any], step: int, steps: int, decisions: tuple[str, ...]) -> int:
    match [(key, answer[key]) for key in ("go", "decide", "rest") if key in answer]:
        case [("go", int(number))] if 0 <= number < steps and not isinstance(number, bool):
            return number
        case [("decide", decision)] if decision in decisions:
            return int(deciding(decisions.index(decision)))
        case [("rest", True)]:
            return REST
    raise ValueError(
        f'step {step}: {quote(answer)} must have one of "go" with a step from 0 to {steps - 1}, "decide" with one of '
        f'{listing(decisions)}, and "rest": true'
    )


def _key(score: dict[str, Any], contents: Contents) -> Key:
    points = {name: tuple(map(float, own)) for name, own in score["points"].items()}
    for name, own in points.items():
        if len(own) != len(contents.variables.states(name)) or not np.isfinite(own).all():
            raise ValueError(f"the score needs finite points for each answer of {quote(name)}")
    bounds = (score["bands"][name] for name in contents.decisions)
    return Key(points, tuple(-math.inf if each is None else float(each) for each in bounds))
