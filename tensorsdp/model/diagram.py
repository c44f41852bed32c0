"""What a file may hold beside a network: decisions and utilities, or tables for later times."""

from collections.abc import Iterable, Mapping
from typing import Any

from tensorsdp.contraction.arrays import Floats
from tensorsdp.errors import QueryError
from tensorsdp.model.network import Network
from tensorsdp.model.rules.base import Decision
from tensorsdp.model.rules.diagram import BestInDiagram, Utility, descendants
from tensorsdp.text import listing, quote, unknown


class Model:
    """All that `read_model` finds in a file."""

    network: Network
    """The chance nodes, and each decision as a root with a uniform table."""
    decisions: tuple[str, ...]
    utilities: dict[str, Utility]
    """Each has `parents`, as `{name: states}`, and a `table` with an axis for each."""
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
        self.network = network
        self.decisions = tuple(known_before)
        self.transitions = dict(transitions)
        self._known_before = dict(known_before)
        self.utilities = dict(utilities)
        self._unread_utilities = tuple(unread_utilities)

    def best_action(self, name: str) -> Decision:
        """A `decision` for `compile`: take the state of this decision node that has the best expected utility."""
        for why in self._unread_utilities:
            raise QueryError(
                f"best_action needs the utilities, as tables or weighted sums; but on the file's {why}"
            )
        if name not in self.decisions:
            raise QueryError(f"best_action: {unknown(name, 'a decision of the model', self.decisions)}")
        after = descendants(self.network, name, self._known_before)
        if later := [each for each in self.decisions if each in after]:
            raise QueryError(
                f"the worth of the decision {quote(name)} depends on how the later {listing(later)} "
                f"{'is' if len(later) == 1 else 'are'} made, which tensorsdp does not solve for. "
                f"Ask about the last decision, and give {quote(name)} as a reading"
            )
        if not self.utilities:
            raise QueryError(f"the model has no utility node, so no action of {quote(name)} is best")
        return BestInDiagram(name, tuple(each for each in self.decisions if each != name), self.utilities)

    def __repr__(self) -> str:
        return f"<Model of {len(self.network.variables)} variables; decisions: {listing(self.decisions)}>"
