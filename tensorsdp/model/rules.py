"""Decision rules, and the tie rule that they share.

A rule sorts the states of its variables into *classes*. From the masses of the classes, a matrix of weights
gives a score for each *action*, and the first action with the best score is chosen.

    rule                classes         weights
    a threshold T       d, not-d        [[1, 0], [T, T]]
    most_probable       the states      the identity
    bands               d, not-d        running sums of Pr(d) less each bound: see `actions`
    best_action         the states      the utilities

The engine sees only the matrix. So a new rule is a `Decision` with a `rule` method, and nothing else.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats, Ints, spans
from tensorsdp.errors import QueryError, quote, unknown
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import check_names, is_number
from tensorsdp.model.network import Network
from tensorsdp.model.options import Options

SLACK = 1 - 1e-12
"""x reaches T when x ≥ T·SLACK. Tables typed in decimals often tie, and round-off must not decide them."""

_ENTRY_BYTES = 64  # For each entry of a matrix, of which graphs and programs have copies.
_FEW_ACTIONS = 32
_SCORES_AT_ONCE = 2**18
_TOO_SMALL_TO_SQUARE = 1e-140
_MARKOV_MARGIN = 1e-11  # Covers the tie rule, and round-off.


class Diagram(NamedTuple):
    """What a rule from an influence diagram asks of a query."""

    decision: str
    changed: tuple[str, ...]
    """The variables that the action changes, which can be neither read nor hidden."""
    others: tuple[str, ...]
    """The other decisions, which every row must read."""
    added: dict[str, Any]
    """Chance nodes that stand for the utilities. The engine's network has them, and the user's does not."""

    def why_not(self, name: str) -> str:
        return f"{quote(name)} depends on the action {quote(self.decision)}, so it is not known before that is chosen"


@dataclass(frozen=True, eq=False)
class Rule:
    """How an action is chosen, with or without knowing H."""

    variables: tuple[str, ...]
    classes: Ints
    """The class of each joint state of the variables, with an axis for each variable."""
    actions: tuple[str, ...]
    weights: Floats
    """(actions, classes): what the mass of each class adds to the score of each action."""
    reported: Floats
    """(actions, classes): the same for the number that is reported beside the chosen action."""
    event: str
    """What that number is the probability of, for people to read."""
    description: str
    slack: float = 1.0
    margin: float = 0.0
    """A score ties with the best if it is at least `slack` × the best, less `margin` × the total mass."""
    cutoff: float | None = None
    """Set if there are two classes, and the first of two actions is chosen when class 0 has this share or more.

    It says nothing that the weights do not, but the kernels for such rules are faster.
    """
    threshold: float | None = None
    """The user's T, if the decision is a yes or a no. The variance and `sdp_curve` need one."""
    field: str | None = None
    """Otherwise, the result field that names the action."""
    utility_range: float | None = None
    """Set if the reported number is an expected utility. The scores are then utilities divided by this."""
    diagram: Diagram | None = None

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
        action, total = self.choose(posterior).astype(np.int32), posterior.sum(axis=0)
        mass = (
            posterior[0] if self.threshold is not None else (self.reported[action].T * posterior).sum(axis=0)
        )
        return Decided(self, action, mass / np.where(total == 0, 1, total))

    def regret(self, masses: Floats, action: Ints) -> Floats:
        """With utilities: the best score less that of `action`, from masses shaped `(classes, ...)`.

        It is 0 where that action would be chosen, so that round-off leaves no trace.
        """
        own = np.broadcast_to(action, masses.shape[1:]).ravel()
        lost = np.empty(len(own))
        for some, part in self._in_pieces(masses):
            scores = self.scores(part)
            behind = scores.max(axis=0) - np.take_along_axis(scores, own[None, some], axis=0)[0]
            lost[some] = behind * (self._first_best(scores, part) != own[some])
        return lost.reshape(masses.shape[1:])

    def probabilities(self, reported: Any) -> Any:
        """The reported numbers where they are probabilities, and NaN where they are utilities."""
        return reported if self.utility_range is None else reported * np.nan

    def require_threshold(self, what: str) -> float:
        """T′, the threshold under the tie rule; or an error that says what needs one."""
        if self.threshold is None:
            raise QueryError(f"{what} needs a threshold, but the decision is {self.description}")
        return self.threshold * SLACK


NO_DECISION = Rule((), np.zeros((), int), ("",), np.ones((1, 1)), np.ones((1, 1)), "", "")
"""For work that is about the network alone."""


class Decided(NamedTuple):
    """Each row's decision on its reading alone, which is what its scenarios are compared with."""

    rule: Rule
    action: Ints
    probability: Floats


class Decision(ABC):
    """A value for the `decision` of `compile` that takes no threshold."""

    @abstractmethod
    def rule(self, network: Network, options: Options) -> Rule:
        """Check the decision against a network, and its size against the limits."""


@dataclass(frozen=True)
class MostProbable(Decision):
    """The decision that `most_probable` returns."""

    variable: str

    def rule(self, network: Network, options: Options) -> Rule:
        states = states_of(network, self.variable)
        check_size(options, len(states), len(states))
        identity = np.eye(len(states))
        return Rule(
            (self.variable,),
            np.arange(len(states)),
            states,
            weights=identity,
            reported=identity,
            event=f"likeliest {self.variable}",
            description=f"the most probable state of {quote(self.variable)}",
            slack=SLACK,
            cutoff=SLACK / (1 + SLACK) if len(states) == 2 else None,
            field="state",
        )


def most_probable(variable: str) -> MostProbable:
    """A `decision` for `compile`: choose the likeliest state of `variable`, the first one among ties."""
    return MostProbable(variable)


def check_rule(network: Network, decision: Any, threshold: Any, options: Options) -> Rule:
    """The rule that the `decision` and `threshold` of `compile` describe."""
    if isinstance(decision, Decision):
        rule = decision.rule(network, options)
        if threshold is not None:
            raise QueryError(f"the decision is {rule.description}, which takes no threshold; leave it out")
        return rule
    if not (isinstance(decision, tuple | list) and len(decision) == 2):
        raise QueryError(
            f"decision is {quote(decision)}, but must be (variable, state), (variable, [states]), "
            "most_probable(...), bands(...) or best_action(...)"
        )
    variable, classes, chosen = check_event(network, decision)
    if not is_number(threshold) or not 0 <= threshold <= 1:
        raise QueryError(f"threshold is {quote(threshold)}, but must be a number in [0, 1]")
    cutoff = float(threshold) * SLACK
    return Rule(
        (variable,),
        classes,
        ("yes", "no"),
        weights=np.array([[1, 0], [cutoff, cutoff]]),
        reported=np.array([[1.0, 0], [1, 0]]),
        event=f"{variable}={' or '.join(chosen)}",
        description=f"Pr({quote(variable)} = {' or '.join(map(quote, chosen))} | s) >= {float(threshold)!r}",
        cutoff=cutoff,
        threshold=float(threshold),
    )


def check_size(options: Options, actions: int, states: int) -> None:
    """Refuse a rule whose matrices, and the table that sorts its states into classes, would not fit."""
    what = f"a decision among {actions:,} actions on {states:,} states"
    options.check_limits(what, "or decide on fewer", memory=_ENTRY_BYTES * states * max(actions, states))


def check_event(network: Network, event: Any) -> tuple[str, Ints, list[str]]:
    """The variable of an event d, the class of each of its states (0 for d), and the states that are in d."""
    variable, chosen = event[0], check_names("decision", event[1])
    states = states_of(network, variable)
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


def chebyshev_bound(probability: Floats, variance: Floats, cutoff: float) -> Floats:
    """The one-sided Chebyshev bound on the SDP: 1 − σ² / (σ² + (p − T′)²), and 1 where that is 0/0."""
    margin = (probability - cutoff) ** 2
    total = variance + margin
    bound = np.divide(margin, total, out=np.ones_like(total), where=total != 0)
    if 0 < cutoff < _TOO_SMALL_TO_SQUARE:  # Then a 0/0 may be underflow, and proves nothing.
        bound[(total < _TOO_SMALL_TO_SQUARE**2) & (probability > 0)] = 0
    return bound


def markov_bound(rule: Rule, action: Ints, probability: Floats) -> Floats:
    """A lower bound on the SDP from the reported probability alone, by Markov's inequality; 0 if there is none.

    Say that an action is chosen whenever some class has more than a share t. The mean of that share over h is
    p, so it falls to t with a probability of at most (1 − p) / (1 − t).
    """
    bounds = np.zeros(len(action))
    for chosen in np.unique(action[action >= 0]).tolist() if rule.utility_range is None else ():
        reported = rule.reported[chosen]
        if not np.isin(reported, (0, 1)).all() or reported.sum() != 1:
            continue
        rows, own = action == chosen, int(reported.argmax())
        shares = {own: probability[rows]} | (
            {1 - own: 1 - probability[rows]} if rule.class_count == 2 else {}
        )
        leads = rule.weights[chosen] - np.delete(rule.weights, chosen, axis=0)
        for c, share in shares.items():
            best, worst = leads[:, c], np.delete(leads, c, axis=1).min(axis=1, initial=0)
            if (best > 0).all():
                room = (best / (best - worst)).min(initial=1) - _MARKOV_MARGIN
                if room > 0:
                    bounds[rows] = np.maximum(bounds[rows], 1 - (1 - share + 1e-15) / room)
    return bounds
