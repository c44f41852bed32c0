"""What every rule is: a matrix that chooses an action, and an account of what it reports.

A rule sorts the states of its variables into *classes*. From the masses of the classes, a matrix of weights
gives a score for each *action*, and the first action with the best score is chosen.

    rule                classes         weights
    a threshold T       d, not-d        [[1, 0], [T, T]]
    most_probable       the states      the identity
    bands               d, not-d        running sums of Pr(d) less each bound
    best_action         the states      the utilities

Beside the action, the engine carries two numbers whose meaning only the rule knows. The *reported* number goes
with the action: a probability, or an expected utility. The *spread* says how much H matters: the variance of
that probability, or the regret. Nothing outside a rule asks what kind of rule it is.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Floats, Ints, spans
from tensorsdp.errors import QueryError, Remedy
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import check_names
from tensorsdp.model.network import Network
from tensorsdp.model.options import Options
from tensorsdp.model.states import state_named
from tensorsdp.text import quote, unknown

SLACK = 1 - 1e-12
"""x reaches T when x ≥ T·SLACK. Tables typed in decimals often tie, and round-off must not decide them."""

_ENTRY_BYTES = 64  # For each entry of a matrix, of which graphs and programs have copies.
_FEW_ACTIONS = 32
_SCORES_AT_ONCE = 2**18
_MARKOV_MARGIN = 1e-11  # Covers the tie rule, and round-off.


class Decision(ABC):
    """A value for the `decision` of `compile` that takes no threshold."""

    @abstractmethod
    def rule(self, network: Network, options: Options) -> Rule:
        """Check the decision against a network, and its size against the limits."""

    def with_inputs(self, network: Network) -> Network:
        """The network, with any variables that the decision reads and that it has no use for itself."""
        return network


class Decided(NamedTuple):
    """Each row's decision on its reading alone, which is what its scenarios are compared with."""

    rule: Rule
    action: Ints
    reported: Floats


@dataclass(frozen=True, eq=False)
class Rule:
    """How an action is chosen, with or without knowing H. As it stands, it reports a probability, and no spread."""

    variables: tuple[str, ...]
    classes: Ints
    """The class of each joint state of the variables, with an axis for each variable."""
    actions: tuple[str, ...]
    weights: Floats
    """(actions, classes): what the mass of each class adds to the score of each action."""
    reported: Floats
    """(actions, classes): the same for the number that is reported beside the chosen action."""
    event: str
    """What that number is about, for people to read."""
    description: str
    slack: float = 1.0
    margin: float = 0.0
    """A score ties with the best if it is at least `slack` × the best, less `margin` × the total mass."""
    cutoff: float | None = None
    """Set if there are two classes, and the first of two actions is chosen when class 0 has this share or more.

    It says nothing that the weights do not. It tells that the faster kernels, and the certified method, suit the rule.
    """
    inputs: tuple[str, ...] = ()
    """Set for an `OwnRule`, whose action follows from these variables. They are its H."""
    drawn: tuple[str, ...] = ()
    """Those of them for which a state stands for several values, as a bin does. One of those is then drawn."""

    # What the engine computes with.

    @property
    def class_count(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def scores_are_masses(self) -> bool:
        """Whether the weights are the identity."""
        return len(self.actions) == self.class_count and np.array_equal(
            self.weights, np.eye(self.class_count)
        )

    @property
    def has_many_actions(self) -> bool:
        """Whether the scores of a table would be far larger than the table. Kernels hold all its scores at once."""
        return len(self.actions) > max(_FEW_ACTIONS, self.class_count)

    @cached_property
    def scoring(self) -> Floats:
        """The weights as kernels take them. If needed, a last row makes the scores add up to the total mass."""
        if self.scores_are_masses:
            return self.weights
        return np.vstack([self.weights, 1 - self.weights.sum(axis=0)])

    @cached_property
    def least_weight(self) -> float:
        """The smallest factor by which a mass is multiplied before it is compared, for judging underflow."""
        return max(self.margin, float(np.abs(self.weights[self.weights != 0]).min(initial=1)))

    def scores(self, masses: Floats) -> Floats:
        """The score of each action, from masses shaped `(classes, ...)`."""
        return masses if self.scores_are_masses else np.tensordot(self.weights, masses, 1)

    def choose(self, masses: Floats) -> Ints:
        """The position of the chosen action, from masses shaped `(classes, ...)`."""
        if self.cutoff is not None:
            return (masses[0] < self.cutoff * (masses[0] + masses[1])).astype(np.int8)
        chosen = np.empty(masses[0].size, np.intp)
        for some, part in self._in_pieces(masses):
            chosen[some] = self._first_best(self.scores(part), part)
        return chosen.reshape(masses.shape[1:])

    def _first_best(self, scores: Floats, masses: Floats) -> Ints:
        needed = scores.max(axis=0) * self.slack
        if self.margin:
            needed -= self.margin * masses.sum(axis=0)
        return np.argmax(scores >= needed, axis=0)

    def _in_pieces(self, masses: Floats) -> Iterator[tuple[slice, Floats]]:
        """Masses as `(classes, some)`, so few at a time that their scores stay small however many the actions are."""
        flat = masses.reshape(len(masses), -1)
        return ((some, flat[:, some]) for some in spans(flat.shape[1], _SCORES_AT_ONCE / len(self.actions)))

    def decide(self, posterior: Floats) -> Decided:
        """Each row's decision, from Pr(class | s) shaped `(classes, rows)`."""
        action = self.choose(posterior).astype(np.int32)
        total = posterior.sum(axis=0)
        mass = (self.reported[action].T * posterior).sum(axis=0)
        return Decided(self, action, mass / np.where(total == 0, 1, total))

    def rivals(self, action: int) -> tuple[Bools, float]:
        """The classes in which another action is better, and the least share that they have in any h that turns it.

        So by Markov's inequality, this action is overturned with at most their probability over that share. The share
        is 0 where that says nothing.
        """
        leads = np.delete(self.weights[action] - self.weights, action, axis=0)
        is_rival = (leads <= 0).any(axis=0)
        if is_rival.all():
            return is_rival, 0.0
        # The margin is taken off each lead, since the tie rule and round-off may turn an action that still has one.
        safe = leads[:, ~is_rival].min(axis=1) * (1 - _MARKOV_MARGIN) - 2 * (self.margin + 1 - self.slack)
        lost = -leads[:, is_rival].min(axis=1, initial=0) + 2 * (self.margin + 1 - self.slack)
        share = (np.maximum(safe, 0) / np.maximum(np.maximum(safe, 0) + lost, 1e-300)).min(initial=1)
        return is_rival, max(0.0, float(share) * (1 - _MARKOV_MARGIN) - _MARKOV_MARGIN * bool(is_rival[-1]))

    # What it reports.

    field: ClassVar[str] = "action"
    """The field of a result that says what was chosen."""
    more_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that `report` gives, apart from those that every result has."""
    quantity: ClassVar[str] = "probability"
    """The field that holds the reported number."""
    measures: ClassVar[tuple[str, ...]] = ("information", "flip_probability", "expected_sdp")
    """What an observation can be ranked by. The first is the default."""
    has_variance: ClassVar[bool] = False
    """Whether the spread is a variance, which the user may do without."""
    estimates_spread: ClassVar[bool] = False
    """Whether the spread is always wanted, so that draws must estimate it where the SDP is sampled."""

    def outcomes(self, action: Ints) -> NDArray[Any]:
        """What `field` holds for these actions, where -1 stands for a row that is not ok."""
        return np.array([*self.actions, ""])[action]

    @property
    def decisions(self) -> list[Any]:
        """Each action, as `field` holds it."""
        return self.outcomes(np.arange(len(self.actions))).tolist()

    def wants_spread(self, variance: bool) -> bool:
        """Whether the spread is to be computed, given whether the user wants the variance."""
        return self.estimates_spread or (variance and self.has_variance)

    def spread(self, masses: Floats, action: Ints, reported: Floats) -> Floats:
        """What cells add to the spread, from their masses, `(classes, ...)`, and the decisions of their rows."""
        raise NotImplementedError

    def report(self, field: str, reported: Floats, spread: Floats | None = None) -> Floats:
        """A numeric field of a result. It is NaN where this rule has no such number."""
        return reported if field == self.quantity else reported * np.nan

    def value(self, joint: Floats, action: Ints) -> Floats:
        """What it is worth to observe X, from Pr(class, x | s) shaped `(classes, outcomes, ...)`."""
        return np.full(joint.shape[2:], np.nan)

    def sentence(self, action: int, reported: float) -> str:
        """Why this action was chosen."""
        return self.actions[action]

    def in_words(self) -> str:
        """How any row is decided, as a sentence for someone who does not know the notation."""
        return f"The decision is {self.description}."

    @property
    def quantity_in_words(self) -> str:
        """The reported number, likewise."""
        if self.quantity != "probability":
            return "expected utility"
        if len(self.variables) != 1 or not self.event.startswith(f"{self.variables[0]}="):
            return "probability of the decision’s state"
        return f"probability that {self.variables[0]} is “{self.event.removeprefix(f'{self.variables[0]}=')}”"

    @property
    def label(self) -> str:
        """The reported number, as the label of an axis."""
        return f"Pr({self.event} | s)"

    @property
    def scale(self) -> tuple[float, float]:
        """The least and the most that the reported number can be."""
        return 0.0, 1.0

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The values of the reported number at which the decision turns, if it has such."""
        return ()

    def require_matrix(self, what: str) -> None:
        """Refuse an `OwnRule`, for something that needs the decision to be about the network's own variables."""
        if self.inputs:
            raise QueryError(
                f"{what} cannot serve {self.description}; it needs a decision on a variable of the network"
            )

    def require_threshold(self, what: str) -> float:
        """The one threshold of a yes or a no; or an error that says what needs one."""
        raise QueryError(f"{what} needs a threshold, but the decision is {self.description}")

    # What it asks of the network and of the readings.

    @property
    def added(self) -> Mapping[str, Any]:
        """Nodes that the engine's network has, and the user's does not."""
        return {}

    takes_any_cell: ClassVar[bool] = False
    """Whether it can decide on a cell that the network cannot place."""

    @property
    def contested(self) -> tuple[str, ...]:
        """Those of its variables that could be known while the decision is still open."""
        return ()

    def on_copies(self, network: Network) -> Rule:
        """The same rule on copies of the `contested` variables. Those can then be read and hidden as any other."""
        raise NotImplementedError

    @property
    def required(self) -> tuple[str, ...]:
        """The variables that every row must read."""
        return ()

    @property
    def unknowable(self) -> Mapping[str, str]:
        """The variables that can be neither read nor hidden, each with the reason."""
        return {}


def check_size(options: Options, actions: int, states: int) -> None:
    """Refuse a rule whose matrices, and the table that sorts its states into classes, would not fit."""
    what = f"a decision among {actions:,} actions on {states:,} states"
    options.check_limits(what, Remedy("decide on fewer"), memory=_ENTRY_BYTES * states * max(actions, states))


def check_event(network: Network, event: Any) -> tuple[str, Ints, list[str]]:
    """The variable of an event d, the class of each of its states (0 for d), and the states that are in d."""
    variable = event[0]
    states = states_of(network, variable)
    given = event[1] if isinstance(event[1], Iterable) and not isinstance(event[1], str) else [event[1]]
    chosen = check_names("decision", [state_named(each, states) for each in given])
    for state in chosen or [event[1]]:
        if state not in states:
            raise QueryError(f"decision: {unknown(state, f'a state of {quote(variable)}', states)}")
    classes = np.array([state not in chosen for state in states], int)
    return variable, classes, [state for state in states if state in chosen]


def states_of(network: Network, variable: Any) -> tuple[str, ...]:
    """The states of a variable that a decision names."""
    if variable not in network:
        raise QueryError(f"decision: {unknown(variable, 'a variable of the network', network.variables)}")
    return network.states(variable)


def check_actions(where: str, given: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not given:
        raise QueryError(f"{where} takes {{action: {what}}}, with at least one action, not {quote(given)}")
    for action in given:
        if not isinstance(action, str) or not action:
            raise QueryError(
                f"{where}: the action {quote(action)} must be a name, which is a non-empty string"
            )
    return given
