"""The rule that chooses the best action of a decision node in an influence diagram."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import QueryError
from tensorsdp.forking import cached_property
from tensorsdp.model.network import Network
from tensorsdp.model.options import Options
from tensorsdp.model.rules.base import Decision, Rule, states_of
from tensorsdp.model.rules.utilities import UTILITY_TIE, UtilityRule, check_range
from tensorsdp.text import listing, quote


class Utility(NamedTuple):
    """A term of the total utility, with an axis for each parent."""

    parents: dict[str, tuple[str, ...]]
    table: Floats


@dataclass(frozen=True, eq=False)
class _DiagramRule(UtilityRule):
    """Its first variable is the decision node, and its second is the last of the `utility_nodes`."""

    utility_nodes: dict[str, Any] = dataclasses.field(default_factory=dict)
    other_decisions: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    """The variables that the action changes."""

    measures = (
        "value",
        "flip_probability",
        "expected_sdp",
    )  # No one variable is there to have information on.

    @property
    def added(self) -> Mapping[str, Any]:
        return self.utility_nodes

    @property
    def required(self) -> tuple[str, ...]:
        return self.other_decisions

    @cached_property
    def unknowable(self) -> Mapping[str, str]:
        why = f"depends on the action {quote(self.variables[0])}, so it is not known before that is chosen"
        return {name: f"{quote(name)} {why}" for name in (self.variables[0], *self.changed)}


@dataclass(frozen=True, eq=False)
class BestInDiagram(Decision):
    """The utilities become a chain of chance nodes, so that ordinary inference gives their expectation.

    The last is `won` with a probability that rises evenly with the total utility. The score of an action a is
    then Pr(a, won | s) / Pr(a).
    """

    decision: str
    others: tuple[str, ...]
    utilities: dict[str, Utility]

    def rule(self, network: Network, options: Options) -> Rule:
        actions = states_of(network, self.decision)
        for name in (self.decision, *self.others):
            if name not in network or network.parents(name) or not network.table(name).all():
                raise QueryError(
                    f"the decision {quote(name)} must stay a root, with no state of probability 0"
                )
        added: dict[str, Any] = {}
        least = span = 0.0
        for name, (parents, table) in self.utilities.items():
            for parent, states in parents.items():
                if states_of(network, parent) != states:
                    raise QueryError(
                        f"the utility {quote(name)} needs {quote(parent)} to have the states {listing(states)}"
                    )
            own = check_range(f"the utility {quote(name)}", table)
            won = np.add.outer([span, 0] if added else 0, table - table.min()) / (span + own or 1)
            while name in network or name in added:
                name = f"utility_{name}"
            added[name] = (
                ("won", "lost"),
                [*list(added)[-1:], *parents],
                np.stack([won, 1 - won], axis=-1).clip(0, 1),
            )
            least = least + table.min()
            span = span + own
        check_range("the sum of the utilities", np.array([least, least + span]))
        count = len(actions)
        weights = np.eye(count, count + 1) / network.table(self.decision)[:, None]
        after = descendants(network, self.decision, {})
        return _DiagramRule(
            (self.decision, list(added)[-1]),
            np.column_stack([np.arange(count), np.full(count, count)]),
            actions,
            weights=weights,
            reported=least + span * weights,
            event=f"best {self.decision}",
            description=f"the best action of {quote(self.decision)}, by the utility of {listing(self.utilities)}",
            margin=UTILITY_TIE,
            utility_range=span,
            utility_nodes=added,
            other_decisions=self.others,
            changed=tuple(name for name in network.variables if name in after),
        )


def descendants(network: Network, name: str, more_parents: Mapping[str, Iterable[str]]) -> set[str]:
    children: dict[str, list[str]] = {}
    for child in network.variables:
        for parent in (*network.parents(child), *more_parents.get(child, ())):
            children.setdefault(parent, []).append(child)
    found: set[str] = set()
    todo = [name]
    while todo:
        new = set(children.get(todo.pop(), ())) - found
        found |= new
        todo += new
    return found - {name}
