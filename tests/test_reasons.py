"""`reasons` against its definition, by brute force over the joint distribution."""

import itertools
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import tensorsdp as ts
from tensorsdp import tuning
from tests.oracle import random_case
from tests.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::tensorsdp.RowWarning")
FIGURE = {"decision": ("D", "pos"), "threshold": 0.6, "sensors": ["S1", "S2"]}


class BruteForce:
    """Every world is written out. `decide` takes the worlds that agree with a reading, and their probabilities."""

    def __init__(self, network, decide):
        self.network, self._decide, names = network, decide, network.variables
        self.worlds = np.array(list(itertools.product(*(range(len(network.states(name))) for name in names))))
        self.column = dict(zip(names, self.worlds.T, strict=True))
        self.masses = np.prod(
            [network.table(v)[(*map(self.column.get, network.parents(v)), self.column[v])] for v in names],
            axis=0,
        )

    def given(self, reading):
        agree = [
            self.column[name] == self.network.states(name).index(state) for name, state in reading.items()
        ]
        return self.masses * np.all(agree, axis=0)

    def decision(self, reading):
        return self._decide(self.column, masses) if (masses := self.given(reading)).any() else None

    def shares(self, reading, is_own_rule=False):
        """For every set of the findings, the probability of the reading's decision."""
        own, found = self.decision(reading), {}
        drawn = [name for name in self.network.variables if name in reading or is_own_rule]
        rows = [
            dict(zip(drawn, states, strict=True))
            for states in itertools.product(*map(self.network.states, drawn))
        ]
        outcomes = [(row, self.given(row).sum(), self.decision(row) == own) for row in rows]
        for size in range(len(reading) + 1):
            for known in itertools.combinations(reading, size):
                sums = defaultdict(float)
                for row, mass, same in outcomes:
                    sums[same] += mass * all(row[name] == reading[name] for name in known)
                found[frozenset(known)] = sums[True] / (sums[True] + sums[False])
        return found

    def check(self, found, at, reading, level, is_own_rule=False):
        """It gives the number of findings, and the least that would do."""
        shares, findings = self.shares(reading, is_own_rule), frozenset(found.findings[at])
        enough = [known for known, share in shares.items() if share >= level * (1 - 1e-12)]
        assert found.guarantee[at] == "exact" and found.sufficient[at] == bool(enough)
        assert (found.sdp_lower[at], found.prior[at]) == pytest.approx(
            (shares[findings], shares[frozenset()])
        )
        assert findings in enough if enough else findings == set(reading)
        assert not any(findings - {name} in enough for name in findings)
        self.check_overturn(found.overturn[at], reading)
        return len(findings), min(map(len, enough), default=len(reading))

    def check_overturn(self, changes, reading):
        stays = (None, self.decision(reading))
        single = [{name: state} for name in reading for state in self.network.states(name)]
        if any(self.decision(reading | each) not in stays for each in single):
            assert len(changes) == 1
        if changes is not None:
            assert self.decision(reading | changes) not in stays and changes.keys() <= reading.keys()
            assert all(self.decision(reading | changes | {name: reading[name]}) in stays for name in changes)


def by_weights(variable, weights, margin=0):
    def decide(column, masses):
        scores = np.array(weights) @ np.bincount(column[variable], masses, len(weights[0])) / masses.sum()
        return int(np.argmax(scores >= scores.max() - margin))

    return decide


def test_the_papers_first_figure():
    found = ts.compile(ts.examples.figure1(), **FIGURE).reasons({"S1": "pos", "S2": "pos"})
    assert (found.findings[0], found.sdp_lower[0], found.overturn[0]) == (("S1",), 1, {"S1": "neg"})
    assert (found.decision[0], found.prior[0], found.guarantee[0]) == (True, pytest.approx(0.5), "exact")


def test_small_networks_with_zeros_ties_sensors_and_gaps():
    checked = 0
    for seed in seeds(60, "reasons"):
        case, level = random_case(seed, most_probable=seed % 3 == 0), (0.95, 0.77, 1)[seed % 4 % 3]
        states = case.tables[case.variable][0]
        if any(
            0 < share < 1e-12 for *_, rows in case.tables.values() for row in rows.values() for share in row
        ):
            case.health = (
                "independent"  # "no-lying" takes such a share for 0, and so differs from the network.
            )
        if case.chosen is None:
            decide = by_weights(case.variable, np.eye(len(states)), 1e-13)
        else:
            case.threshold = (seed * 0.618 + 0.01) % 1
            decide = by_weights(case.variable, [np.isin(states, case.chosen), [case.threshold] * len(states)])
        truth, found = BruteForce(case.network(), decide), case.compile().reasons(case.readings, level=level)
        for at, reading in enumerate(case.readings):
            if truth.decision(reading) is None:
                assert (found.status[at], found.findings[at], found.overturn[at]) == ("impossible", (), None)
            else:
                size, least = truth.check(found, at, reading, level)
                checked += size > 0
                assert size == least, seed
    assert checked > 20


def with_utilities(seed, variables):
    network = ts.examples.random_network(variables, seed=seed)
    weights = np.eye(3, len(network.states("V1"))) + np.random.default_rng(seed).uniform(0, 0.6, (3, 1))
    rule = ts.best_action("V1", dict(zip("abc", weights.tolist(), strict=True)))
    columns = network.sample(4, seed=seed).to_dict()
    readings = [{name: str(columns[name][at]) for name in network.variables[1:]} for at in range(4)]
    return network, rule, readings, BruteForce(network, by_weights("V1", weights))


def test_the_narrowest_beam_finds_nearly_the_smallest_sets(monkeypatch):
    monkeypatch.setattr(tuning, "EVERY_SET", 1)
    sizes = []
    for seed in seeds(12, "narrow"):
        network, rule, readings, truth = with_utilities(seed, 7)
        found = ts.compile(network, decision=rule, hidden=[]).reasons(readings)
        sizes += [truth.check(found, at, reading, 0.95) for at, reading in enumerate(readings)]
    found, least = np.sum(sizes, axis=0)
    assert 20 < least <= found <= 1.1 * least


def test_sampled_bounds_and_priors_agree_with_brute_force(monkeypatch):
    for name in ("LISTED_FINDINGS", "LISTED_TO_SHOW", "LISTED_IF_CLOSE"):
        monkeypatch.setattr(tuning, name, 1)
    network, names = ts.examples.naive_bayes(7), [f"F{n + 1}" for n in range(7)]
    truth, wrong, sampled = BruteForce(network, by_weights("D", [[1, 0], [0.5, 0.5]])), 0, 0
    readings = [
        dict(zip(names, each, strict=False))
        for each in np.random.default_rng(0).choice(["pos", "neg"], (8, 6))
    ]
    shares = list(map(truth.shares, readings))
    for seed in seeds(8):
        query = ts.compile(
            network, decision=("D", "pos"), threshold=0.5, hidden=names, confidence=0.9, seed=seed
        )
        found = query.reasons(readings, level=0.9)
        true = np.array([each[frozenset(known)] for each, known in zip(shares, found.findings, strict=True)])
        wrong, sampled = (
            wrong + (found.sdp_lower > true + 1e-9).sum(),
            sampled + (found.guarantee == "sampled").sum(),
        )
        assert (found.sdp_lower >= 0.9 - 1e-9).all() and (true - found.sdp_lower).max() < 0.1
        np.testing.assert_allclose(found.prior, [each[frozenset()] for each in shares], atol=0.04)
    assert sampled > 40 and wrong <= binom.ppf(0.999, sampled, 0.1)


@pytest.mark.parametrize("kind", ["score", "predictor"])
def test_under_an_own_rule_all_other_inputs_are_drawn(kind):
    insufficient = 0
    for seed in seeds(6, kind):
        network, _, readings, _ = with_utilities(seed, 6)
        inputs = ["V2", "V3", "V4", "V5"]
        readings[0].pop("V3"), readings[1].pop("V2"), readings[1].pop("V5")

        def decide(column, masses, inputs=inputs):
            return int(masses[sum(column[name] for name in inputs) >= 3].sum() > masses.sum() / 2)

        def model(frame, inputs=inputs):
            return np.where(sum(frame[name].str[1].astype(int) for name in inputs) >= 3, "high", "low")

        points = {name: {state: at for at, state in enumerate(network.states(name))} for name in inputs}
        rule = (
            ts.score(points, {"low": 0, "high": 3})
            if kind == "score"
            else ts.predictor(model, network.sample(500).to_pandas()[inputs])
        )
        found, truth = ts.compile(network, decision=rule).reasons(readings), BruteForce(network, decide)
        for at, reading in enumerate(readings):
            size, least = truth.check(found, at, reading, 0.95, is_own_rule=True)
            assert size == least
        insufficient += (~found.sufficient).sum()
    assert insufficient


def test_many_findings_and_a_level_for_each_decision():
    network, names = ts.examples.naive_bayes(200), [f"F{n + 1}" for n in range(200)]
    query, rows = (
        ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=[]),
        network.sample(2).to_pandas(),
    )
    found = query.reasons(rows, level={True: 0.8, False: 0.7})
    assert (found.sdp_lower >= np.where(found.decision, 0.8, 0.7)).all() and set(found.guarantee) == {
        "sampled"
    }
    for at, row in enumerate(rows[names].to_dict("records")):
        afresh = query.evaluate(network.sample(4000, found.reading[at], seed=at)).decision
        assert (afresh == found.decision[at]).mean() > found.sdp_lower[at] - 0.03
        assert 0 < len(found.findings[at]) < 40
        assert query.evaluate(row | found.overturn[at]).decision[0] != found.decision[at]


def test_the_weightiest_finding_is_first():
    errors = {"weak": 0.35, "strong": 0.2, "middle": 0.3}
    tests = {name: (["pos", "neg"], ["D"], [[1 - e, e], [e, 1 - e]]) for name, e in errors.items()}
    network = ts.Network.from_tables({"D": (["pos", "neg"], [], [0.5, 0.5]), **tests})
    found = ts.compile(network, decision=("D", "pos"), threshold=0.9, hidden=[]).reasons(
        dict.fromkeys(errors, "pos")
    )
    assert found.findings[0] == ("strong", "middle", "weak")


def test_it_converts_and_marks_as_a_result_does():
    query, advances = ts.compile(ts.examples.figure1(), **FIGURE), []
    rows = [{"S1": "pos", "S2": "pos"}, {"S1": "up"}, {}, {"S1": "pos", "S2": "pos"}]
    found = query.reasons(rows, errors="mark", progress=advances.append)
    table = found.to_arrow().to_pydict()
    assert table["findings"] == [["S1"], [], [], ["S1"]] and table["decision"] == [True, None, False, True]
    assert (
        table["overturn"] == [[("S1", "neg")], None, None, [("S1", "neg")]]
        and table["status"][1] == "invalid"
    )
    assert found.to_pandas().findings[3] == ("S1",) and sum(advances) == pytest.approx(4)
    assert len(query.reasons([]).to_arrow()) == 0
    with pytest.raises(ts.ReadingError, match="row 2"):
        query.reasons(rows)
    with pytest.raises(ts.QueryError, match="level is 95"):
        query.reasons(rows[0], level=95)


def test_why_leads_with_the_reasons_and_shows_numbers_as_read():
    bins = {"S1": {"pos": (140, 300), "neg": (0, 140)}}
    report = ts.compile(ts.examples.figure1().with_bins(bins), **FIGURE).why({"S1": 151.5, "S2": "pos"})
    assert str(report).split("\n")[1] == "Because: S1=151.5 (pos)" and "Overturned by: S1=neg" in str(report)
    assert report.numbers == {"S1": 151.5} and report.reasons.findings[0] == ("S1",) and not report.from_draws


def test_drawn_scenarios_have_their_exact_probabilities(monkeypatch):
    def refuse(*_, **__):
        raise ts.TooLargeError("forced")

    compared = 0
    for seed in seeds(40, "drawn scenarios"):
        case = random_case(seed, rows=1, soft=seed % 2 == 0, most_probable=seed % 3 == 0)
        if case.answer(0)["status"] != "ok":
            continue
        exact = case.compile().why(case.readings[0], top=10**4, **case.soft())
        with monkeypatch.context() as patch:
            patch.setattr("tensorsdp.tasks.why.mechanisms", refuse)
            patch.setattr("tensorsdp.tasks.why.stable_thresholds", refuse)
            drawn = case.compile().why(case.readings[0], top=10**4, **case.soft())
        for part in ("scenarios", "flipping"):
            true, found = (
                dict(
                    zip(
                        map(tuple, each.scenarios),
                        zip(each.posterior, each.probability, strict=True),
                        strict=True,
                    )
                )
                for each in (getattr(exact, part), getattr(drawn, part))
            )
            assert all(found[h] == pytest.approx(true[h]) for h in found), seed
            assert all(h in found for h in true if true[h][0] > 0.01), seed
            compared += len(found)
        if case.chosen is not None:
            (low, high), (wide_low, wide_high) = exact.stable_thresholds, drawn.stable_thresholds
            assert wide_low <= low + 1e-9 and high <= wide_high + 1e-9
    assert compared > 100


def test_why_has_every_part_at_any_size():
    network = ts.examples.naive_bayes(120)
    query = ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=["*"], min_sdp=0.9)
    report = query.why({"F1": "pos", "F2": "pos"})
    assert report.from_draws == {"scenarios", "flipping", "stable_thresholds"} and not report.refused
    assert len(report.flipping) == 5 and not report.flipping.same_decision.any()
    assert "The likeliest of 4,096 drawn scenarios" in str(report)


def test_a_model_gets_the_numbers_of_the_findings_that_are_kept():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=list("abcd"))
    rule = ts.predictor(
        lambda table: np.where((table.a > 0.7) | (table.b + table.c > 1), "act", "wait"), rows
    )
    query = ts.compile(ts.learn(rows, bins=dict.fromkeys("abcd", (0, 1))), decision=rule)
    found = query.reasons([{"a": 0.71, "b": -1, "c": -1, "d": 0}, {"a": 2, "b": 2, "c": 2, "d": 0}])
    assert found.findings[0] == ("a",) and found.sdp_lower[0] >= 0.95  # Its bin alone would not be enough.
    assert list(found.overturn[0]) == ["a"] and len(found.overturn[1]) >= 2 and "d" not in found.overturn[1]


def test_progress_comes_while_a_chunk_of_rows_is_searched():
    network = ts.examples.naive_bayes(14)
    rows = network.sample(6).to_pandas().drop(columns="D")
    told = []
    ts.compile(network, decision=("D", "pos"), threshold=0.5, hidden=[], threads=1).reasons(
        rows, progress=told.append
    )
    assert sum(told) == pytest.approx(6) and max(told) < 3
