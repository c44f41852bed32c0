"""The `Chart`, and making one for a query."""

import copy
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorsdp.backends.workers import Progress, working
from tensorsdp.charts import json_file, page
from tensorsdp.charts.building import build, no_saving
from tensorsdp.charts.contents import Contents, Key
from tensorsdp.charts.flow import Menu
from tensorsdp.charts.policy import ChartNext, ChartPolicy
from tensorsdp.errors import QueryError
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.io.files import naming, replacing
from tensorsdp.methods.batches import answer
from tensorsdp.methods.engine import Engine
from tensorsdp.model.gaps import Missing
from tensorsdp.model.network import Network, labels_of, nodes_of
from tensorsdp.model.nodes import Node
from tensorsdp.model.options import check_options
from tensorsdp.model.promise import Promise
from tensorsdp.model.rules.likeliest import most_probable
from tensorsdp.model.rules.score import Score, ScoreRule
from tensorsdp.model.spec import QuerySpec, check_spec
from tensorsdp.model.time import unused_name
from tensorsdp.pages import as_html, as_text
from tensorsdp.questions.saving import checksum_of_rule
from tensorsdp.tasks.observing.advice import Advice
from tensorsdp.tasks.observing.calibration import Wish
from tensorsdp.tasks.observing.candidates import Candidates
from tensorsdp.tasks.observing.cases import fit_cases
from tensorsdp.tasks.observing.checking import checked
from tensorsdp.tasks.observing.replay import Replay, replay
from tensorsdp.tasks.observing.summary import ReplaySummary
from tensorsdp.tasks.reading import Errors, Opener
from tensorsdp.text import counted, listing, quote


class Chart:
    """A stopping rule as a flow chart, with a promise of its own. Print it, or save it for people with no Python."""

    def __init__(self, contents: Contents, spec: QuerySpec | None) -> None:
        """`spec` is that of the full rule."""
        self._contents = contents
        self._rule_spec = spec
        spec = _for_reading(contents) if spec is None else spec
        self._engine = Engine(replace(spec, levels=None, promise=contents.promise))
        self._open = Opener(self._engine.spec)
        self._policy = ChartPolicy(contents.flow, contents.menu)

    @property
    def promise(self) -> Promise:
        return copy.deepcopy(self._contents.promise)

    def __len__(self) -> int:
        return len(self._contents.flow.asks)

    def next(self, readings: Any, *, errors: Errors = "raise", progress: Progress = False) -> Advice:
        """As `Query.next`, but with no SDP. The `outcome` is None until the chart has decided."""
        reader = self._open.live_rows(readings, self._policy.tests, errors)
        task = ChartNext(self._policy, self._rule_spec is not None, self._contents.key)
        columns = answer(self._engine, task, reader, progress)
        decisions = np.array([*self._contents.promise.miss, None], object)
        return Advice(self._policy.tests.names, decisions[columns["action"]], columns, reader.readings.index)

    def replay(
        self, cases: Any, *, groups: str | None = None, errors: Errors = "raise", progress: Progress = False
    ) -> Replay:
        """As `Query.replay`, but with no SDP."""
        return replay(self._engine, self._past_cases("replay", cases, errors), self._policy, groups, progress)

    def check(
        self, cases: Any, *, groups: str | None = None, errors: Errors = "raise", progress: Progress = False
    ) -> ReplaySummary:
        """As `Query.check`."""
        reader = self._past_cases("check", cases, errors)
        found = replay(self._engine, reader, self._policy, groups, progress)
        return checked(self._engine.spec, self._contents.promise, reader, found)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON or a page, by the ending `.json` or `.html`. The file appears whole or not at all."""
        text = json_file.text_of if ending_of(path) == ".json" else page.html_of
        with naming(path), replacing(path) as temporary:
            temporary.write_text(text(self._contents), "utf-8")

    def _past_cases(self, call: str, cases: Any, errors: Errors) -> EvidenceReader:
        if self._rule_spec is None:
            raise QueryError(
                f"{call} needs each case's full decision; read the chart with read_chart(path, query)"
            )
        return self._open.past_cases(cases, self._policy.tests, errors)

    def __reduce__(self) -> tuple[Any, ...]:
        return Chart, (self._contents, self._rule_spec)

    def __repr__(self) -> str:
        return as_text(page.numbered_steps(self._contents))

    def _repr_html_(self) -> str:
        return as_html([*self._contents.promise.sentences(), *page.numbered_steps(self._contents)])


def ending_of(path: Any) -> str:
    ending = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    if ending not in (".json", ".html", ".htm"):
        raise QueryError(
            f"a chart is written as JSON or as a page, so {quote(path)} must end with .json or .html"
        )
    return ending


def chart_for(
    spec: QuerySpec,
    reader: EvidenceReader,
    tests: Candidates,
    wish: Wish,
    most_steps: int,
    progress: Progress,
) -> Chart:
    if most_steps > json_file.MOST_STEPS:
        raise QueryError(
            f"steps is {most_steps:,}, past the limit of {counted(json_file.MOST_STEPS, 'step')}"
        )
    engine = Engine(spec)
    with working(spec, reader.rows, progress) as workers:
        cases = fit_cases(engine, reader, tests, wish.gaps, wish.known, workers.scaled(0))
        menu = Menu(tests, cases.known)
        flow = build(engine, menu, cases, wish, most_steps, workers.scaled(reader.rows))
    rule = spec.rule
    promise = wish.promise(rule, replace(tests, by="chart"), cases, None, {"": (0.0,) * len(rule.actions)})
    key = None
    if isinstance(rule, ScoreRule):
        key = Key(
            {name: tuple(own.tolist()) for name, own in zip(rule.inputs, rule.points, strict=True)},
            rule.bounds,
        )
    names = tuple(dict.fromkeys((*menu.variables, *(key.points if key else ()))))
    missing = {name: codes for name in names if (codes := spec.missing.of(name)) is not None}
    contents = Contents(
        flow,
        _variables_of(spec, names),
        Missing(None, missing),
        promise,
        rule.in_words(),
        checksum_of_rule(spec),
        key,
    )
    found = replay(Chart(contents, spec)._engine, reader, ChartPolicy(flow, menu), None, progress=False)
    if not found.summary().mean_cost < found.summary().full_cost * (1 - 1e-9):
        raise no_saving(most_steps)
    return Chart(replace(contents, promise=found._seal()), spec)


def with_rule(contents: Contents, spec: QuerySpec) -> Chart:
    """A chart that was read, with a query for its full rule. That must be the one that it was made for."""
    if contents.rule_checksum not in ("", checksum_of_rule(spec)):
        what = "score" if isinstance(spec.decision, Score) else "decision, model or network"
        raise QueryError(
            f"the chart was made for another {what} than this query's, so its promise is not about that"
        )
    if set(contents.decisions) != set(spec.rule.actions):
        raise QueryError(
            f"the chart decides among {listing(contents.decisions)}, but the query among {listing(spec.rule.actions)}"
        )
    for name, read in zip(contents.menu.variables, spec.as_read(contents.menu.variables), strict=True):
        if read not in spec.readable or spec.readable.states(read) != contents.variables.states(name):
            raise QueryError(
                f"the chart's variable {quote(name)} is not in the query's network with the same states"
            )
    return Chart(contents, spec)


def _variables_of(spec: QuerySpec, names: tuple[str, ...]) -> Network:
    nodes = {}
    for name, read in zip(names, spec.as_read(names), strict=True):
        states = spec.readable.states(read)
        labels = labels_of(spec.readable, read)._replace(table=None, mixes=False, no_table=False)
        nodes[name] = Node(states, (), np.full(len(states), 1 / len(states))).labelled(labels)
    return Network(nodes)


def _for_reading(contents: Contents) -> QuerySpec:
    """A spec that says only how to read the chart's variables."""
    variables = contents.variables
    name = unused_name("_decision", variables.variables)
    network = Network({**nodes_of(variables), name: (("none",), (), [1])})
    keywords = dict.fromkeys(("threshold", "sensors", "health", "observed", "ignore", "min_sdp", "missing"))
    spec = check_spec(
        network, check_options(), decision=most_probable(name), hidden=[], titles=True, **keywords
    )
    return replace(spec, missing=contents.missing)
