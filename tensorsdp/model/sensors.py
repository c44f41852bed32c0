"""Models of how a sensor fails.

A sensor's health selects the function that leads from its parents to its state. A binary sensor that reads
*pos* is working, stuck on *pos*, or inverted. Faults that one reading cannot tell apart count as one. They are
called a *mechanism*, and the mechanisms are the states of the sensor's health variable.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensorsdp.contraction.arrays import Bools, Floats
from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.model.network import Network
from tensorsdp.model.nodes import Node
from tensorsdp.model.rules.base import SLACK
from tensorsdp.text import quote

HEALTH_MODELS = ("independent", "no-lying")

_MAX_CONFIGURATIONS = 16  # They give 2^16 − 1 mechanisms.
_NEGLIGIBLE = 1e-12  # 1 − 0.7 − 0.3 is not quite 0.
_KEPT_ENTRIES = 4096  # A larger table of mechanisms is made anew when it is needed.


@dataclass(frozen=True, eq=False)
class Sensor(ABC):
    """A sensor under a health model. A *configuration* is a joint state of its parents."""

    name: str
    parent_states: tuple[tuple[str, ...], ...]
    likelihoods: Floats
    """(readings, configurations): Pr(reading | configuration), whatever the mechanism."""
    truthful: Bools
    """(readings, configurations): where the truthful function gives that reading."""

    @property
    def health(self) -> str:
        return f"{self.name}_health"

    @property
    @abstractmethod
    def mechanisms(self) -> int:
        """The most mechanisms that any reading has."""

    @property
    def inspection(self) -> str | None:
        """The engine's name for the variable that a column `<sensor>_health` reads, if there can be one."""
        return None

    @property
    def nodes(self) -> dict[str, Node]:
        """What the model adds to the network, or replaces in it."""
        return {}

    @abstractmethod
    def masses(self, reading: int) -> Floats:
        """(mechanisms, configurations): Pr(reading, mechanism | configuration)."""

    @abstractmethod
    def truthful_masses(self) -> Floats:
        """(readings, configurations): Pr(reading, the mechanism is truthful | configuration)."""

    @abstractmethod
    def labels(self, reading: int) -> tuple[str, ...]:
        """The names of a reading's mechanisms."""

    def given_parents(self, reading: int) -> Floats:
        """(mechanisms, configurations): Pr(mechanism | configuration, reading)."""
        likelihoods = self.likelihoods[reading]
        return self.masses(reading) / np.where(likelihoods == 0, 1, likelihoods)

    def table(self) -> Floats:
        """Pr(reading, mechanism | parents), shaped `(readings, mechanisms, *parents)`."""
        return self._kept_table if self.mechanisms * self.truthful.size <= _KEPT_ENTRIES else self._table()

    @cached_property
    def _kept_table(self) -> Floats:
        return self._table()

    def _table(self) -> Floats:
        table = np.zeros((len(self.truthful), self.mechanisms, self.truthful.shape[1]))
        for reading, into in enumerate(table):
            masses = self.masses(reading)
            into[: len(masses)] = masses
        return table.reshape(*table.shape[:2], *map(len, self.parent_states))


class FunctionSensor(Sensor):
    """The paper's models, which explain the sensor's own table as a mixture of functions."""

    @abstractmethod
    def sets(self, reading: int) -> tuple[Bools, Floats]:
        """For each of a reading's mechanisms, the configurations under which it gives the reading; and its prior."""

    @abstractmethod
    def functions(self) -> Iterator[tuple[tuple[int, ...], float]]:
        """Each function, as its output under each configuration, with its prior."""

    def masses(self, reading: int) -> Floats:
        sets, priors = self.sets(reading)
        return sets * priors[:, None]

    def labels(self, reading: int) -> tuple[str, ...]:
        truthful = self.truthful[reading]
        names = [
            each[0] if len(each) == 1 else f"({', '.join(each)})"
            for each in itertools.product(*self.parent_states)
        ]
        # Where two of these are one set, the later name wins.
        special = {
            (~truthful).tobytes(): "lying",
            np.ones_like(truthful).tobytes(): "stuck",
            truthful.tobytes(): "truthful",
        }
        return tuple(
            special.get(members.tobytes()) or f"{{{', '.join(itertools.compress(names, members))}}}"
            for members in self.sets(reading)[0]
        )


@dataclass(frozen=True, eq=False)
class _Independent(FunctionSensor):
    """Each configuration draws its output by itself."""

    @property
    def mechanisms(self) -> int:
        return 2 ** self.truthful.shape[1] - 1

    def sets(self, reading: int) -> tuple[Bools, Floats]:
        bits = 1 << np.arange(self.truthful.shape[1])
        everything = self.mechanisms
        true = int(bits[self.truthful[reading]].sum())
        order = dict.fromkeys([true, everything, everything - true, *range(everything)])
        sets = (np.array([each for each in order if each])[:, None] & bits) != 0
        return sets, np.where(sets, self.likelihoods[reading], self._otherwise[reading]).prod(axis=1)

    def functions(self) -> Iterator[tuple[tuple[int, ...], float]]:
        for outputs in itertools.product(*(np.flatnonzero(each).tolist() for each in self.likelihoods.T)):
            yield outputs, math.prod(self.likelihoods[outputs, range(len(outputs))])

    def truthful_masses(self) -> Floats:
        priors = np.where(self.truthful, self.likelihoods, self._otherwise).prod(axis=1, keepdims=True)
        return self.truthful * priors

    @cached_property
    def _otherwise(self) -> Floats:
        """Pr(any other reading | configuration). The others are added up, since 1 − θ loses a small one."""
        sums = np.zeros_like(self.likelihoods)
        sums[1:] += self.likelihoods[:-1].cumsum(axis=0)
        sums[:-1] += self.likelihoods[:0:-1].cumsum(axis=0)[::-1]
        return sums


@dataclass(frozen=True, eq=False)
class _NoLying(FunctionSensor):
    """The sensor is truthful, or stuck at one state."""

    works: float
    stuck: Floats
    """For each state, the prior that the sensor is stuck at it."""

    @cached_property
    def mechanisms(self) -> int:
        return 1 + bool((self.truthful.any(axis=1) & ~self.truthful.all(axis=1)).any())

    def sets(self, reading: int) -> tuple[Bools, Floats]:
        members = self.truthful[reading]
        stuck = self.stuck[reading]
        everywhere = np.ones_like(members)
        if members.any() and not members.all():
            return np.array([members, everywhere]), np.array([self.works, stuck])
        return everywhere[None], np.array([stuck + self.works * members.all()])

    def functions(self) -> Iterator[tuple[tuple[int, ...], float]]:
        yield tuple(self.truthful.argmax(axis=0).tolist()), self.works
        for state, prior in enumerate(self.stuck.tolist()):
            yield (state,) * self.truthful.shape[1], prior

    def truthful_masses(self) -> Floats:
        # Where the truthful function always gives a reading, being stuck at it is the same mechanism.
        return self.truthful * (self.works + self.stuck * self.truthful.all(axis=1))[:, None]


def model_sensor(network: Network, name: str, health: str) -> FunctionSensor:
    """A variable as a sensor under one of `HEALTH_MODELS`."""
    parent_states = tuple(network.states(parent) for parent in network.parents(name))
    table = network.table(name).reshape(-1, len(network.states(name)))
    if health == "independent" and len(table) > _MAX_CONFIGURATIONS:
        raise QueryError(
            f"sensor {quote(name)} has {len(table)} parent configurations, and so 2^{len(table)} - 1 "
            "mechanisms; the limit is 2^16. Use health=ts.stuck(0.01), or model its health in the network "
            "and list that under hidden"
        )
    outputs = _truthful_outputs(table, network.states(name), parent_states)
    truthful = np.equal.outer(range(table.shape[1]), outputs)
    if health == "independent":
        return _Independent(name, parent_states, table.T, truthful)
    works, stuck = _no_lying_priors(table, truthful, name, network.states(name))
    return _NoLying(name, parent_states, works * truthful + stuck[:, None], truthful, works, stuck)


def _truthful_outputs(
    table: Floats, states: tuple[str, ...], parent_states: tuple[tuple[str, ...], ...]
) -> list[int]:
    """Each configuration's likeliest output. Ties are settled by name, so the order of states plays no part."""
    if table.shape == (2, 2):
        (seen,) = (each for each in parent_states if len(each) == 2)
        straight = table[0, 0] + table[1, 1]
        crossed = table[0, 1] + table[1, 0]
        if math.isclose(straight, crossed, rel_tol=_NEGLIGIBLE):
            return [0, 1] if (seen[0] < seen[1]) == (states[0] < states[1]) else [1, 0]
        return [0, 1] if straight > crossed else [1, 0]
    return [
        min(
            np.flatnonzero(row >= row.max() * SLACK).tolist(),
            key=lambda at: (states[at] not in seen, states[at]),
        )
        for row, seen in zip(table, itertools.product(*parent_states), strict=True)
    ]


def _no_lying_priors(
    table: Floats, truthful: Bools, name: str, states: tuple[str, ...]
) -> tuple[float, Floats]:
    """The prior that the sensor works, and that it is stuck at each state; or a refusal if no such priors fit."""
    stuck = table.min(axis=0)
    works = 1 - stuck.sum()
    errors = np.abs(table - (works * truthful.T + stuck)).max(axis=0)
    if errors.max() > _NEGLIGIBLE:
        worst = int(errors.argmax())
        wrong = table[~truthful[worst], worst]
        why = (
            f"it wrongly reads {quote(states[worst])} at rates from {wrong.min():.6g} to {wrong.max():.6g}, "
            "but a stuck sensor does so at one rate whatever its parents are"
            if len(wrong) and np.ptp(wrong) > _NEGLIGIBLE
            else "its table is not a mixture of always giving the likeliest output and being stuck"
        )
        raise QueryError(
            f"sensor {quote(name)} does not fit health='no-lying', which is truthful or stuck at one state: "
            f"{why}. Use health=ts.stuck(0.01), which suits any sensor, or health='independent'"
        )
    return float(works * (works > _NEGLIGIBLE)), stuck * (stuck > _NEGLIGIBLE)
