"""Sensors whose fault is a root of the engine's network, so that it can be inspected, or last from row to row.

The fault is the sensor's last parent. It is not itself in H. The health variable is, and it tells the fault's
mechanism only where the sensor is read.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints
from tensorsdp.errors import QueryError, TooLargeError
from tensorsdp.model.arguments import is_number
from tensorsdp.model.network import Network, labels_of
from tensorsdp.model.nodes import Node
from tensorsdp.model.sensors import HEALTH_MODELS, FunctionSensor, Sensor, model_sensor
from tensorsdp.text import listing, quote, unknown

STUCK_MECHANISMS = ("truthful", "stuck")

_MOST_FUNCTIONS = 2**12


@dataclass(frozen=True)
class Stuck:
    """The health model that `stuck` returns."""

    rate: float | dict[str, float]

    def of(self, sensor: str) -> float:
        return self.rate[sensor] if isinstance(self.rate, dict) else self.rate

    def __repr__(self) -> str:
        return f"stuck({self.rate!r})"


def stuck(rate: float | Mapping[str, float]) -> Stuck:
    """A `health` for `compile`: with this probability a sensor is stuck, at any of its states alike.

    Otherwise it is truthful, and follows its own table. `rate` is one number, or `{sensor: number}`. The faults
    come on top of the network's own noise, so they change `probability`.
    """
    rates = rate if isinstance(rate, Mapping) else {None: rate}
    for name, each in rates.items():
        if not is_number(each) or not 0 <= each <= 1:
            whose = "" if name is None else f" of {quote(name)}"
            raise QueryError(f"stuck: the rate{whose} is {quote(each)}, but must be a number in [0, 1]")
    return Stuck({name: float(rate[name]) for name in rate} if isinstance(rate, Mapping) else float(rate))


@dataclass(frozen=True, eq=False)
class FaultySensor(Sensor):
    """A configuration includes the fault, so it gives a reading by just one mechanism."""

    fault: str
    changes: dict[str, Node]
    kinds: Ints
    """(readings, configurations): the position of that mechanism."""
    names: tuple[tuple[str, ...], ...]
    """For each reading, those of its mechanisms."""
    inspected_as: str | None

    @property
    def mechanisms(self) -> int:
        return max(map(len, self.names))

    @property
    def inspection(self) -> str | None:
        return self.inspected_as

    @property
    def nodes(self) -> dict[str, Node]:
        return self.changes

    def masses(self, reading: int) -> Floats:
        return (
            np.equal.outer(range(len(self.names[reading])), self.kinds[reading]) * self.likelihoods[reading]
        )

    def truthful_masses(self) -> Floats:
        return self.truthful * self.likelihoods

    def labels(self, reading: int) -> tuple[str, ...]:
        return self.names[reading]


def check_sensors(network: Network, names: tuple[str, ...], health: Any) -> tuple[Sensor, ...]:
    """The sensors that the `sensors` and `health` of `compile` describe."""
    for name in names:
        if any(labels_of(network, parent).mixes for parent in network.parents(name)):
            raise QueryError(
                f"sensor {quote(name)} has another table in each network of the mixture, but its faults need one. "
                "Hold it fixed: give every network the same table for it, as resample(..., variables=[the others]) does"
            )
    if health is None:
        health = _default_health(network, names)
    if isinstance(health, Stuck):
        for name in health.rate if isinstance(health.rate, dict) else ():
            if name not in names:
                raise QueryError(f"stuck: {unknown(name, 'among the sensors', names)}")
        if isinstance(health.rate, dict) and (missing := [name for name in names if name not in health.rate]):
            raise QueryError(f"stuck has no rate for {listing(missing)}; every sensor needs one")
        sensors: list[Sensor] = [stuck_somewhere(network, name, health.of(name)) for name in names]
    elif isinstance(health, str) and health in HEALTH_MODELS:
        sensors = [model_sensor(network, name, health) for name in names]
    else:
        raise QueryError(f"health: {unknown(health, 'one of the choices', HEALTH_MODELS)}, or stuck(rate)")
    for sensor in sensors:
        for taken in filter(network.__contains__, (sensor.health, sensor.inspection)):
            raise QueryError(
                f"sensors: the network already has a variable {quote(taken)}. If it models the "
                f"health of {quote(sensor.name)}, list it under hidden instead; otherwise rename it"
            )
    return tuple(sensors)


def _default_health(network: Network, sensors: tuple[str, ...]) -> str:
    """The paper's model, for the sensors that it was made for.

    A sensor with more states or parents is then truthful only if it would give its likeliest output under every
    configuration at once. That is seldom so, and a healthy sensor would be doubted in every row.
    """
    for name in sensors:
        if network.table(name).shape != (2, 2):
            raise QueryError(
                f"the sensor {quote(name)} is not binary with one binary parent, so say how sensors fail: "
                "health=ts.stuck(0.01), or --health stuck=0.01, suits any sensor. The paper's models are "
                "'independent' and 'no-lying'"
            )
    return "independent"


def stuck_somewhere(network: Network, name: str, rate: float) -> FaultySensor:
    """The fault is `truthful` or `stuck`. Within one row it does not matter where a sensor is stuck."""
    own = network.table(name)
    fault = _inspection(name)
    tables = [own, np.full_like(own, 1 / own.shape[-1])]
    return _stuck_sensor(
        network, name, fault, Node(STUCK_MECHANISMS, (), np.array([1 - rate, rate])), tables, {}
    )


def stuck_at_a_state(network: Network, name: str, rate: float, fault: str) -> FaultySensor:
    """The fault is `truthful`, or the state that the sensor is stuck at."""
    own = network.table(name)
    count = len(network.states(name))
    tables = [own, *(np.broadcast_to(row, own.shape) for row in np.eye(count))]
    root = Node(tuple(map(str, range(1 + count))), (), stuck_prior(count, rate))
    shown = Node(STUCK_MECHANISMS, (fault,), np.eye(2)[[0] + [1] * count])
    return _stuck_sensor(network, name, fault, root, tables, {_inspection(name): shown})


def stuck_prior(states: int, rate: float) -> Floats:
    """Of being truthful, and then of being stuck at each state."""
    return np.array([1 - rate, *[rate / states] * states])


def with_function(network: Network, sensor: FunctionSensor, fault: str) -> FaultySensor:
    """A sensor under one of the paper's models. The fault is its whole function; the first is the truthful one."""
    priors = defaultdict(float, {tuple(sensor.truthful.argmax(axis=0).tolist()): 0.0})
    for count, (outputs, prior) in enumerate(sensor.functions()):
        priors[outputs] += prior
        if count >= _MOST_FUNCTIONS:
            raise TooLargeError(
                f"{quote(sensor.name)} can fail in more than {_MOST_FUNCTIONS:,} ways, too many for its health to "
                "last; use health=ts.stuck(0.01)"
            )
    own = network.table(sensor.name)
    readings = range(len(sensor.truthful))
    gives = np.equal.outer(readings, list(priors))  # (readings, functions, configurations)
    places = [{each.tobytes(): at for at, each in enumerate(sensor.sets(reading)[0])} for reading in readings]
    kinds = np.array([[places[r].get(members.tobytes(), 0) for members in gives[r]] for r in readings])
    root = Node(tuple(map(str, range(len(priors)))), (), np.array(list(priors.values())))
    tables = [each.T.reshape(own.shape) for each in gives.transpose(1, 0, 2).astype(float)]
    return _faulty(
        network, sensor.name, {fault: root}, tables, kinds, tuple(map(sensor.labels, readings)), None
    )


def _inspection(sensor: str) -> str:
    return f"{sensor}_health (inspected)"


def _stuck_sensor(
    network: Network, name: str, fault: str, root: Node, tables: list[Floats], more: dict[str, Node]
) -> FaultySensor:
    count = len(network.states(name))
    kinds = np.tile(np.arange(len(tables)) > 0, (count, 1)).astype(int)
    return _faulty(
        network, name, {fault: root} | more, tables, kinds, (STUCK_MECHANISMS,) * count, _inspection(name)
    )


def _faulty(
    network: Network,
    name: str,
    added: dict[str, Node],
    tables: list[Floats],
    kinds: Ints,
    names: tuple[tuple[str, ...], ...],
    inspection: str | None,
) -> FaultySensor:
    """The first of the `added` nodes is the fault. `tables` and the columns of `kinds` go with its states."""
    fault, root = next(iter(added.items()))
    parents = network.parents(name)
    node = Node(network.states(name), (*parents, fault), np.stack(tables, axis=-2))
    likelihoods = node.table.reshape(-1, len(node.states)).T
    kinds = np.tile(kinds, likelihoods.shape[1] // len(tables))
    truthful = np.array([np.array(each)[row] == "truthful" for each, row in zip(names, kinds, strict=True)])
    changes = added | {name: node.labelled(labels_of(network, name))}
    parent_states = (*map(network.states, parents), root.states)
    return FaultySensor(name, parent_states, likelihoods, truthful, fault, changes, kinds, names, inspection)
