"""The user's own rule, which decides once all its inputs are known. The network says only what those may be.

It is the likeliest state of an outcome that follows from the inputs. That outcome is no variable of the network, as its
table would have a row for every joint state of the inputs. So `methods/own_rules/` works out its posterior.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorsdp.contraction.arrays import Codes, Floats, Ints
from tensorsdp.contraction.drawing import Keys
from tensorsdp.model.rules.base import SLACK, Rule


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

    def apply(self, codes: Codes, numbers: Floats, keys: Keys) -> Ints:
        """The action for each completed row.

        `codes` is (inputs, rows). `numbers` is (numbered inputs, rows), with NaN for one to be drawn by the row's key.
        """
        raise NotImplementedError

    @property
    def whole_points(self) -> tuple[list[Ints], Ints] | None:
        """If the action follows from a sum of small whole numbers: each input's, by state, and each sum's action."""
        return None

    def in_words(self) -> str:
        return f"The decision is that of {self.description}. Where inputs are missing, it is the likeliest outcome."

    def sentence(self, action: int, reported: float) -> str:
        return f"{self.actions[action]}, the likeliest outcome of {self.description}, at {reported:.6g}"


NO_DECISION = Rule((), np.zeros((), int), ("none",), np.ones((1, 1)), np.ones((1, 1)), "", "no decision")
"""For the plans that only ask the network about the inputs."""
