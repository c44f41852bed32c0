"""What a tracker carries from row to row, and the table by which one row changes it.

A *belief* is a table over what the past can tell about the next row. Its axes are of two kinds:

    linked    the variables that are `previous` parents
    lasting   the variables that keep their state or are drawn afresh, and the sensors' faults

A row's table has the axes (fresh, linked, earlier, lasting). The *fresh* ones are the decision's classes and the
rest of H, and the *earlier* ones are the linked variables one row before. Each row then takes four moves: age
the lasting axes; apply the transitions that the table does not hold (`transitions.py`); multiply by the table and
sum out the earlier axes; and reduce.

A stuck sensor has a fault for each of its states. But once it is read, it is truthful or stuck at what it read.
So if nothing else depends on the sensor, its axis is *folded* to two entries. Each stands for a distribution over
the faults, which ages by itself until the next reading.

A stuck sensor that has bins, and whose health lasts, is *watched* for a number that repeats. It has no axis. Its prior
of being faulty comes with each row: see `tasks/tracking/priors.py`.
"""

import dataclasses
import hashlib
import json
import math
from typing import NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.model.faults import Stuck, stuck_at_a_state, stuck_prior, stuck_somewhere, with_function
from tensorsdp.model.network import Network
from tensorsdp.model.nodes import Node
from tensorsdp.model.sensors import Sensor, model_sensor
from tensorsdp.model.spec import QuerySpec
from tensorsdp.model.time import Timing, uniform_root, unused_name
from tensorsdp.model.transitions import Transition, in_order
from tensorsdp.text import quote


class Lasting(NamedTuple):
    name: str
    """As the user knows it."""
    prior: Floats
    """What it is drawn afresh from."""
    duration: float
    """0 for a fault that does not last, but is kept for one row so that the sensor's health can be told."""
    sensor: str | None = None
    folded: bool = False

    @property
    def size(self) -> int:
        return 2 if self.folded else len(self.prior)


class Watched(NamedTuple):
    rate: float
    duration: float

    @property
    def base_rate(self) -> float:
        """The chance of being stuck in a row's table. It is not 0 or 1, so a likelihood can make it any other."""
        return min(max(self.rate, 1e-9), 1 - 1e-9)


class TimeStep(NamedTuple):
    """The table of one row. Its lasting and earlier variables are uniform roots, as the belief has their weight."""

    spec: QuerySpec
    fresh: tuple[str, ...]
    """Without the classes."""
    linked: tuple[str, ...]
    earlier: tuple[str, ...]
    lasting: tuple[str, ...]
    decided: str | None
    """The axis that tells the class. If it is None, the classes have an axis of their own, before all others."""
    transitions: tuple[Transition, ...]
    """Those that the table does not hold. Their variables are uniform roots in it too."""
    whole: QuerySpec
    """As `spec`, but with every transition."""
    carried: tuple[str, ...]
    """The axes of the belief as it comes to the row: all the earlier ones, and then the lasting ones."""

    def with_belief(self) -> QuerySpec:
        """The row as an ordinary query, whose `joint_likelihood` is the belief once it has aged."""
        name = unused_name("belief", self.whole.network)
        belief = Node(("held",), self.carried, np.ones((*self.sizes(self.carried), 1)))
        network = Network(self.whole.readable.to_tables() | {name: belief})
        return dataclasses.replace(self.whole, given=network, joint_likelihood=name)

    @property
    def axes(self) -> tuple[str, ...]:
        return (*self.fresh, *self.linked, *self.earlier, *self.lasting)

    def sizes(self, axes: tuple[str, ...]) -> tuple[int, ...]:
        mechanisms = {sensor.health: sensor.mechanisms for sensor in self.spec.sensors}
        return tuple(mechanisms.get(name) or len(self.spec.network.states(name)) for name in axes)

    @property
    def classes(self) -> int:
        """The length of the classes' own axis."""
        return self.spec.rule.class_count if self.decided is None else 1

    @property
    def entries(self) -> int:
        return self.classes * math.prod(self.sizes(self.axes))

    @property
    def largest(self) -> int:
        """The entries of the largest table that a row meets."""
        return max([self.entries, *(math.prod(self.sizes(each.after)) for each in self.transitions)])


class BeliefLayout:
    """The axes of a belief, and the steps of a unit's first and later rows.

    Axes go by name, so that a saved belief does not depend on the order in which anything was listed.
    """

    def __init__(self, spec: QuerySpec, timing: Timing, watches: bool = True) -> None:
        """Format version 1 of the saved state has the layout in which no sensor is watched."""
        self._spec = spec
        self._timing = timing
        network = spec.given
        self.watched = {
            each.name: Watched(spec.health.of(each.name), timing.lasts[each.health])
            for each in sorted(spec.sensors, key=lambda each: each.name)
            if watches
            and isinstance(spec.health, Stuck)
            and network.bins(each.name)
            and each.health in timing.lasts
        }
        self.linked = {name: len(network.states(name)) for name in sorted(timing.earlier)}
        lasting = [
            Lasting(name, network.table(name), each) for name, each in timing.lasts.items() if name in network
        ]
        lasting += [
            Lasting(name, uniform_root(network.states(name)).table, math.inf) for name in timing.fixed
        ]
        self.needed = {*spec.hidden, *timing.earlier}
        """The variables that matter even where they are not read."""
        for each in (spec.network, timing.later):
            self.needed.update(*map(each.parents, each.variables))
        lasting += filter(None, map(self._fault, spec.sensors))
        self.lasting = sorted(lasting, key=lambda each: (each.folded, each.name))
        self.folded = [each for each in self.lasting if each.folded]

    @cached_property
    def later(self) -> TimeStep:
        return self._step(self._timing.later, tuple(self._timing.earlier[name] for name in self.linked))

    @cached_property
    def first(self) -> TimeStep:
        return self._step(self._spec.given, ()) if self._timing.changed else self.later

    @property
    def axes(self) -> dict[str, int]:
        return self.linked | {f"{each.name} (lasting)": each.size for each in self.lasting}

    @property
    def needs_a_scan(self) -> bool:
        """False if nothing but the health of watched sensors ties a row to the next, so that there is no belief."""
        return bool(self.axes or not self.watched)

    @property
    def variables(self) -> list[str]:
        """Those of the network that the belief is about. Each is an axis of every step."""
        return list(
            dict.fromkeys([*self.linked, *(each.name for each in self.lasting if each.sensor is None)])
        )

    @property
    def entries(self) -> int:
        return math.prod(self.axes.values())

    def fingerprint(self) -> str:
        """A hash of all that beliefs depend on. Saved files hold it, so it must stay the same in every release."""
        spec = self._spec
        timing = self._timing
        digest = hashlib.sha256()
        sensors = sorted(each.name for each in spec.sensors)
        health = [spec.health.of(name) if isinstance(spec.health, Stuck) else spec.health for name in sensors]
        described = [sensors, health, sorted(timing.lasts.items()), timing.time is None, timing.unit is None]
        digest.update(json.dumps([*described, sorted(timing.fixed), self.axes]).encode())
        for network, names in ((spec.given, spec.given.variables), (timing.later, timing.changed)):
            for name in sorted(names):
                digest.update(json.dumps([name, network.states(name), network.parents(name)]).encode())
                # Single precision, so that round-off in reading a network's file plays no part.
                mantissas, exponents = np.frexp(network.table(name))
                digest.update(mantissas.astype("<f4").tobytes() + exponents.astype("<i4").tobytes())
        return digest.hexdigest()

    def _fault(self, sensor: Sensor) -> Lasting | None:
        spec = self._spec
        name = sensor.name
        duration = self._timing.lasts.get(sensor.health, 0.0)
        if name in self.watched:
            return None
        if isinstance(spec.health, Stuck):
            prior = stuck_prior(len(spec.given.states(name)), spec.health.of(name))
            return Lasting(sensor.health, prior, duration, name, folded=name not in self.needed)
        if not duration:
            return None
        if name in self._timing.changed:
            raise QueryError(
                f"{quote(name)} has a transition, so its ways to fail change and cannot last; use health=ts.stuck(0.01)"
            )
        lasting = with_function(spec.given, model_sensor(spec.given, name, spec.health), sensor.health)
        return Lasting(sensor.health, lasting.nodes[sensor.health].table, duration, name)

    def _step(self, network: Network, earlier: tuple[str, ...]) -> TimeStep:
        spec = self._spec
        tables = network.to_tables()
        faults = {each.sensor: each for each in self.lasting if each.sensor}
        sensors = [self._sensor(network, each.name, faults.get(each.name)) for each in spec.sensors]
        axis = {sensor.health: next(iter(sensor.nodes)) for sensor in sensors if sensor.nodes}
        lasting = tuple(axis.get(each.name, each.name) for each in self.lasting)
        # A first row has the fixed variables' own tables. The belief is then uniform instead.
        tables |= {name: uniform_root(network.states(name)) for name in self._timing.lasts if name in network}
        linked = []
        for name in self.linked:
            linked.append(unused_name(f"{name} (linked)", spec.network) if name in lasting else name)
            if name in lasting:  # One axis ages, and the other must not.
                tables[linked[-1]] = Node(network.states(name), (name,), np.eye(self.linked[name]))
        summed = {*self.watched, *(each.sensor for each in self.folded)}
        carried = {*linked, *lasting}
        fresh = [name for name in spec.hidden if name not in carried]
        fresh += [each.health for each in sensors if each.name not in summed]
        decided, *others = spec.rule.variables
        own = dataclasses.replace(spec, given=Network(tables), sensors=tuple(sensors))
        step = TimeStep(
            own,
            tuple(fresh),
            tuple(linked),
            earlier,
            lasting,
            None if others or decided not in carried else decided,
            (),
            own,
            (*earlier, *lasting),
        )
        return _with_fewest_entries(step)

    def _sensor(self, network: Network, name: str, fault: Lasting | None) -> Sensor:
        health = self._spec.health
        if name in self.watched:
            return stuck_somewhere(network, name, self.watched[name].base_rate)
        if fault is not None and fault.folded:
            return stuck_somewhere(network, name, 0.5)
        root = unused_name(f"{name} (fault)", self._spec.network)
        if isinstance(health, Stuck):
            sensor = stuck_at_a_state(network, name, health.of(name), root)
        elif fault is None:
            return model_sensor(network, name, health)
        else:
            sensor = with_function(network, model_sensor(network, name, health), root)
        return dataclasses.replace(
            sensor, changes=sensor.changes | {root: uniform_root(sensor.changes[root].states)}
        )


def _with_fewest_entries(whole: TimeStep) -> TimeStep:
    """Take transitions out of a step's table, but for those whose other parents would add more axes than they save."""
    network = whole.spec.network
    sensors = {each.name for each in whole.spec.sensors}
    apart = [
        name
        for name in whole.linked
        if name not in sensors and set(network.parents(name)) & set(whole.earlier)
    ]
    best = _taking_out(whole, apart)
    for name in tuple(apart):
        fewer = _taking_out(whole, [other for other in apart if other != name])
        if fewer.largest < best.largest:
            apart.remove(name)
            best = fewer
    return best if best.largest < whole.largest else whole


def _taking_out(whole: TimeStep, names: list[str]) -> TimeStep:
    if not names:
        return whole
    network = whole.spec.network
    tables = {(*network.parents(name), name): network.table(name) for name in names}
    given = Network(
        whole.spec.given.to_tables() | {name: uniform_root(network.states(name)) for name in names}
    )
    in_table = {parent for name in given.variables for parent in given.parents(name)}
    parents = dict.fromkeys(parent for name in names for parent in network.parents(name))
    step = whole._replace(
        spec=dataclasses.replace(whole.spec, given=given),
        fresh=(*whole.fresh, *(name for name in parents if name not in whole.axes)),
        earlier=tuple(name for name in whole.earlier if name in in_table),
    )
    every = (*step.axes, *whole.earlier)
    sizes = dict(zip(every, whole.sizes(every), strict=True))
    return step._replace(transitions=in_order(tables, whole.carried, step.axes, sizes))
