"""The health model `stuck`, within one row."""

import numpy as np
import pytest

import tensorsdp as ts
from tests.routes import forced
from tests.seeds import SEEDS
from tests.tracking.test_tracker import QUESTION
from tests.tracking.unrolled import Story, assert_tracks, random_story

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning", "ignore::tensorsdp.IntervalWarning")

READING = {"S1": "pos", "S2": "neg"}


def example(**options):
    return ts.compile(ts.examples.figure1(), **QUESTION | options)


def single_rows(seed):
    """A query, readings that each have a unit of their own, and their answers."""
    story = random_story(seed, rows=5)
    rows = [row | {"unit": at} for at, row in enumerate(story.rows)]
    answers = list(Story(story.network, story.question, {}, rows).answers())
    return story, [{k: v for k, v in row.items() if k not in ("unit", "time")} for row in rows], answers


def test_the_worked_example():
    result = example().evaluate(READING)
    assert [*result.probability, *result.sdp] == pytest.approx([0.613027960, 0.907049375], abs=1e-9)
    assert example().joint(READING).states == (("truthful", "stuck"),) * 2


@pytest.mark.parametrize(
    "how", ["numpy", "lanes, tuned", "condensed", "dense", "enumerate", "sampled", "verdict"]
)
def test_every_method_agrees_with_the_definition(how):
    options = {
        "dense": {"method": how},
        "enumerate": {"method": how},
        "verdict": {"method": "sampled", "min_sdp": 0.9},
    }
    options["sampled"] = {"method": how, "tolerance": 0.03}
    with forced("numpy" if how in options else how):
        for seed in (seed for seed in SEEDS if seed % 4 != 3):
            story, readings, answers = single_rows(seed)
            query = ts.compile(story.network, **story.question, **options.get(how, {}), confidence=1 - 1e-9)
            result, health = query.evaluate(readings), query.sensor_health(readings).truthful
            for row in np.flatnonzero(result.ok):
                read = [name in readings[row] for name in story.question["sensors"]]
                assert health[row, read] == pytest.approx(answers[row].pop("truthful")[read])
                if how in ("sampled", "verdict"):
                    assert (
                        result.sdp_lower[row] - 1e-12 <= answers[row]["sdp"] <= result.sdp_upper[row] + 1e-12
                    )
                    answers[row] = {"log_evidence": answers[row]["log_evidence"]}
            assert_tracks(result, answers)


def test_an_inspection_closes_a_sensors_health():
    query, inspected = example(), READING | {"s1_HEALTH": "Stuck"}
    result = query.evaluate([inspected, {"S2": "neg"}])
    assert result.observed == ("S1", "S2", "S1_health") and result.n_hidden.tolist() == [1, 1]
    assert result.sdp[0] == pytest.approx(result.sdp[1]) and result.n_observed[0] == 3
    assert query.joint(inspected).variables == query.mechanisms(inspected).variables == ("S2_health",)
    assert query.rank_observations(inspected, ["S1_health", "S2_health"]).best[0] == "S2_health"
    assert query.influence(inspected).variables == result.observed
    listed = example(observed=["S1_health", "S1", "S2"])
    assert listed.evaluate_codes([[1, 0, 1]]).sdp[0] == pytest.approx(result.sdp[0])
    ignoring = example(ignore=["S1_health"]).evaluate(READING | {"S1_health": "stuck"})
    assert ignoring.sdp[0] == query.evaluate(READING).sdp[0]


def test_inspections_can_be_replayed():
    case = READING | {"S1_health": "stuck", "S2_health": "truthful"}
    replay = example(min_sdp=0.99).replay(case, {"S1_health": 1, "S2_health": 100})
    assert replay.taken[0][0] == "S1_health" and not replay.decision[0] and replay.agrees[0]


def test_a_rate_for_each_sensor():
    result = example(health=ts.stuck({"S1": 0, "S2": 1})).evaluate(READING)
    assert result.probability[0] == pytest.approx(ts.examples.figure1().posterior("D", {"S1": "pos"})["pos"])


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        *((each, r"must be a number in \[0, 1\]") for each in (-0.1, 1.5, np.nan, "0.1", {"S1": 2, "S2": 0})),
        ({"S1": 0.1}, "no rate for 'S2'"),
        ({"S1": 0.1, "S2": 0.1, "X1": 0.1}, "'X1' is not among the sensors"),
    ],
)
def test_refusals(rate, message):
    with pytest.raises(ts.QueryError, match=message):
        example(health=ts.stuck(rate))
