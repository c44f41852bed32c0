"""The user's own rule, which decides once all its inputs are known. The network says only what those may be.

It is the likeliest state of an outcome that follows from the inputs. That outcome is no variable of the network, as its
table would have a row for every joint state of the inputs. So `methods/own_rules/` works out its posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorsdp.contraction.arrays import Bools, Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys
from tensorsdp.contraction.evidence import Verbatim
from tensorsdp.model.rules.base import SLACK, Rule


class ReadColumn(NamedTuple):
    """What some rows have read for one input. Its numbers and its cells are looked at only if a rule asks."""

    codes: Ints
    """States' positions, `BLANK` or `STRANGE`."""
    moved: Bools | None
    """The whole numbers that have no state, and were taken for the nearest. None if there are none."""
    numbers: Callable[[], Floats]
    distinct: Callable[[], tuple[list[Any], Ints] | None]
    """Its distinct cells, and each row's place among them. None if the rows came as codes."""


@dataclass(frozen=True, eq=False)
class OwnRule(Rule):
    """Its classes are its actions."""

    @staticmethod
    def fields(actions: tuple[str, ...], description: str) -> dict[str, Any]:
        """Those of a `Rule`."""
        identity = np.eye(len(actions))
        return {
            "variables": (),
            "classes": np.zeros((), int),
            "actions": actions,
            "weights": identity,
            "reported": identity,
            "event": "the likeliest outcome",
            "description": description,
            "slack": SLACK,
        }

    def as_read(self, at: int, column: ReadColumn) -> tuple[NDArray[Any], Ints] | None:
        """The values and the places of a `Verbatim`, for the input at this position; None if its codes say it all."""
        raise NotImplementedError

    def apply(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> Ints:
        """The action for each completed row.

        `codes` is (inputs, rows). A cell that `verbatim` lacks is a value of its state, which the row's key may draw.
        """
        raise NotImplementedError

    def probabilities(self, codes: Codes, verbatim: Verbatim, keys: Keys) -> Floats:
        """`(rows, actions)`: the rule's own probability of each action. By default it is sure of its answer."""
        return np.eye(len(self.actions))[self.apply(codes, verbatim, keys)]

    @property
    def whole_points(self) -> tuple[list[Ints], Ints] | None:
        """If the action follows from a sum of small whole numbers: each input's, by state, and each sum's action."""
        return None

    def extra_points(self, codes: Codes, verbatim: Verbatim) -> Floats:
        """With `whole_points`: for each row, what its cells as they were read add to the points of their states."""
        raise NotImplementedError

    def actions_of_totals(self, extra: float) -> Ints:
        """With `whole_points`: each sum's action, in a row that has so many extra points."""
        raise NotImplementedError

    def in_words(self) -> str:
        return f"The decision is that of {self.description}. Where inputs are missing, it is the likeliest outcome."

    def sentence(self, action: int, reported: float) -> str:
        return f"{self.actions[action]}, the likeliest outcome of {self.description}, at {reported:.6g}"


NO_DECISION = Rule((), np.zeros((), int), ("none",), np.ones((1, 1)), np.ones((1, 1)), "", "no decision")
"""For the plans that only ask the network about the inputs."""
