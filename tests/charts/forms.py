"""Charts on a learned table with bins, gaps and markup; and a walk through their JSON that shares no code with ours."""

import json

import numpy as np
import pandas as pd

import tensorsdp as ts

MARKUP = '</script><img src=x onerror="alert(1)">'


def patients(count, seed):
    random = np.random.default_rng(seed)
    ill = random.random(count) < 0.4
    table = pd.DataFrame(
        {
            "ill": np.where(ill, MARKUP, "well"),
            "heat": (37 + ill + random.normal(0, 0.6, count)).round(1),
            "excess": (random.normal(-2.0 * ill, 2)).round(2),
            MARKUP: np.where(ill ^ (random.random(count) < 0.25), "<b>dry</b>", "none"),
            "pain": random.binomial(3, 0.25 + 0.4 * ill),
        }
    )
    return table.assign(heat=table.heat.mask(random.random(count) < 0.15))


def triage():
    query = ts.compile(ts.learn(patients(2000, 0), "ill"), decision=ts.most_probable("ill"), hidden=["*"])
    return query, query.chart(
        patients(1500, 1), {"heat": 1, "excess": 4, MARKUP: 1, "pain": 2}, gaps="unavailable"
    )


def answers(count, seed):
    random = np.random.default_rng(seed)
    trait = random.beta(1.5, 3, count)
    return pd.DataFrame({f"Q{n}": random.binomial(3, trait) for n in range(1, 8)})


def questionnaire():
    points = {f"Q{n}": 1 for n in range(1, 7)} | {"Q7": 0.5}
    query = ts.compile(
        ts.learn(answers(2000, 0)), decision=ts.score(points, {"low": 0, "mid": 6, "high": 12})
    )
    return query, query.chart(answers(2000, 1))


def as_json(chart, folder):
    chart.save(folder / "chart.json")
    return json.loads((folder / "chart.json").read_text())


def fits(answer, cell):
    if "low" not in answer:
        return str(cell).removesuffix(".0") == answer["state"]
    return (answer["low"] is None or answer["low"] <= cell) and (
        answer["high"] is None or cell < answer["high"]
    )


def walk(whole, row):
    """The variables that are asked, and the decision, which is None for the rest."""
    asked, lead = [], {"go": 0}
    while "go" in lead:
        step = whole["steps"][lead["go"]]
        asked.append(step["ask"])
        cell = row[step["ask"]]
        is_gap = pd.isna(cell) or cell in step.get("gaps", [])
        lead = next((each for each in step["answers"] if not is_gap and fits(each, cell)), step["blank"])
    return asked, lead.get("decide")
