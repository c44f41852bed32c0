"""What a file may hold beside a network: decisions and utilities, or tables for later times."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import QueryError, listing, quote, unknown
from tensorsdp.model.actions import UTILITY_TIE, check_range
from tensorsdp.model.network import Network
from tensorsdp.model.options import Options
from tensorsdp.model.rules import Decision, Diagram, Rule, states_of


class Utility(NamedTuple):
    """A term of the total utility, with an axis for each parent."""

    parents: dict[str, tuple[str, ...]]
    table: Floats


class Model:
    """All that `read_model` finds in a file."""

    network: Network
    """The chance nodes, and each decision as a root with a uniform table."""
    decisions: tuple[str, ...]
    transitions: dict[str, tuple[tuple[Any, ...], Floats]]
    """Of a dynamic network, as `Query.over_time` takes them; otherwise empty."""

    def __init__(
        self,
        network: Network,
        known_before: Mapping[str, tuple[str, ...]],
        utilities: Mapping[str, Utility],
        transitions: Mapping[str, tuple[tuple[Any, ...], Floats]],
        unread_utilities: Iterable[str] = (),
    ) -> None:
        self.network, self.decisions, self.transitions = network, tuple(known_before), dict(transitions)
        self._known_before, self._utilities = dict(known_before), dict(utilities)
        self._unread_utilities = tuple(unread_utilities)

    def best_action(self, name: str) -> Decision:
        """A `decision` for `compile`: take the state of this decision node that has the best expected utility."""
        for why in self._unread_utilities:
            raise QueryError(
                f"best_action needs the utilities, as tables or weighted sums; but on the file's {why}"
            )
        if name not in self.decisions:
            raise QueryError(f"best_action: {unknown(name, 'a decision of the model', self.decisions)}")
        after = _descendants(self.network, name, self._known_before)
        if later := [each for each in self.decisions if each in after]:
            raise QueryError(
                f"the worth of the decision {quote(name)} depends on how the later {listing(later)} "
                f"{'is' if len(later) == 1 else 'are'} made, which tensorsdp does not solve for. "
                f"Ask about the last decision, and give {quote(name)} as a reading"
            )
        if not self._utilities:
            raise QueryError(f"the model has no utility node, so no action of {quote(name)} is best")
        return _InDiagram(name, tuple(each for each in self.decisions if each != name), self._utilities)

    def __repr__(self) -> str:
        return f"<Model of {len(self.network.variables)} variables; decisions: {listing(self.decisions)}>"


def utilities_of(model: Model) -> dict[str, Utility]:
    return model._utilities


@dataclass(frozen=True, eq=False)
class _InDiagram(Decision):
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
            least, span = least + table.min(), span + own
        check_range("the sum of the utilities", np.array([least, least + span]))
        count = len(actions)
        weights = np.eye(count, count + 1) / network.table(self.decision)[:, None]
        after = _descendants(network, self.decision, {})
        return Rule(
            (self.decision, list(added)[-1]),
            np.column_stack([np.arange(count), np.full(count, count)]),
            actions,
            weights=weights,
            reported=least + span * weights,
            event=f"best {self.decision}",
            description=f"the best action of {quote(self.decision)}, by the utility of {listing(self.utilities)}",
            margin=UTILITY_TIE,
            field="action",
            utility_range=span,
            diagram=Diagram(
                self.decision, tuple(n for n in network.variables if n in after), self.others, added
            ),
        )


def _descendants(network: Network, name: str, more_parents: Mapping[str, Iterable[str]]) -> set[str]:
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
