"""A promise stays with its query, and is refused wherever it would be void."""

import itertools
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import tensorsdp as ts
from tests.observing import worlds
from tests.observing.worlds import COSTS, TESTS, YES, cases, live_loop, with_gaps
from tests.routes import with_effort

PAST = cases(1500, 0)
NEW = cases(400, 1)


@pytest.fixture(scope="module")
def query():
    return worlds.query("threshold")


@pytest.fixture(scope="module")
def rule(query):
    return query.calibrate(PAST, COSTS, miss=0.1).query


@pytest.fixture(scope="module")
def by_site(query):
    return query.calibrate(PAST, COSTS, miss=0.1, groups="site")


def test_a_promise_says_what_it_is_for(query, rule):
    promise = rule.promise
    assert (promise.miss, promise.confidence, promise.costs) == ({True: 0.1, False: 0.1}, 0.9, COSTS)
    assert (promise.by, promise.known, promise.gaps, promise.groups) == ("information", ("age",), None, None)
    assert promise.cases == 1500 and query.promise is None
    promise.costs.clear()
    assert pickle.loads(pickle.dumps(rule)).promise.costs == rule.promise.costs == COSTS


def test_the_costs_and_the_measure_are_the_promises(rule, tmp_path):
    reordered = {("T1", "T0"): 3, **{name: COSTS[name] for name in ("T5", "T4", "T3", "T2")}}
    assert list(rule.replay(NEW).taken) == list(rule.replay(NEW, reordered).taken)
    assert rule.rank_observations({"age": 1}).costs == tuple(COSTS.values())
    calls = [
        lambda **other: rule.replay(NEW, **other),
        lambda **other: rule.next({"age": 1}, **other),
        lambda **other: rule.rank_observations({"age": 1}, **other),
        lambda **other: ts.report(rule, NEW, tmp_path / "page.html", **other),
    ]
    for call, other in itertools.product(calls, ({"costs": COSTS | {"T5": 1}}, {"by": "flip_probability"})):
        with pytest.raises(ts.QueryError, match="promise is for"):
            call(**other)
    with pytest.raises(ts.QueryError, match="promise is for the tests"):
        rule.rank_observations({"age": 1}, ["T0"])


@pytest.mark.parametrize("call", ["next", "replay", "check"])
@pytest.mark.parametrize("observed", [None, ["age", *TESTS]])
def test_a_table_needs_the_known_columns(query, call, observed):
    rule = query.replace(observed=observed).calibrate(PAST, miss=0.1, groups="site").query
    for lacking in ("age", "site"):
        with pytest.raises(ts.ReadingError, match=f"know '{lacking}' before any test"):
            getattr(rule, call)(NEW.drop(columns=lacking).to_dict("records"))


def test_only_a_change_of_threads_or_memory_keeps_the_promise(rule):
    assert rule.replace(threads=2, memory_limit="1GiB", seed=0).promise == rule.promise
    for change in (
        {"threshold": 0.4},
        {"seed": 1},
        {"min_sdp": 0.9},
        {"network": worlds.network()},
        {"ignore": ["age"]},
    ):
        assert rule.replace(**change).promise is None
    assert (rule.replace(seed=1).evaluate(NEW).stable == rule.evaluate(NEW).stable).all()
    with pytest.raises(ts.QueryError, match="'treshold' is not a keyword"):
        rule.replace(treshold=0.4)


def test_a_star_is_read_anew_for_another_decision():
    query = ts.compile(worlds.network(), decision=ts.most_probable("D"), hidden=["*"])
    assert query.replace(decision=ts.most_probable("age")).hidden == ("D", *TESTS)


@pytest.mark.parametrize("kind", worlds.KINDS)
@pytest.mark.parametrize("groups", [None, "site"])
def test_the_live_loop_takes_the_tests_of_the_replay(kind, groups):
    rule = (
        worlds.query(kind)
        .calibrate(with_gaps(PAST, 0.2), COSTS, miss=0.2, gaps="unavailable", groups=groups)
        .query
    )
    new = with_gaps(NEW[:150], 0.2, seed=1)
    replay = rule.replay(new)
    taken, last = live_loop(rule, new)
    assert taken == list(replay.taken) and len(set(taken)) > 2
    one_by_one = [live_loop(rule, new[at : at + 1]) for at in range(25)]
    assert [each[0][0] for each in one_by_one] == taken[:25] and all(
        each[1].covered[0] for each in one_by_one
    )
    assert last.covered.all() and (last.stable == replay.stable).all()
    assert (last.outcome == replay.to_dict()[rule._spec.rule.field]).all()


@pytest.mark.parametrize("by", ["information", "expected_sdp"])
@pytest.mark.parametrize("groups", [None, "site"])
def test_so_it_does_where_verdicts_are_sampled(monkeypatch, by, groups):
    with_effort(monkeypatch, route="drawn")
    rule = worlds.query("threshold").calibrate(PAST[:500], COSTS, miss=0.2, by=by, groups=groups).query
    taken, last = live_loop(rule, NEW[:60])
    assert taken == list(rule.replay(NEW[:60]).taken) and last.covered.all()


def test_a_row_is_covered_just_if_its_tests_begin_the_rules_order(rule):
    never_stable = ts.compile(worlds.network(), **YES, min_sdp=1 - 1e-15)
    for case in NEW[:8].to_dict("records"):
        order = []
        row = {"age": case["age"]}
        while (best := never_stable.rank_observations(row, costs=COSTS).best[0]) is not None:
            row |= {name: case[name] for name in np.ravel(best)}
            order.append(set(row) - {"age"})
        subsets = [set(each) for size in range(7) for each in itertools.combinations(TESTS, size)]
        rows = [{name: case[name] for name in ("age", *subset)} for subset in subsets]
        assert rule.next(rows).covered.tolist() == [not subset or subset in order for subset in subsets]


def test_other_evidence_and_new_gaps_are_not_covered(query):
    rule = query.calibrate(with_gaps(PAST, 0.03, ["T2"]).drop(columns="age"), COSTS, miss=0.1).query
    rows = [{}, {"age": None}, {"age": 1}, {"T2": " Unavailable"}, {"T4": "unavailable"}]
    advice = rule.next(rows)
    assert advice.covered.tolist() == [True, True, False, True, False]
    assert advice.test[0] == "T2" != advice.test[3] == rule.rank_observations(rows).best[3]
    assert rule.evaluate(rows[3]).sdp == rule.evaluate({}).sdp
    with pytest.warns(ts.ReadingWarning, match="calibrated without 'age'"):
        assert list(rule.replay(NEW).taken) == list(rule.replay(NEW.drop(columns="age")).taken)


@pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
def test_next_serves_a_query_with_no_promise(query):
    advice = query.replace(min_sdp=0.9).next(
        [{}, dict.fromkeys(TESTS, 1), {"T0": "x"}], errors="mark", costs=COSTS
    )
    assert advice.to_arrow().select(["test", "stable", "covered", "status"]).to_pydict() == {
        "test": ["T2", None, None],
        "stable": [False, True, False],
        "covered": [False] * 3,
        "status": ["ok", "ok", "invalid"],
    }
    with pytest.raises(ts.QueryError, match="next needs min_sdp"):
        query.next({})


@pytest.mark.parametrize("seed", range(5))
def test_printed_levels_miss_no_more_than_the_true_ones(seed):
    network = ts.examples.naive_bayes(5, seed=seed)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=["*"])
    found = query.calibrate(network.sample(1000, seed=1), miss=0.1)
    printed = eval(re.search(r"min_sdp=(\{.*?\})", repr(found))[1])
    assert all(0 <= printed[key] - level < 1e-6 for key, level in found.min_sdp.items())


def test_a_summary_leads_with_the_promise_unless_it_has_a_budget(rule):
    summary = rule.replay(NEW).summary()
    assert str(summary).startswith("The promise: ") and summary.verdict is None
    assert "expected" in str(summary) and "promised" not in str(summary)
    assert rule.replay(NEW, budget=3).summary().promise is None
    alone = rule.evaluate(NEW[["age"]]).decision
    assert summary.untested_accuracy == np.mean(alone == NEW.D)


def test_many_gaps_need_a_meaning(query):
    gappy = with_gaps(PAST, 0.5, ["T2"])
    with pytest.raises(
        ts.ReadingError, match=r"most often 'T2'.*looked clear.*gaps='unavailable'.*gaps='drop'"
    ):
        query.calibrate(gappy, COSTS)
    dropped = query.calibrate(gappy, COSTS, gaps="drop")
    assert dropped.min_sdp == query.calibrate(gappy.dropna(), COSTS).min_sdp
    assert dropped.query.promise.cases == dropped.replay.summary().cases == len(gappy.dropna())
    assert not dropped.query.next({"age": 1, "T2": "unavailable"}).covered[0]
    assert query.calibrate(gappy, COSTS, gaps="unavailable").query.promise.unavailable == ("T2",)
    with pytest.raises(ts.QueryError, match="gaps"):
        query.calibrate(gappy, COSTS, gaps="ignore")


def test_gaps_count_within_each_decision(query):
    rare = PAST[(PAST[TESTS].sum(axis=1) < 2) | (PAST.index % 8 == 0)].astype({"T4": float})
    rare.loc[rare.index[rare[TESTS].sum(axis=1) == 6][:12], "T4"] = np.nan
    assert rare.T4.isna().mean() < 0.03
    with pytest.raises(ts.ReadingError, match="full decision 'yes'"):
        query.calibrate(rare, miss=0.2)


@pytest.mark.parametrize("target", ["D", None])
@pytest.mark.parametrize("ignore", [[], ["age"]])
def test_the_table_that_taught_the_network_is_refused(target, ignore):
    table = with_gaps(PAST, 0.01).assign(weight=np.random.default_rng(0).normal(70, 9, len(PAST)))
    decision = {"decision": ts.most_probable("D"), "hidden": TESTS, "ignore": ignore}
    query = ts.compile(ts.learn(table, target), **decision)
    for same in (table, table.sample(frac=1, random_state=0)[table.columns[::-1]], table.astype(str)):
        with pytest.raises(ts.ReadingError, match="very rows that the network was learned from"):
            query.calibrate(same)
    rule = query.calibrate(cases(1500, 5).assign(weight=70.0)).query
    with pytest.raises(ts.ReadingError, match="learned from"):
        rule.check(table)


@pytest.mark.parametrize("flipped, is_refused", [(0, True), (0.03, True), (0.08, False)])
@pytest.mark.parametrize("marks", [(0, 1), (1, 0), (np.nan, 1)])
def test_a_column_that_mirrors_a_tests_gaps_must_be_vouched_for(query, flipped, is_refused, marks):
    table = with_gaps(PAST, 0.4, ["T2"])
    table["age"] = np.where(table.T2.isna() ^ (np.arange(len(table)) % 100 < 100 * flipped), *marks)
    if is_refused:
        with pytest.raises(ts.ReadingError, match="'age' says whether the test 'T2' was taken"):
            query.calibrate(table, gaps="unavailable")
    found = query.calibrate(table, gaps="unavailable", known=["age"] * is_refused)
    assert "needs these columns: age" in repr(found)


def test_the_truth_is_not_taken_for_known_under_an_own_rule():
    query = ts.compile(ts.learn(NEW, "D"), decision=ts.score(dict.fromkeys(TESTS, 1), {"low": 0, "high": 3}))
    with pytest.raises(ts.ReadingError, match="'D' is the target"):
        query.calibrate(PAST)
    assert query.replace(ignore=["D"]).calibrate(PAST).query.promise.known == ("age", "site")


def test_known_takes_only_columns_that_are_no_tests(query):
    with pytest.raises(ts.QueryError, match="known: 'T0'"):
        query.calibrate(PAST, known=["T0"])


@pytest.mark.parametrize("call", ["calibrate", "replay", "check"])
def test_a_label_that_is_no_state_is_an_error(rule, call):
    table = PAST[::-1].assign(D=["0", "healthy", None] * 500, age=1)
    with pytest.raises(ts.ReadingError, match="row 2: the label 'healthy'"):
        getattr(rule, call)(table)
    with pytest.warns(ts.ReadingWarning, match="leaves out 500"):
        getattr(rule, call)(table, errors="mark")


@pytest.mark.parametrize("seed", range(10))
def test_the_full_cost_is_that_of_the_cheapest_way(query, seed):
    random = np.random.default_rng(seed)
    panels = {tuple(sorted(random.choice(TESTS, 3, replace=False).tolist())) for _ in range(3)}
    costs = {test: float(random.integers(0, 9)) for test in (*sorted(panels), *TESTS[seed % 2 :])}
    tested = {name for test in costs for name in np.ravel(test)}
    table = with_gaps(NEW[:12], 0.4, TESTS, seed)
    ways = [way for size in range(10) for way in itertools.combinations(costs, size)]
    least = [
        min(
            sum(map(costs.get, way))
            for way in ways
            if tested & set(row.dropna().index) <= {*np.hstack([[], *way])}
        )
        for _, row in table.iterrows()
    ]
    assert query.replace(min_sdp=0.99).replay(table, costs).summary().full_cost == pytest.approx(
        np.mean(least)
    )


def test_a_panel_costs_the_same_in_any_order(query):
    assert query.rank_observations({}, [("T0", "T1"), "T2"], costs={("T1", "T0"): 900, ("T2",): 2}).costs == (
        900,
        2,
    )


def test_a_ranking_refuses_a_measure_that_it_lacks(query):
    ranking = query.rank_observations({}, expected_sdp=False)
    for measure, cause in (("value", "cannot be ranked by 'value'"), ("expected_sdp", "expected_sdp=True")):
        with pytest.raises(ts.QueryError, match=cause):
            ranking.best_by(measure)


def test_each_group_is_calibrated_as_if_alone_with_its_part_of_the_error(query, by_site):
    replay = by_site.query.replay(NEW)
    for site in ("north", "south"):
        alone = query.calibrate(PAST[PAST.site == site], COSTS, miss=0.1, confidence=0.95)
        assert by_site.min_sdp[site] == pytest.approx(alone.min_sdp)
        own = (NEW.site == site).to_numpy()
        assert list(replay.taken[own]) == list(alone.query.replay(NEW[own]).taken)
        assert replay.summary().groups[site].missed == alone.query.replay(NEW[own]).summary().missed
        partly = NEW.drop(columns=["T0", "T1", "T5"])
        assert (by_site.query.evaluate(partly).stable[own] == alone.query.evaluate(partly[own]).stable).all()
    assert by_site.min_sdp["north"] != by_site.min_sdp["south"]


def test_a_row_of_another_group_is_never_stable(by_site):
    rows = [dict.fromkeys(["age", *TESTS], 1) | {"site": site} for site in (" North", "east", None)]
    advice = by_site.query.next(rows)
    assert advice.stable.tolist() == advice.covered.tolist() == [True, False, False]
    assert by_site.query.evaluate(rows).stable.tolist() == [True, False, False]
    with pytest.warns(ts.ReadingWarning, match="without it, no row is stable"):
        assert not by_site.query.evaluate(NEW.drop(columns="site")).stable.any()
    assert by_site.query.replace(seed=1)._spec.levels is None


def test_a_group_may_be_a_number_in_any_form_and_the_only_known_column(query):
    past = PAST.drop(columns="age").assign(site=(PAST.site == "north") * 1.0)
    rule = query.calibrate(past, miss=0.1, groups="site").query
    assert list(rule.promise.levels) == ["0", "1"]
    assert rule.next([{"site": each} for each in (1, "1", "0.0", 2)]).covered.tolist() == [
        True,
        True,
        True,
        False,
    ]
    assert rule.next(pd.DataFrame({"site": [0]})).test[0] is not None


def test_where_a_group_has_too_few_of_a_decision_no_other_stops_early(query):
    few_yes = PAST[(PAST.site == "north") | (PAST[TESTS].sum(axis=1) < 2) | (PAST.index % 60 == 0)]
    found = query.calibrate(few_yes, miss=0.1, groups="site")
    assert re.search(r"“south” has too few cases of “yes” \(\d+\), so only “yes” stops early", repr(found))
    replay = found.query.replay(NEW)
    is_south_no = (NEW.site == "south") & ~replay.decision
    assert (replay.cost[is_south_no] == 6).all() and (
        replay.cost[(NEW.site == "south") & replay.decision] < 6
    ).any()


@pytest.mark.parametrize(
    "groups, cause",
    [
        ("T0", "known at the start"),
        ("D", "known at the start"),
        ("ward", "not a column"),
        ("id", "past the limit"),
    ],
)
def test_a_column_that_cannot_give_groups_is_refused(query, groups, cause):
    with pytest.raises(ts.TensorSDPError, match=cause):
        query.calibrate(PAST.assign(id=range(len(PAST))), groups=groups)


def test_groups_that_are_all_too_small_are_refused(query):
    with pytest.raises(ts.QueryError, match="even in the largest group"):
        query.calibrate(PAST.assign(ward=PAST.index % 100), groups="ward")


def test_the_three_verdicts(query):
    rule = query.calibrate(cases(300, 2, noise=0.1), COSTS, miss=0.1).query
    assert rule.check(cases(3000, 3, noise=0.02)).verdict == "kept"
    broken = rule.check(cases(600, 3, noise=0.4))
    assert broken.verdict == "broken" and "\nThe verdict: broken." in str(broken)[:200]
    few = cases(20, 3, noise=0)
    undecided = rule.check(few)
    assert undecided.verdict == "undecided" and f"about {undecided.cases_needed} cases" in str(undecided)
    times = -(-undecided.cases_needed // 20)
    assert (
        rule.check(pd.concat([few] * times)).verdict
        == "kept"
        != rule.check(pd.concat([few] * (times - 2))).verdict
    )


def test_only_the_promises_own_groups_count_toward_a_verdict(query):
    mostly_north = pd.concat(
        [cases(4000, 4, noise=0.1).assign(site="north"), cases(300, 5, noise=0.5).assign(site="south")]
    )
    rule = query.calibrate(mostly_north[::2], COSTS, miss=0.1).query
    summary = rule.check(mostly_north[1::2], groups="site")
    assert max(share.lower for share in summary.groups["south"].missed.values()) > 0.1
    assert summary.verdict == rule.check(mostly_north[1::2]).verdict != "broken"
    by_site = query.calibrate(cases(3000, 6, noise=0.1), COSTS, miss=0.1, groups="site").query
    assert by_site.check(mostly_north, groups="age").verdict == "broken"


def test_a_test_that_is_lacking_far_more_often_gives_no_verdict(query):
    rule = query.calibrate(with_gaps(PAST, 0.1, ["T4"]), COSTS, miss=0.1, gaps="unavailable").query
    assert rule.promise.blanks == {"T4": pytest.approx(0.1, abs=0.02)}
    assert rule.check(with_gaps(NEW, 0.14, ["T4"])).verdict
    with pytest.raises(ts.ReadingError, match="'T4' is blank in 100% of these cases, against"):
        rule.check(with_gaps(cases(400, 1, noise=0.02), 1, ["T4"]))


def test_only_cases_of_the_promises_groups_are_judged(by_site):
    elsewhere = with_gaps(cases(400, 7), 0.9).assign(site="east")
    rule = by_site.query
    assert rule.check(pd.concat([NEW, elsewhere])).verdict == rule.check(NEW).verdict
    with pytest.raises(ts.ReadingError, match="no case of these 400 can check"):
        rule.check(elsewhere)


@pytest.fixture(scope="module")
def telling_gaps():
    """Those with D = 1 seldom give their age or T2, and a gap is an answer."""

    def table(count, seed):
        found = cases(count, seed).drop(columns="site").astype({"age": float, "T2": float})
        for at, name in enumerate(("age", "T2")):
            chances = np.random.default_rng([seed, at]).random(count)
            found.loc[chances < np.where(found.D, 0.6, 0.05), name] = np.nan
        return found

    network = ts.learn(table(2000, 0), "D", unanswered=["age", "T2"])
    query = ts.compile(network, decision=("D", "1"), threshold=0.5, hidden=TESTS)
    return query.calibrate(table(1500, 1), miss=0.1).query, table(400, 2)


def test_next_reads_a_blank_known_column_as_the_calibration_did(telling_gaps):
    rule, new = telling_gaps
    taken, last = live_loop(rule, new.astype(object).fillna({"T2": "unanswered"}), known=["age"])
    assert taken == list(rule.replay(new).taken) and last.covered.all()


def test_a_log_whose_skipped_tests_pass_for_answers_is_refused(telling_gaps):
    rule, new = telling_gaps
    assert rule.check(new).verdict != "broken"
    with pytest.raises(ts.ReadingError, match="'T2' is blank in"):
        rule.check(new.assign(T2=new.T2.where(new.index % 3 == 0)))


def test_calibrating_again_makes_the_same_promise(query):
    wishes = {"miss": {True: 0.1, False: 0.2}, "confidence": 0.8, "gaps": "drop", "groups": "site"}
    rule = query.calibrate(PAST, COSTS, **wishes).query
    again = rule.calibrate(NEW).query.promise
    assert {name: getattr(again, name) for name in wishes} == wishes and again.costs == COSTS
    assert rule.calibrate(NEW, miss=0.3).query.promise.miss == {True: 0.3, False: 0.3}
    with pytest.raises(ts.ReadingError, match="no cases"):
        query.calibrate(PAST[:0])


def test_cases_that_cannot_check_a_promise_are_refused(query, rule):
    with pytest.raises(ts.ReadingError, match="very cases that the rule was calibrated on"):
        rule.check(PAST.sample(frac=1, random_state=0).drop(columns="D").astype(str))
    log = NEW.astype(object)
    for at, taken in enumerate(rule.replay(NEW).taken):
        log.loc[at, list(set(TESTS) - {*np.hstack([[], *taken])})] = None
    gappy = query.calibrate(with_gaps(PAST, 0.3, ["T5"]), COSTS, miss=0.1, gaps="unavailable").query
    for each in (rule, query.calibrate(PAST, COSTS, miss=0.1, gaps="drop").query, gappy):
        with pytest.raises(ts.ReadingError, match="made under the rule"):
            each.check(pd.concat([log, NEW[:100]]))
    assert gappy.check(with_gaps(NEW, 0.3, ["T5"])).cases == len(NEW)
    with pytest.raises(ts.ReadingError, match="lack one or more tests"):
        rule.check(with_gaps(cases(400, 1, noise=0.02), 0.2, ["T5"]))
    with pytest.raises(ts.ReadingError, match="no cases"):
        rule.check(NEW[:0])
    with pytest.raises(ts.QueryError, match="needs a rule with a promise"):
        rule.replace(seed=1).check(NEW)
