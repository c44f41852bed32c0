"""`why`: what one decision rests on. It gathers the answers of the other calls on one reading."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tensorsdp.backends.workers import working
from tensorsdp.errors import ReadingError, TooLargeError
from tensorsdp.io.evidence import EvidenceReader
from tensorsdp.methods.engine import Engine
from tensorsdp.methods.same_decision import Inference
from tensorsdp.tasks.drawn_scenarios import DrawnScenarios, draw_scenarios
from tensorsdp.tasks.evaluate import evaluate
from tensorsdp.tasks.influence import influence
from tensorsdp.tasks.mechanisms import mechanisms
from tensorsdp.tasks.observing.candidates import check_candidates
from tensorsdp.tasks.observing.ranking import rank_observations
from tensorsdp.tasks.reasons.reasons import reasons
from tensorsdp.tasks.sensitivity import sensitivity
from tensorsdp.tasks.sensor_health import sensor_health
from tensorsdp.tasks.thresholds import stable_thresholds
from tensorsdp.tasks.why_text import Threat, Why

Part = TypeVar("Part")


def decide(engine: Engine, reader: EvidenceReader, call: str) -> tuple[int, float]:
    """The action on one possible reading, and its reported number. They take one ordinary inference."""
    row = reader.one_row(call)
    with working(engine.spec) as workers:
        found = engine.run(Inference(), row, workers)
    if found["action"][0] < 0:
        raise ReadingError("the reading is impossible under the network (Pr(s) = 0)")
    return int(found["action"][0]), float(found["reported"][0])


def why(engine: Engine, reader: EvidenceReader, top: int, table_entries: bool, level: Any) -> Why:
    spec = engine.spec
    decided = decide(engine, reader, "why")
    reading = next(reader.states(slice(0, 1)))
    has_threshold = bool(spec.rule.thresholds)
    refused: dict[str, TooLargeError] = {}
    from_draws: set[str] = set()
    drawn = functools.cache(lambda: draw_scenarios(engine, reader))

    def part(name: str, make: Callable[[], Part], applies: bool = True) -> Part | None:
        try:
            return make() if applies else None
        except TooLargeError as error:
            refused[name] = error.with_traceback(None)
            return None

    def of_scenarios(
        name: str, exact: Callable[[], Part], estimate: Callable[[DrawnScenarios], Part], applies: bool
    ) -> Part | None:
        found = None if from_draws and name == "flipping" else part(name, exact, applies)
        if found is None and applies and spec.options.allows_intervals:
            refused.pop(name, None)
            from_draws.add(name)
            return part(name, lambda: estimate(drawn()))
        return found

    reads_a_sensor = any(reading.get(sensor.name) for sensor in spec.sensors)
    return Why(
        spec.rule,
        *decided,
        top,
        reading,
        numbers=reader.numbers_read(0),
        reasons=part("reasons", lambda: reasons(engine, reader, level)),
        result=part("result", lambda: evaluate(engine, reader)),
        influence=part("influence", lambda: influence(engine, reader)),
        threats=part("threats", lambda: _threats(engine, reader, decided[0], top)),
        sensor_health=part("sensor_health", lambda: sensor_health(engine, reader), reads_a_sensor),
        scenarios=of_scenarios(
            "scenarios",
            lambda: mechanisms(engine, reader, top, flipping=False),
            lambda draws: draws.likeliest(top, flipping=False),
            not spec.rule.inputs,
        ),
        flipping=of_scenarios(
            "flipping",
            lambda: mechanisms(engine, reader, top, flipping=True),
            lambda draws: draws.likeliest(top, flipping=True),
            "scenarios" not in refused and not spec.rule.inputs,
        ),
        stable_thresholds=of_scenarios(
            "stable_thresholds",
            lambda: stable_thresholds(engine, reader)[0],
            DrawnScenarios.stable_thresholds,
            has_threshold,
        ),
        sensitivity=part(
            "sensitivity", lambda: sensitivity(engine, reader, top), has_threshold and table_entries
        ),
        from_draws=from_draws,
        refused=refused,
    )


def _threats(engine: Engine, reader: EvidenceReader, action: int, top: int) -> list[Threat]:
    """The open variables of H: those likeliest to change the decision alone, and then those that tell most."""
    spec = engine.spec
    ranking = rank_observations(
        engine, reader, check_candidates(spec, None, None, None), False, verdicts=False
    )
    flips = ranking.flip_probability[0]
    gains = ranking.gain()[0]
    threats = list[Threat]()
    for at in np.lexsort([-gains.round(12), -flips.round(12)]):
        name = ranking.candidates[at]
        turns = {}
        if np.isnan(flips[at]):
            continue
        if flips[at] and name in spec.network and len(threats) < top:
            actions = zip(spec.network.states(name), _actions_if_read(engine, reader, name), strict=True)
            turns = {state: spec.rule.actions[each] for state, each in actions if each not in (-1, action)}
        threats.append(Threat(name, float(flips[at]), float(gains[at]), turns))
    return threats


def _actions_if_read(engine: Engine, reader: EvidenceReader, variable: str) -> list[int]:
    """The action if the row also read each state of a variable; -1 where that is impossible."""
    states = np.array([len(engine.spec.network.states(variable))])
    _, rows = reader.one_row("why").completions({variable: states})
    with working(engine.spec) as workers:
        return list(engine.run(Inference(), rows, workers)["action"])
